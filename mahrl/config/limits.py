"""The configs that are well formed but cannot run."""

from mahrl.config.schema import Config
from mahrl.core.schedule import Schedule
from mahrl.core.spec import USUAL_STEPS
from mahrl.domains.base import DomainSettings
from mahrl.errors import SettingError
from mahrl.system.machine import memory_limit

WORKER_BYTES = 150 * 2**20


def check_budget(config: Config) -> None:
    budget = config.budget
    if all(limit is None for limit in budget.model_dump().values()):
        raise SettingError("budget", "set one of frames, seconds, generations and score")
    if budget.score is not None and len(set(config.spec.sides)) > 1:
        reason = "opposed sides have no one score; use frames, seconds or generations"
        raise SettingError("budget.score", reason)
    steps, horizon = config.spec.steps or 1, config.schedule_horizon
    plan = config.plan()
    # The smallest generation, and one episode to validate on.
    least = round(plan.least_share * plan.most_frames(steps)) + steps
    if budget.frames is not None and budget.frames < least:
        raise SettingError(
            "budget.frames",
            f"{budget.frames:,} is below one round, which can take {least:,} frames. "
            "Raise it, or lower the size of the method's generation",
        )
    if horizon.frames is None and horizon.generations is None:
        for name, section in config.method.walk("method"):
            if isinstance(section, Schedule) and section.needs_horizon:
                reason = "its schedule needs `frames`, or a budget of frames or generations"
                raise SettingError(name, reason)


def memory_needs(config: Config, training: bool) -> dict[str, int]:
    """About how many bytes, under the keys that set each part's size."""
    spec, plan, test = config.spec, config.plan(), config.test
    episode = 64 + 48 * len(spec.agents)  # its seeds and scores
    needs = {
        "workers": 0 if config.workers == "auto" else config.workers * WORKER_BYTES,
        "domain": sum(
            each.episode_bytes() * each.batch_episodes(spec) for each in config.worlds.values()
        ),
        "test.episodes": test.episodes * episode,
    }
    if training:
        recorded = plan.most_recorded(spec.steps or USUAL_STEPS)
        needs |= config.method.footprint(spec) | {
            "validation.episodes": config.validation.episodes * episode,
            "test.interval_episodes": test.interval_episodes * episode,
            plan.KEYS: plan.teams * plan.episodes * episode + 4 * recorded * spec.frame_bytes,
        }
    return needs


def check_memory(config: Config, training: bool) -> None:
    _refuse_too_much(memory_needs(config, training))


def check_episode(domain: DomainSettings, episodes: int) -> None:
    """For a few at once, and the copies that recording makes of one."""
    _refuse_too_much({"domain": (episodes + 64) * domain.episode_bytes()})


def check_trace(config: Config) -> None:
    spec, frames = config.spec, config.test.episodes * (config.spec.steps or USUAL_STEPS)
    _refuse_too_much({"episodes": 4 * frames * (spec.frame_bytes + 8 * spec.state_size)})


def _refuse_too_much(needs: dict[str, int]) -> None:
    total, limit = sum(needs.values()), memory_limit()
    if total > limit:
        raise SettingError(
            max(needs, key=needs.__getitem__),
            f"the run would need about {total / 2**30:,.1f} GiB of memory, and this machine has "
            f"{limit / 2**30:,.1f} GiB; make this smaller",
        )
