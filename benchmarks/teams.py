"""MAPPO beside BenchMARL; the cost of credit; growth with the team and with the population.

python benchmarks/teams.py [mappo] [credit] [agents] [population]
"""

import statistics
import sys
import tempfile
import time

from common import first_job, print_table, run_mahrl, run_peer, training_rate

import mahrl
from mahrl.config.resolve import resolve
from mahrl.config.sources import override_layer, read_layers
from mahrl.jobs import Job
from mahrl.rollout.lockstep import roll_out

ROUNDS, BATCHES = 3, 2
# A minibatch of 4,000 frames is 12,000 rows of the one shared learner.
MAPPO = "epochs=4", "batch=12000", "hidden=[64,64]", "dense_rewards={}"


def mappo() -> None:
    def ours(envs: int) -> float:
        keys = [f"method.{each}" for each in (*MAPPO, f"envs={envs}", f"steps={40_000 // envs}")]
        keys += ["budget={frames: null, generations: 12}", "validation.every=1e9", "test.every=1e9"]
        # Four sectors of three channels: 12 inputs, as near as the rover comes to VMAS's 14.
        keys += ["domain.pois.B={count: 1, coupling: {uav: 1}}"]
        return training_rate("rover_loose_mappo", keys)

    def theirs(envs: int) -> float:
        return run_peer("benchmarl", "benchmarl_mappo.py", envs, BATCHES)["rate"]

    rows = []
    for envs in (400, 4000):
        rounds = [(theirs(envs), ours(envs)) for _ in range(ROUNDS)]
        slow, fast = map(statistics.median, zip(*rounds, strict=True))
        rows.append([f"{envs:,}", f"{slow:,.0f}", f"{fast:,.0f}", f"{fast / slow:.1f}"])
    print_table(["envs", "BenchMARL, frames/s", "mahrl, frames/s", "x"], rows)


def rollout_seconds(source: object, overrides: list[str], team: dict | None = None) -> float:
    """For each frame of a generation's jobs in this process: the least of several tries."""
    config = resolve([*read_layers(source), override_layer(overrides)])
    job = first_job(config)
    job = Job(**vars(job) | {"parameters": job.parameters | (team or {})})
    policy, domain, times = config.method.policy(config.spec), config.domain.build(), []
    for _ in range(ROUNDS + 1):
        start, parts = time.perf_counter(), job.split(config.domain.batch_episodes(config.spec))
        frames = sum(roll_out(part, policy, domain).frames for part in parts)
        times.append((time.perf_counter() - start) / frames)
    return min(times)


def credit() -> None:
    with tempfile.TemporaryDirectory() as folder:
        mahrl.train("rover_12uav", ["budget.frames=1e6"], folder, quiet=True)
        teams = {"untrained": None, "trained": mahrl.load(folder).parameters}
    rows = []
    for name, team in teams.items():
        plain, *others = (
            rollout_seconds("rover_12uav", [f"method.credit={rule}"], team)
            for rule in ("G", "D", "D++")
        )
        rows.append([name, f"{1e6 * plain:.1f}", *(f"{each / plain:.2f}" for each in others)])
    print_table(["12 agents", "µs a frame under G", "D, x", "D++, x"], rows)


def agents() -> None:
    rows = []
    for count in (2, 20, 200):
        world = [f"domain.agents.uav.count={count}", "domain.radius=0"]
        nanoseconds, sensed = 1e9 * rollout_seconds("rover_2uav", world) / count, count + 1
        rows.append([count, sensed, f"{nanoseconds:.0f}", f"{nanoseconds / sensed:.1f}"])
    print_table(["agents", "things each senses", "ns an agent-step", "ns a thing sensed"], rows)


def population() -> None:
    rows = []
    for size in (40, 1000, 2000, 4000):
        keys = f"method.population={size}", "method.population_per=agent", "method.hidden=[32,32]"
        with tempfile.TemporaryDirectory() as folder:
            budget = "budget={frames: null, generations: 6}"
            summary, _, megabytes = run_mahrl("run", "rover_2uav", *keys, budget, "--out", folder)
        rows.append([f"{size:,}", f"{megabytes:.0f}", f"{summary['seconds']:.1f}"])
    print_table(["population", "peak MB", "seconds for 6 generations"], rows)


if __name__ == "__main__":
    works = {work.__name__: work for work in (mappo, credit, agents, population)}
    for name in sys.argv[1:] or works:
        works[name]()
        print()
