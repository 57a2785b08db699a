"""Other people's environments, with only a domain, a method and a budget in the config.

python benchmarks/defaults.py [scores] [sides] [--seeds 3]

It needs: pip install mpe2 box2d minigrid
"""

import argparse
import json
import statistics
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from common import print_table, run_mahrl

from mahrl.system.machine import cores

SCORED = [
    ("pettingzoo:mpe/simple_speaker_listener-v4", "mappo", 300_000),
    ("gymnasium:LunarLander-v3", "ppo", 1_000_000),
    (f"{Path(__file__).resolve().parent}/worlds/door_key.py:door_key", "ppo", 100_000),
]
OPPOSED = {  # each method's frames
    "pettingzoo:mpe/simple_tag-v4": {"mappo": 200_000, "ccea": 400_000},
    "pettingzoo:mpe/simple_adversary-v3": {"mappo": 200_000, "ccea": 200_000},
}
OPPOSED_EPISODES = 300


def train(folder: Path, domain: str, method: str, frames: int, seed: int) -> dict:
    config = {"domain": {"id": domain}, "method": {"id": method}, "budget": {"frames": frames}}
    folder.mkdir()
    (folder / "given.yaml").write_text(json.dumps(config))
    arguments = folder / "given.yaml", f"seed={seed}", "workers=0", "--out", folder / "run"
    return run_mahrl("run", *arguments)[0]


def spread(scores: list[float]) -> str:
    return f"{statistics.median(scores):.3g} ({min(scores):.3g} to {max(scores):.3g})"


def each_seed(task: object, seeds: int) -> list:
    def in_a_folder(seed: int) -> object:
        with tempfile.TemporaryDirectory() as folder:
            return task(Path(folder), seed)

    with ThreadPoolExecutor(cores()) as pool:
        return list(pool.map(in_a_folder, range(1, seeds + 1)))


def scores(seeds: int) -> None:
    rows = []
    for domain, method, frames in SCORED:

        def both(folder: Path, seed: int, given: tuple = (domain, method, frames)) -> list[float]:
            chance = train(folder / "random", given[0], "random", 5000, seed)
            return [each["test"]["return"] for each in (train(folder / "a", *given, seed), chance)]

        columns = zip(*each_seed(both, seeds), strict=True)
        rows.append([domain.rpartition("/")[2], method, f"{frames:,}", *map(spread, columns)])
    print_table(["env", "method", "frames", "return", "random play"], rows)


def against_chance(folder: Path, domain: str, seed: int) -> dict[str, list[float]]:
    """For each side, its returns against a random opponent: at random, by mappo and by ccea."""
    sides = train(folder / "random", domain, "random", 5000, seed)["sides"]
    returns = {side: [] for side in sides}
    for method in ("random", "mappo", "ccea"):
        if method != "random":
            train(folder / method, domain, method, OPPOSED[domain][method], seed)
        for side in sides:
            others = [f"--teammate={each}={folder}/random/run" for each in sides if each != side]
            run = folder / method / "run"
            played = run_mahrl("eval", run, "--episodes", OPPOSED_EPISODES, *others)[0]
            returns[side].append(played[f"return/{side}"])
    return returns


def sides(seeds: int) -> None:
    rows = []
    for domain in OPPOSED:
        runs = each_seed(lambda folder, seed, it=domain: against_chance(folder, it, seed), seeds)
        for side in runs[0]:
            columns = zip(*(run[side] for run in runs), strict=True)
            rows.append([domain.rpartition("/")[2], side, *map(spread, columns)])
    print_table(["env", "side", "random", "mappo", "ccea"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=["scores", "sides"])
    parser.add_argument("--seeds", type=int, default=3)
    given = parser.parse_args()
    for name in given.tables:
        {"scores": scores, "sides": sides}[name](given.seeds)
