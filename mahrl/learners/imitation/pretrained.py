"""Whether another run's team can be a learner's teacher. It needs no torch."""

from mahrl.core.spec import Spec
from mahrl.errors import InputError
from mahrl.learners.imitation.settings import ImitationSettings
from mahrl.learners.on_policy.settings import ActorCriticMethod
from mahrl.networks.base import Network
from mahrl.optimizer import Archive, Pretrained

_SHARED = ("time_feature", "bounds")


def pretrained_teacher(
    settings: ImitationSettings, spec: Spec, archive: Archive, folder: str
) -> Pretrained:
    try:
        _check(settings, spec, pretrained := archive.pretrained(folder))
    except InputError as error:
        raise InputError(f"method.teacher: {error}") from None
    return pretrained


def _check(settings: ImitationSettings, spec: Spec, pretrained: Pretrained) -> None:
    theirs = pretrained.method
    if not isinstance(theirs, ActorCriticMethod):
        raise InputError("should be a run of clone, a2c, a3c, acktr, ppo or mappo")
    if getattr(theirs, "agents", None):
        raise InputError("its agents have keys of their own, and a teacher has one network")
    differs = {name: getattr(theirs, name) != getattr(settings, name) for name in _SHARED}
    differs["normalise_observations"] = theirs.normalises(pretrained.spec) != settings.normalises(
        spec
    )
    for name in filter(differs.get, differs):
        given = getattr(theirs, name) if name in _SHARED else theirs.normalises(pretrained.spec)
        raise InputError(f"it has {name}: {given}; give this run the same")
    groups, own_groups = theirs.groups(pretrained.spec).names, settings.groups(spec).names
    if len(groups) > 1 and groups != own_groups:
        raise InputError(f"it has networks for {groups}, not {own_groups}")
    scalers = theirs.scaler(pretrained.spec), settings.scaler(spec)
    sizes = [each.scales.shape[2] if each else 0 for each in scalers]
    if sizes[0] != sizes[1]:
        raise InputError(f"it normalises {sizes[0]} observed values, not {sizes[1]}")

    actor, own = theirs.networks(pretrained.spec)[0], settings.networks(spec)[0]
    unfit = settings.teacher_acts and (
        spec.mismatch(pretrained.spec) or misfit(own, actor, len(own.shapes))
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
