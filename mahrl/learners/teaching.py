"""A frozen teacher and demonstrations, as aids to an on-policy learner."""

import numpy as np

from mahrl.arrays import Floats, Metrics, Parameters, State
from mahrl.errors import InputError
from mahrl.jobs import Result, Table
from mahrl.learners.aid_settings import DemoActors, Demonstrations
from mahrl.learners.cloning import Cloning
from mahrl.learners.on_policy import A2C
from mahrl.learners.settings import ActorCriticSettings
from mahrl.networks.base import Network
from mahrl.optimizer import Aid, Archive, Lent
from mahrl.policies.advised import TEACHER

LEAST_DEMO_CHANCE = 1 / 30


class Teacher(Aid):
    """Pretrains a team or borrows one, transfers its layers, and has it sent to the actors.

    The run keeps its own copy, so the teacher's folder may go.
    """

    def __init__(self, learner: A2C) -> None:
        self._learner, self._settings = learner, learner.settings
        self.parameters: Parameters = {}
        self._figures: Metrics = {}

    def borrow(self, archive: Archive) -> None:
        settings = self._settings
        if settings.teacher is None:
            self._take(self._pretrained(archive))
            return
        try:
            self._take(archive.lent(settings.teacher))
        except InputError as error:
            raise InputError(f"method.teacher: {error}") from None

    def _pretrained(self, archive: Archive) -> Lent:
        settings, learner = self._settings, self._learner
        assert settings.demonstrations
        assert settings.pretraining
        scaler = settings.scaler(learner.spec)
        parts = settings.demonstrations, settings.pretraining, learner.spec, scaler, learner.context
        pupil = Cloning(settings, *parts)
        pupil.borrow(archive)
        pupil.update()
        self._figures = {f"pretraining/{name}": value for name, value in pupil.metrics().items()}
        made = {"learners": pupil} | ({"scaler": scaler} if scaler else {})
        team = {k: v for each in made.values() for k, v in each.champion().items()}
        return Lent(settings, learner.spec, team, {k: v.learned() for k, v in made.items()})

    def _take(self, lent: Lent) -> None:
        settings, spec, theirs = self._settings, self._learner.spec, lent.method
        if not isinstance(theirs, ActorCriticSettings):
            raise InputError("should be a run of clone, a2c, a3c, ppo or mappo")
        for name in ("normalise_observations", "time_feature"):
            if getattr(theirs, name) != getattr(settings, name):
                raise InputError(f"it has {name}: {getattr(theirs, name)}; give this run the same")
        (actor, critic), (own_actor, own_critic) = (
            theirs.networks(lent.spec),
            settings.networks(spec),
        )
        groups, own_groups = theirs.groups(lent.spec), self._learner.groups
        if len(groups) > 1 and groups.names != own_groups.names:
            raise InputError(f"it has networks for {groups.names}, not {own_groups.names}")

        if settings.teacher_acts:
            if reason := spec.mismatch(lent.spec) or _misfit(
                own_actor, actor, len(own_actor.shapes)
            ):
                raise InputError(f"it could not act here: {reason}")
            self.parameters = {
                name: array if name == "scaler" else array.repeat(len(own_groups) // len(groups), 1)
                for name, array in lent.parameters.items()
            }
        if not settings.transfer:
            return
        count, weights = (
            settings.layers_through(spec, settings.transfer.up_to),
            self._learner.learned(),
        )
        if reason := _misfit(own_actor, actor, count):
            raise InputError(f"{reason}; change the sizes, or lower method.transfer.up_to")
        _copy(own_actor, weights["weights"], actor, lent.parameters["members"][0], count)
        if critic and own_critic and not _misfit(own_critic, critic, count):
            source = lent.learned["learners"]["weights"][:, actor.size :]
            _copy(own_critic, weights["weights"][:, own_actor.size :], critic, source, count)
        self._learner.set_learned(weights)
        if scaler := self._learner.scaler:
            moments, shape = lent.learned["scaler"]["moments"], scaler.moments.array.shape
            if moments.shape[2] != shape[2]:
                raise InputError(
                    f"it normalises {moments.shape[2]} observed values, not {shape[2]}"
                )
            scaler.set_learned({"moments": np.broadcast_to(moments, shape)})

    def _advice_chance(self) -> float:
        advice = self._settings.advice
        return advice.decay**self._learner.context.clock.frames if advice else 0.0

    def ask(self) -> Parameters:
        chance = np.array([self._advice_chance()], np.float32)
        if not (self._settings.shaping or chance.item()):
            return {}
        return {TEACHER + name: array for name, array in self.parameters.items()} | {
            "advice": chance
        }

    def tell(self, result: Result) -> None:
        steps = result.transitions
        if self._learner.context.clock.generations:
            self._figures = {}
        if "agreement" in steps:
            self._figures["teacher/agreement"] = (
                (steps["agreement"][steps["acted"]] > 0).mean().item()
            )
        if self._settings.advice:
            self._figures["teacher/advice_chance"] = self._advice_chance()

    def metrics(self) -> Metrics:
        return self._figures

    def state(self) -> State:
        return {"parameters": self.parameters, "figures": self._figures}

    def load(self, state: State) -> None:
        self.parameters, self._figures = state["parameters"], state["figures"]


def _misfit(ours: Network, theirs: Network, count: int) -> str | None:
    """Why the first so many layers of one cannot stand in the other, if they cannot."""
    here, there = (
        [
            f"{name} ({text})"
            for name, text in zip(
                each.layer_names,
                (text for part in each.parts for text in part.describe()),
                strict=True,
            )
        ]
        for each in (ours, theirs)
    )
    for wanted, found in zip(here[:count], [*there, "nothing"], strict=False):
        if wanted != found:
            return f"it has {found} where this run has {wanted}"
    return None


def _copy(ours: Network, target: Floats, theirs: Network, source: Floats, count: int) -> None:
    for layer, lent in zip(ours.layers(target)[:count], theirs.layers(source), strict=False):
        layer[:] = lent


class DemoActing(Aid):
    """Further actors, whose segments are stretches of the demonstrations."""

    def __init__(self, learner: A2C, shown: Demonstrations, settings: DemoActors) -> None:
        self._learner, self._shown, self._settings = learner, shown, settings
        self._frames, self._replayed = Table(), 0

    def borrow(self, archive: Archive) -> None:
        self._frames = self._learner.demonstrated(archive, self._shown)

    def tell(self, result: Result) -> None:
        learner, settings = self._learner, self._settings
        spent, rng = learner.context.clock.frames / settings.until, learner.context.rng
        chance = max(1 - spent, LEAST_DEMO_CHANCE) if spent < 1 else 0
        self._replayed = int(rng.binomial(settings.actors, chance))
        if self._replayed:
            starts = rng.integers(len(self._frames["acted"]), size=self._replayed)
            learner.replay(learner.runs(self._frames, starts, learner.settings.steps))

    def metrics(self) -> Metrics:
        return {"teacher/demo_actors": self._replayed}

    def state(self) -> State:
        return {"demonstrations": self._frames}

    def load(self, state: State) -> None:
        self._frames = state["demonstrations"]
