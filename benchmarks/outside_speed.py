"""The benchmark worlds beside Jumanji's, and MAPPO's training on foraging and on VMAS.

python benchmarks/outside_speed.py [steps] [foraging] [vmas]
"""

import statistics
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from common import print_table, run_peer, training_rate
from works import SECONDS, rate, steps_under

import mahrl
from mahrl.system.machine import cores

ROUNDS, ENVS = 3, 1024
TASKS = {"foraging": "15x15-4p-5f", "warehouse": "tiny-4ag"}
QUIET = ["budget.frames=null", "validation.every=1e9", "test.every=1e9", "test.episodes=1"]

# BenchMARL's own keys for the task. A minibatch of 4,000 frames is 12,000 rows of the one learner.
NAVIGATION = {"id": "vmas:navigation", "n_agents": 3, "shared_rew": False}
NAVIGATION_ENVS, NAVIGATION_BATCHES, NAVIGATION_RATE = 400, 20, 3e-3
NAVIGATION_MAPPO = {"id": "mappo", "envs": NAVIGATION_ENVS, "steps": 100, "epochs": 4}
NAVIGATION_MAPPO |= {"batch": 12_000, "rate": NAVIGATION_RATE, "entropy": 0, "gae_lambda": 0.9}


def one_cores_steps(world: str) -> float:
    """Whole episodes with their resets, under actions drawn beforehand."""
    domain, envs = mahrl.make(world, task=TASKS[world]).domain, ENVS // cores()
    shape = domain.spec.steps, envs, len(domain.spec.agents), 1
    actions = np.random.default_rng(0).integers(domain.spec.options, size=shape).astype(np.float32)
    return steps_under(domain, actions)


def wrapper_steps(domain: str, **keys: object) -> float:
    env = mahrl.make(domain, **keys)
    actions = [{a: env.action_space(a).sample() for a in env.possible_agents} for _ in range(500)]

    def episode() -> int:
        env.reset()
        return sum(bool(env.step(each)) for each in actions if env.agents)

    return rate(episode)


def steps() -> None:
    rows = []
    originals = {
        "foraging": ("gymnasium:lbforaging:Foraging-15x15-4p-3f-v3", {"max_num_food": 5}),
        "warehouse": ("gymnasium:rware:rware-tiny-4ag-v2", {}),
    }
    with ProcessPoolExecutor(cores()) as pool:
        for world, task in TASKS.items():
            rounds = [
                (
                    sum(pool.map(one_cores_steps, [world] * cores())),
                    run_peer("jumanji", "jumanji_steps.py", SECONDS, world, ENVS)["rate"],
                )
                for _ in range(ROUNDS)
            ]
            name, keys = originals[world]
            pairs = {
                ("in batches", "Jumanji"): [*map(statistics.median, zip(*rounds, strict=True))],
                ("as a PettingZoo env", "the original package"): [
                    wrapper_steps(world, task=task),
                    wrapper_steps(name, **keys),
                ],
            }
            for (how, peer), (ours, theirs) in pairs.items():
                figures = f"{ours:,.0f}", peer, f"{theirs:,.0f}", f"{ours / theirs:.1f}"
                rows.append([f"`{world}` {task}, {how}", *figures])
    print_table(["work", "steps/s", "peer", "steps/s", "x"], rows)


def foraging() -> None:
    base = [*QUIET, "domain.task=10x10-3p-3f", "budget.generations=100"]
    paper = ["method.hidden=[128,128]", "method.epochs=4"]
    forms = {
        "the paper's networks and epochs": paper,
        "the same, with `precision: bfloat16`": [*paper, "method.precision=bfloat16"],
        "as shipped": [],
    }
    rates = {k: training_rate("foraging_mappo", [*base, *more]) for k, more in forms.items()}
    print_table(["`foraging_mappo`", "frames/s"], [[k, f"{v:,.0f}"] for k, v in rates.items()])


def vmas() -> None:
    config = {"domain": NAVIGATION, "method": NAVIGATION_MAPPO}
    keys = [*QUIET, f"budget.generations={NAVIGATION_BATCHES}"]
    with tempfile.TemporaryDirectory() as folder:
        ours = training_rate(config, keys, folder)
        score = mahrl.Run(folder).metrics[-2]["train/return"]
    sizes = NAVIGATION_ENVS, NAVIGATION_BATCHES - 1, "NAVIGATION", NAVIGATION_RATE
    peer = run_peer("benchmarl", "benchmarl_mappo.py", *sizes)
    rows = [["BenchMARL", peer["rate"], peer["return"]], ["mahrl", ours, score]]
    print_table(["", "frames/s", "return"], [[a, f"{b:,.0f}", f"{c:.3f}"] for a, b, c in rows])


if __name__ == "__main__":
    for table in sys.argv[1:] or ["steps", "foraging", "vmas"]:
        {"steps": steps, "foraging": foraging, "vmas": vmas}[table]()
