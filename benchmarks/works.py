"""mahrl's side of `speed.py`. Each function gives a rate, or seconds."""

import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import closing

import numpy as np
from common import first_job

import mahrl
from mahrl.config.resolve import resolve
from mahrl.config.schema import Config
from mahrl.config.sources import Source, override_layer, read_layers
from mahrl.domains.base import Domain
from mahrl.runs import launch

SECONDS, STEPS = 2.0, 70


def configured(source: Source, *overrides: str) -> Config:
    return resolve([*read_layers(source), override_layer(overrides)])


def rate(work: Callable[[], int]) -> float:
    work()
    start, done = time.perf_counter(), 0
    while time.perf_counter() - start < SECONDS:
        done += work()
    return done / (time.perf_counter() - start)


def rollouts(config: Config) -> float:
    """A first generation's jobs, sent to the workers and collected again and again."""
    job, batch = first_job(config), config.domain.batch_episodes(config.spec)
    with closing(launch.open_executor(config)) as executor:

        def generation() -> int:
            executor.submit(job.split(batch, executor.width))
            return executor.collect().frames

        return rate(generation)


def _like_discovery(agents: int) -> dict[str, object]:
    """VMAS's task has seven targets, each of which needs two agents."""
    return {
        "agents": {"uav": {"count": agents}},
        "pois": {"A": {"count": 7, "coupling": {"uav": 2}}},
    }


def rover_steps(agents: int, envs: int) -> float:
    """Whole episodes with their resets, on one core."""
    domain = mahrl.make("rover", **_like_discovery(agents)).domain
    actions = np.random.default_rng(0).uniform(-1, 1, (STEPS, envs, agents, 2)).astype(np.float32)
    return steps_under(domain, actions)


def steps_under(domain: Domain, actions: np.ndarray) -> float:
    """For actions [steps, envs, agents, *]."""
    envs = actions.shape[1]

    def episodes() -> int:
        domain.reset(np.arange(envs, dtype=np.uint64), np.zeros(envs, bool))
        for each in actions:
            domain.step(each)
        return int(domain.times.sum())

    return rate(episodes)


def wrapper_steps(agents: int) -> float:
    pois = {"A": {"count": agents, "coupling": {"uav": agents}}}
    env = mahrl.make("rover", agents={"uav": {"count": agents}}, pois=pois)
    env.reset(seed=0)
    actions = [{each: env.action_space(each).sample() for each in env.agents} for _ in range(STEPS)]

    def episode() -> int:
        env.reset()
        for steps, each in enumerate(actions, 1):  # noqa: B007
            env.step(each)
            if not env.agents:
                break
        return steps

    return rate(episode)


def updates(config: Config, part: str, learners: int = 1) -> float:
    """A real loop's updates, over the seconds of its update phase: sampling and checks included."""
    with launch.prepared(config) as loop:
        for _ in range(3):
            first = loop.generation()["replay/updates"]
        seconds = 0.0
        while seconds < SECONDS:
            figures = loop.generation()
            seconds += figures["seconds/update"]
        assert len(loop.learned()[part]["actors"]) == learners
    return learners * (figures["replay/updates"] - first) / seconds


def command_seconds(*arguments: str) -> float:
    start = time.perf_counter()
    subprocess.run(
        [sys.executable, "-P", "-m", "mahrl", *arguments], capture_output=True, check=False
    )
    return time.perf_counter() - start
