"""What this machine allows, and the configs that are well formed but cannot run."""

import contextlib
import os
from pathlib import Path

import psutil

from mahrl.config.schema import Config
from mahrl.domains.base import DomainSettings
from mahrl.errors import SettingError
from mahrl.jobs import JOB_ROWS

WORKER_BYTES = 150 * 2**20


def cores() -> int:
    """The cores that this process may use, which under Slurm is its allocation."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def memory_limit() -> int:
    total = psutil.virtual_memory().total
    with contextlib.suppress(OSError, ValueError):  # no container, or "max"
        return min(total, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return total


def check_budget(config: Config) -> None:
    budget = config.budget
    if all(limit is None for limit in budget.model_dump().values()):
        raise SettingError("budget", "set one of frames, seconds, generations and score")
    if budget.frames is not None and budget.frames < config.round_frames:
        raise SettingError(
            "budget.frames",
            f"{budget.frames:,} is below one round, which can take {config.round_frames:,} frames. "
            "Raise it, or lower the population, method.episodes or validation.episodes",
        )


def check_memory(config: Config, test_world: DomainSettings, training: bool) -> None:
    spec, plan, test = config.spec, config.method.plan(), config.test
    episode = 64 + 48 * len(spec.agents)  # its seeds and scores
    world = max(config.domain.episode_bytes(), test_world.episode_bytes())
    needs = {
        "workers": 0 if config.workers == "auto" else config.workers * WORKER_BYTES,
        "domain": 2 * world * max(JOB_ROWS // len(spec.agents), 1),
        "test.episodes": test.episodes * episode,
    }
    if training:
        recorded = 4 * plan.recorded * spec.steps * spec.frame_bytes
        needs |= config.method.memory(spec) | {
            "validation.episodes": config.validation.episodes * episode,
            "test.interval_episodes": test.interval_episodes * episode,
            "method.population, method.episodes": plan.teams * plan.episodes * episode,
            "method.population, domain.steps": plan.teams * recorded,
        }
    total, limit = sum(needs.values()), memory_limit()
    if total > limit:
        raise SettingError(
            max(needs, key=needs.__getitem__),
            f"the run would need about {total / 2**30:,.1f} GiB of memory, and this machine has "
            f"{limit / 2**30:,.1f} GiB; make this smaller",
        )
