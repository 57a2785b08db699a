"""The figures behind ACKTR, the fractal nets, and the learned models, rewards and lower policies.

python benchmarks/models.py [acktr puzzle life forward distance connected] [--seeds 5]
"""

import argparse
import statistics
import tempfile
from collections.abc import Iterator

import numpy as np
from common import print_table

import mahrl


def trained(config: str, seed: int, folder: str, *overrides: str) -> mahrl.Run:
    out = tempfile.mkdtemp(dir=folder)
    return mahrl.train(config, [f"seed={seed}", *overrides], out, quiet=True)


def acktr(seed: int, folder: str) -> Iterator[tuple[str, float]]:
    """Training frames until 20 validation episodes, played every 512 frames, average 475."""
    small = ["method.envs=4", "method.steps=32"]
    for name, config, keys, frames in [
        ("`cartpole_acktr`", "cartpole_acktr", [], 128),
        ("`cartpole_a2c`", "cartpole_a2c", [], 256),
        ("A2C with ACKTR's envs and steps", "cartpole_a2c", small, 128),
    ]:
        until = [
            "budget.frames=null",
            f"budget.generations={300_000 // frames}",
            "budget.score=475",
        ]
        often = [f"validation.every={512 // frames}", "validation.episodes=20"]
        run = trained(config, seed, folder, *keys, *until, *often)
        yield f"{name}: frames", run.summary["generations"] * frames
    yield (
        "`cartpole_acktr`: return",
        trained("cartpole_acktr", seed, folder).summary["test"]["return"],
    )


def puzzle(seed: int, folder: str) -> Iterator[tuple[str, float]]:
    run = trained("power_puzzle_fractal", seed, folder)
    for size, scores in (
        (16, run.summary["test"]),
        (24, mahrl.evaluate(run.path, "domain.size=24")),
    ):
        for name, value in scores.items():
            if name.endswith(("success", "wires")):
                yield f"{size}x{size}: {name}", value
    yield "seconds", run.summary["seconds"]


def life(seed: int, folder: str) -> Iterator[tuple[str, float]]:
    run = trained("life_fractal", seed, folder)
    yield "return", run.summary["test"]["return"]
    yield "24x24: return", mahrl.evaluate(run.path, "domain.size=24")["return"]
    yield "seconds", run.summary["seconds"]


def forward(seed: int, folder: str) -> Iterator[tuple[str, float]]:
    """On the last generation's steps, before the model has learned from them."""
    run = trained("docking_forward_model", seed, folder)
    last = [row for row in run.metrics if "model_one_step_error/chaser_0" in row][-1]
    one, none, many = (
        last[f"model_{k}_error/chaser_0"] for k in ("one_step", "no_change", "many_step")
    )
    yield from {"one step": one, "no change": none, "ratio": one / none, "ten steps": many}.items()
    yield "seconds", run.summary["seconds"]


def distance(seed: int, folder: str) -> Iterator[tuple[str, float]]:
    """The last team is scored, since the world's reward picks the kept one."""
    run = trained("imitation_distance", seed, folder)
    floor, ceiling = (
        trained(
            "imitation_distance", seed, folder, f"method.id={each}", "budget.generations=1"
        ).summary["test"]["return"]
        for each in ("random", "scripted")
    )
    own = mahrl.evaluate(run.path, at="last")["return"]
    yield from {"random": floor, "demonstrator": ceiling, "return": own}.items()
    yield "share of the gap", (own - floor) / (ceiling - floor)
    yield "seconds", run.summary["seconds"]


def connected(seed: int, folder: str) -> Iterator[tuple[str, float]]:
    run = trained("connected_goals", seed, folder)
    early, last = (mahrl.load(run.path, at).parameters["lower"] for at in (60_000, "last"))
    yield "success", run.summary["test"]["success"]
    yield "largest change in the lower policy", np.abs(last - early).max()
    yield "seconds", run.summary["seconds"]


TASKS = {each.__name__: each for each in (acktr, puzzle, life, forward, distance, connected)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=list(TASKS))
    parser.add_argument("--seeds", type=int, default=5)
    given = parser.parse_args()
    for task in given.tasks:
        with tempfile.TemporaryDirectory() as folder:
            runs = [dict(TASKS[task](seed, folder)) for seed in range(1, given.seeds + 1)]
        figures = {name: [run[name] for run in runs] for name in runs[0]}
        rows = [
            [name, f"{statistics.median(each):.4g}", " ".join(f"{value:.4g}" for value in each)]
            for name, each in figures.items()
        ]
        print_table([task, "median", "each seed"], rows)
