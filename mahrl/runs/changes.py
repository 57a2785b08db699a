"""What may not change between a run and a later use of it."""

from typing import Any

from pydantic import ValidationError

from mahrl.config.schema import Config
from mahrl.core.arrays import State
from mahrl.core.schedule import Schedule
from mahrl.errors import InputError
from mahrl.runs import format_1
from mahrl.runs.code import foreign_ids, portable
from mahrl.system import plugins


def as_begun(tree: dict[str, Any], now: Config) -> Config:
    """A checkpoint's config, read by the classes of `now`, so that no other code is imported."""
    stored, origins = portable(now.as_tree())
    refusal = InputError("domain.id, method.id: no id can change when a run resumes")
    if foreign_ids(tree["method"]) != foreign_ids(stored["method"]):
        raise refusal
    tree = plugins.relocated(tree, lambda copy: origins.get(copy, copy))
    if format_1.is_config(tree):
        tree = format_1.config(tree, type(now.domain))
    try:
        parts = {k: type(getattr(now, k)).model_validate(tree[k]) for k in ("domain", "method")}
        return Config.model_validate(tree | parts)
    except ValidationError:
        raise refusal from None


def first_change(old: Config, new: Config, allowed: tuple[str, ...]) -> str | None:
    """The dotted key of a value that differs, outside the `allowed` sections."""
    before, after = (portable(config.as_tree())[0] for config in (old, new))
    found = (_difference(before[name], after[name], name) for name in after if name not in allowed)
    return next(filter(None, found), None)


def refuse_changes(old: Config, new: Config, allowed: tuple[str, ...], when: str) -> None:
    if path := first_change(old, new, allowed):
        raise InputError(
            f"{path}: cannot change {when}; only {', '.join(allowed)} can. "
            "To train on under other settings, start a new run with init_from"
        )


def refuse_spent_budget(begun: Config, config: Config, counters: State) -> None:
    for unit in ("frames", "generations"):
        limit, spent = getattr(config.budget, unit), counters[unit]
        if limit is not None and limit < spent and limit != getattr(begun.budget, unit):
            raise InputError(
                f"budget.{unit}: {limit:,} is below the {spent:,} that the run has spent. "
                "For an earlier team, pass --at to `mahrl eval`"
            )


def schedule_remarks(begun: Config, config: Config) -> list[str]:
    """What a resume's new budget or horizon does to the schedules, in at most one line."""
    sections = config.method.walk("method")
    names = ", ".join(
        k for k, each in sections if isinstance(each, Schedule) and each.needs_horizon
    )
    before, now = _span(begun), _span(config)
    if names and before != now:
        return [f"Schedules now run over {now}, not {before}: {names}"]
    if names and config.budget != begun.budget and any(config.horizon.model_dump().values()):
        return [f"Schedules still end at {now}, which `horizon` sets: {names}"]
    return []


def _span(config: Config) -> str:
    horizon = config.schedule_horizon
    if horizon.frames:
        return f"{horizon.frames:,} frames"
    return f"{horizon.generations or 0:,} generations"


def _difference(before: Any, after: Any, path: str) -> str | None:
    if not (isinstance(before, dict) and isinstance(after, dict)):
        return None if repr(before) == repr(after) else path
    for key in after:
        if found := _difference(before.get(key), after[key], f"{path}.{key}"):
            return found
    return None if list(before) == list(after) else path  # the order of a domain's types matters
