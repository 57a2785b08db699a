"""The hierarchy on its defaults, beside three baselines. All of it takes many hours.

python benchmarks/hierarchy.py [--seeds N] [--tasks ...] [--methods ...] [--out DIR]

It needs: pip install mpe2 vmas swig box2d-py. Runs that DIR already holds are not repeated.
"""

import argparse
import statistics
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from common import HERE, print_table, run_mahrl

import mahrl
from mahrl.config.resolve import resolve
from mahrl.config.sources import override_layer, read_layers
from mahrl.system.machine import cores

STAGED = ("airlock", "tugs", "kitchen", "harbour")
OPAQUE, UNSKILLED = "method.skills.opaque=true", "method.skills.given=false"
FORAGING = ("8x8-2p-2f-c", "15x15-3p-5f", "15x15-4p-3f", "15x15-4p-5f")
METHODS = ("hierarchical", "ranking", "random", "mappo")
DENSE_WEIGHT = 0.002


def own(name: str) -> str:
    return str(HERE / "tasks" / f"{name}.yaml")


TASKS = {
    **{f"rover_{x}": [f"rover_{x}"] for x in ("split", "tour", "cue", "search", "swarm")},
    "opaque_chain4": ["rover_chain4", OPAQUE, "budget.frames=1e7"],
    "unskilled_2uav": ["rover_2uav", OPAQUE, UNSKILLED, "budget.frames=5e6"],
    "unskilled_chain4": [
        *("rover_chain4", OPAQUE, UNSKILLED, "domain.reward=fraction", "budget.frames=3e7")
    ],
    **{task: ["foraging_hierarchical", f"domain.task={task}"] for task in FORAGING},
    "warehouse": ["warehouse_hierarchical"],
    **{name: [own(name)] for name in (*STAGED, "spread", "navigation", "lander")},
    **{f"unskilled_{x}": [own(x), "domain.skills=false", "budget.frames=4e6"] for x in STAGED},
}


def keys_of(method: str, source: str, overrides: list[str]) -> list[str] | None:
    """The baselines keep the skills' learner. MAPPO is paid the skill rewards, if it can be."""
    config = resolve([*read_layers(source), override_layer(overrides)])
    if method == "mappo":
        aims = [name for name in config.spec.skill_names if not name.startswith("go_away_from")]
        dense = dict.fromkeys(aims, DENSE_WEIGHT)
        flat = ["method.id=mappo", "method.envs=64", "method.steps=32", "method.batch=2048"]
        flat += ["method.epochs=4", "method.agent_id=true", "method.rate.start=2e-3"]
        return None if config.method.skills.rewards else [*flat, f"method.dense_rewards={dense}"]
    selector = {"ranking": f"{HERE}/tasks/ranking.py:Ranking", "random": "random"}.get(method)
    learner = f"method.skills.learner={config.method.skills.learner}"
    return [f"method.selector={selector}", learner] if selector else []


def score(task: str, method: str, seed: int, out: Path) -> float | None:
    source, *overrides = TASKS[task]
    if (keys := keys_of(method, source, overrides)) is None:
        return None
    if method == "mappo":
        overrides = [each for each in overrides if not each.startswith("method.")]
    run = mahrl.Run(out / task / method / str(seed))
    if not run.summary_file.exists():
        run_mahrl("run", source, *overrides, *keys, f"seed={seed}", "workers=0", "--out", run.path)
    elif run.summary["status"] != "finished":
        run_mahrl("resume", run.path)
    test = run.summary["test"]
    if task in (*FORAGING, "warehouse"):
        return test["summed_return"]
    return test["return"]


def cell(scores: list[float | None]) -> str:
    if None in scores:
        return ""
    return f"{statistics.median(scores):.3g} ({min(scores):.3g} to {max(scores):.3g})"


def main(given: argparse.Namespace) -> None:
    seeds = range(1, given.seeds + 1)
    with ThreadPoolExecutor(cores()) as pool:
        runs = {
            (task, method): [pool.submit(score, task, method, seed, given.out) for seed in seeds]
            for task in given.tasks
            for method in given.methods
        }
    rows = [
        [task, *(cell([each.result() for each in runs[task, m]]) for m in given.methods)]
        for task in given.tasks
    ]
    print_table(["task", *given.methods], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--tasks", nargs="+", default=list(TASKS), choices=list(TASKS))
    parser.add_argument("--methods", nargs="+", default=METHODS, choices=METHODS)
    parser.add_argument("--out", type=Path, default=Path("runs/hierarchy"))
    main(parser.parse_args())
