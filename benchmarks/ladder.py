"""The ladder, or the untried worlds, against each method at equal frames. It takes over an hour.

python benchmarks/ladder.py [--seeds N] [--methods ...] [--worlds ...] [--out DIR]

Runs go one to a core. Those that DIR already holds are not repeated.
"""

import argparse
import statistics
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from common import HERE, print_table, run_mahrl

import mahrl
from mahrl.config.resolve import resolve
from mahrl.config.sources import read_layers
from mahrl.system.machine import cores

LADDER = [f"rover_{rung}" for rung in ("2uav", "chain4", "6uav", "tight", "trucks", "12uav")]
UNTRIED = sorted(map(str, (HERE / "worlds").glob("*.yaml")))

SEGMENTS = {"envs": 64, "steps": 32, "hidden": [32, 32]}
EVOLUTION = {"population_per": "type", "episodes": 5}
OFF_POLICY = {"actor_rate": 2e-3, "critic_rate": 3e-3, "tau": 0.02, "noise": 0.3, "gamma": 0.95}
OFF_POLICY |= {"updates_per_frame": 0.003, "reward_weight": 10, "n_step": 5}


def methods(world: str) -> dict[str, dict[str, object]]:
    """One setting for each method, on all rungs. Dense rewards weigh all POI types alike."""

    def dense(weight: float) -> dict[str, object]:
        # Staying near the UAVs helps trucks greatly, and hurt on the other rungs.
        targets = [*resolve(read_layers(world)).domain.pois, *["uav"] * ("trucks" in world)]
        return {"dense_rewards": {f"go_to_{name}": weight for name in targets}}

    on_policy = {
        "epochs": 2,
        "batch": 2048,
        "gamma": 0.97,
        "entropy": 0.003,
        "rate": {"start": 2e-3},
    }
    off_policy = SEGMENTS | OFF_POLICY | dense(0.1)
    return {
        "hierarchical": {},
        "DQN selectors": {"selector": "dqn"},
        "ccea": {"id": "ccea", "hidden": [16]} | EVOLUTION,
        "ccea with D++": {"id": "ccea", "hidden": [16], "credit": "D++"} | EVOLUTION,
        "merl": {"id": "merl", "learner": dense(0.1)} | EVOLUTION,
        "mappo": {"id": "mappo"} | SEGMENTS | on_policy | dense(0.002),
        "matd3": {"id": "matd3"} | off_policy,
        "maddpg": {"id": "maddpg"} | off_policy,
        "scripted": {"id": "scripted"},
    }


def trained(world: str, method: str, keys: dict[str, object], seed: int, out: Path) -> dict:
    run = mahrl.Run(out / Path(world).stem / method / str(seed))
    if not run.summary_file.exists():
        overrides = [f"method.{key}={value}" for key, value in keys.items()]
        overrides += ["budget.generations=1"] if method == "scripted" else []
        run_mahrl("run", world, *overrides, f"seed={seed}", "workers=0", "--out", run.path)
    elif run.summary["status"] != "finished":
        run_mahrl("resume", run.path)
    return run.summary


def cell(summaries: list[dict]) -> str:
    """The median success, with the worst and the best."""
    scores = [summary["test"]["success"] for summary in summaries]
    return f"{statistics.median(scores):.3f} ({min(scores):.2f}-{max(scores):.2f})"


def main(given: argparse.Namespace) -> None:
    worlds = UNTRIED if given.worlds == ["untried"] else given.worlds
    with ThreadPoolExecutor(cores()) as pool:
        runs = {
            (method, world, seed): pool.submit(trained, world, method, keys, seed, given.out)
            for seed in range(1, given.seeds + 1)
            for world in reversed(worlds)
            for method, keys in methods(world).items()
            if method in given.methods
        }
    rows = []
    for method in given.methods:
        seeds = range(1, given.seeds + 1)
        done = [[runs[method, world, seed].result() for seed in seeds] for world in worlds]
        rows.append([method, *map(cell, done)])
    print_table(["method", *(Path(world).stem for world in worlds)], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--methods", nargs="+", default=list(methods(LADDER[0])))
    parser.add_argument("--worlds", nargs="+", default=LADDER, help="configs, or `untried`")
    parser.add_argument("--out", type=Path, default=Path("runs/ladder"))
    main(parser.parse_args())
