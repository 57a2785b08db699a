"""Whether another run's team can be a learner's teacher. It needs no torch."""

from mahrl.errors import InputError
from mahrl.learners.aid_settings import AidSettings
from mahrl.learners.settings import ActorCriticSettings
from mahrl.networks.base import Network
from mahrl.optimizer import Archive, Lent
from mahrl.spec import Spec

_SHARED = ("time_feature", "bounds")


def borrowed_teacher(settings: AidSettings, spec: Spec, archive: Archive, folder: str) -> Lent:
    try:
        _check(settings, spec, lent := archive.lent(folder))
    except InputError as error:
        raise InputError(f"method.teacher: {error}") from None
    return lent


def _check(settings: AidSettings, spec: Spec, lent: Lent) -> None:
    theirs = lent.method
    if not isinstance(theirs, ActorCriticSettings):
        raise InputError("should be a run of clone, a2c, a3c, acktr, ppo or mappo")
    if getattr(theirs, "agents", None):
        raise InputError("its agents have keys of their own, and a teacher has one network")
    differs = {name: getattr(theirs, name) != getattr(settings, name) for name in _SHARED}
    differs["normalise_observations"] = theirs.normalises(lent.spec) != settings.normalises(spec)
    for name in filter(differs.get, differs):
        given = getattr(theirs, name) if name in _SHARED else theirs.normalises(lent.spec)
        raise InputError(f"it has {name}: {given}; give this run the same")
    groups, own_groups = theirs.groups(lent.spec).names, settings.groups(spec).names
    if len(groups) > 1 and groups != own_groups:
        raise InputError(f"it has networks for {groups}, not {own_groups}")
    scalers = theirs.scaler(lent.spec), settings.scaler(spec)
    sizes = [each.scales.shape[2] if each else 0 for each in scalers]
    if sizes[0] != sizes[1]:
        raise InputError(f"it normalises {sizes[0]} observed values, not {sizes[1]}")

    actor, own = theirs.networks(lent.spec)[0], settings.networks(spec)[0]
    unfit = settings.teacher_acts and (
        spec.mismatch(lent.spec) or misfit(own, actor, len(own.shapes))
    )
    if unfit:
        raise InputError(f"it could not act here: {unfit}")
    copied = settings.layers_through(spec, settings.transfer.up_to if settings.transfer else None)
    if reason := misfit(own, actor, copied):
        raise InputError(f"{reason}; change the sizes, or lower method.transfer.up_to")


def misfit(ours: Network, theirs: Network, count: int) -> str | None:
    """Why the first so many layers of one cannot stand in the other, if they cannot."""
    for wanted, found in zip(
        _described(ours)[:count], [*_described(theirs), "nothing"], strict=False
    ):
        if wanted != found:
            return f"it has {found} where this run has {wanted}"
    return None


def _described(network: Network) -> list[str]:
    texts = (text for part in network.parts for text in part.describe())
    return [f"{name} ({text})" for name, text in zip(network.layer_names, texts, strict=True)]
