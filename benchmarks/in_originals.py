"""Scores runs of the compiled benchmark worlds in the original packages too.

python benchmarks/in_originals.py RUN [RUN ...] [--episodes 100]

It also steps both side by side under the team's play, and counts the steps at which they differ.
The original's scores are comparable only where its rule is the same, so not for `levels: paper`
unless the task ends in `-c`.
"""

import argparse
import sys

import numpy as np
from common import HERE, print_table

import mahrl
from mahrl.config import yaml_text
from mahrl.domains.foraging.settings import Task

sys.path.insert(0, str(HERE.parent / "tests"))
from originals import compare

COMPARED_EPISODES = {"foraging": 100, "warehouse": 4}


def original(domain: dict) -> list[str]:
    """The overrides that name it."""
    if domain["id"] == "warehouse":
        return [f"domain.id=gymnasium:rware:rware-{domain['task']}-v2"]
    task = Task.named(domain["task"])
    name = f"Foraging-{task.rows}x{task.columns}-{task.agents}p-2f{'-coop' * task.together}-v3"
    keys = {"id": f"gymnasium:lbforaging:{name}", "max_num_food": task.items, "sight": task.sight}
    return [f"domain.{key}={value}" for key, value in keys.items()]


def row(folder: str, episodes: int) -> list[object]:
    run, team = mahrl.Run(folder), mahrl.load(folder)
    domain = yaml_text.read(run.config_file)["domain"]
    world = mahrl.make(domain["id"], **{k: v for k, v in domain.items() if k != "id"}).domain

    def act(world: object) -> np.ndarray:
        if not world.times[0]:
            team.reset(int(world.seeds[0]))
        actions = team.act(dict(zip(world.spec.agents, world.observations[0], strict=True)))
        return np.array([*actions.values()])[:, None]

    counts = compare(world, range(COMPARED_EPISODES[domain["id"]]), act)
    scores = run.summary["test"], mahrl.evaluate(folder, original(domain), episodes=episodes)
    figures = (f"{each['summed_return']:.3f}" for each in scores)
    return [folder, domain["task"], *figures, counts["steps"], counts["differences"]]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+")
    parser.add_argument("--episodes", type=int, default=100)
    given = parser.parse_args()
    header = ["run", "task", "compiled", "original", "steps compared", "differences"]
    print_table(header, [row(each, given.episodes) for each in given.runs])
