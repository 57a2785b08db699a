"""A frozen teacher and demonstrations, as help for an on-policy learner."""

from typing import ClassVar, cast

import numpy as np

from mahrl.core.arrays import Floats, Metrics, Parameters
from mahrl.jobs import Result, Table
from mahrl.learners.imitation.cloning import Cloning
from mahrl.learners.imitation.pretrained import misfit, pretrained_teacher
from mahrl.learners.imitation.settings import DemoActors
from mahrl.learners.on_policy.settings import ActorCriticMethod
from mahrl.learners.on_policy.training import OnPolicyLearners
from mahrl.networks.base import Network
from mahrl.optimizer import Archive, AuxiliaryLearner, Pretrained
from mahrl.policies.advised import TEACHER

LEAST_DEMO_CHANCE = 1 / 30


class Teacher(AuxiliaryLearner):
    """Pretrains a team or loads one, transfers its layers, and has it sent to the actors.

    The run keeps its own copy, so the teacher's folder may go.
    """

    SAVED: ClassVar = {"parameters": "parameters", "figures": "_metrics"}

    def __init__(self, learner: OnPolicyLearners) -> None:
        self._learner, self._settings = learner, learner.settings
        self.parameters: Parameters = {}
        self._metrics: Metrics = {}

    def load_sources(self, archive: Archive) -> None:
        settings, learner = self._settings, self._learner
        if settings.teacher is None:
            pretrained = self._pretrained(archive)
        else:
            pretrained = pretrained_teacher(settings, learner.spec, archive, settings.teacher)
        copies = len(learner.groups) // pretrained.parameters["members"].shape[1]
        if settings.teacher_acts:
            self.parameters = {
                name: array if name == "scaler" else array.repeat(copies, axis=1)
                for name, array in pretrained.parameters.items()
            }
        if settings.transfer:
            self._transfer(
                pretrained, settings.layers_through(learner.spec, settings.transfer.up_to)
            )

    def _pretrained(self, archive: Archive) -> Pretrained:
        settings, learner = self._settings, self._learner
        assert settings.pretraining
        scaler = settings.scaler(learner.spec)
        pupil = Cloning(settings, settings.pretraining, learner.spec, scaler, learner.context)
        pupil.load_sources(archive)
        pupil.update()
        self._metrics = {f"pretraining/{name}": value for name, value in pupil.metrics().items()}
        made = {"learners": pupil} | ({"scaler": scaler} if scaler else {})
        team = {k: v for each in made.values() for k, v in each.champion().items()}
        return Pretrained(settings, learner.spec, team, {k: v.learned() for k, v in made.items()})

    def _transfer(self, pretrained: Pretrained, count: int) -> None:
        """A kept team has no separate critic, so that comes from the last checkpoint."""
        learner, theirs = self._learner, cast(ActorCriticMethod, pretrained.method)
        (actor, critic), own, weights = (
            theirs.networks(pretrained.spec),
            learner.algorithm,
            learner.learned(),
        )
        _copy(own.actor, weights["weights"], actor, pretrained.parameters["members"][0], count)
        if critic and own.critic and not misfit(own.critic, critic, count):
            source = pretrained.learned["learners"]["weights"][:, actor.size :]
            _copy(own.critic, weights["weights"][:, own.actor.size :], critic, source, count)
        gives_values = count == len(own.actor.shapes) and theirs.gamma == self._settings.gamma
        if (
            gives_values
            and "reward_units" in weights.keys() & pretrained.learned["learners"].keys()
        ):
            weights["reward_units"][:] = pretrained.learned["learners"]["reward_units"]
        learner.set_learned(weights)
        if learner.scaler:
            scaler = pretrained.parameters["scaler"][0][
                :, theirs.groups(pretrained.spec).members[:, 0]
            ]
            learner.scaler.moments.adopt(pretrained.learned["scaler"]["moments"][0], scaler)

    def _advice_chance(self) -> float:
        advice = self._settings.advice
        return advice.decay**self._learner.context.clock.frames if advice else 0.0

    def ask(self) -> Parameters:
        chance = np.array([self._advice_chance()], np.float32)
        if not (self._settings.shaping or chance.item()):
            return {}
        team = {TEACHER + name: array for name, array in self.parameters.items()}
        return team | {"advice": chance}

    def tell(self, result: Result) -> None:
        steps = result.transitions
        if self._learner.context.clock.generations:
            self._metrics = {}
        if "agreement" in steps:
            agreed = steps["agreement"][steps["acted"]] > 0
            self._metrics["teacher/agreement"] = agreed.mean().item()
        if self._settings.advice:
            self._metrics["teacher/advice_chance"] = self._advice_chance()

    def metrics(self) -> Metrics:
        return self._metrics


def _copy(ours: Network, target: Floats, theirs: Network, source: Floats, count: int) -> None:
    for layer, pretrained in zip(ours.layers(target)[:count], theirs.layers(source), strict=False):
        layer[:] = pretrained


class DemoActing(AuxiliaryLearner):
    """Further actors, whose segments are stretches of the demonstrations."""

    SAVED: ClassVar = {"demonstrations": "_frames"}

    def __init__(self, learner: OnPolicyLearners, settings: DemoActors) -> None:
        self._learner, self._settings = learner, settings
        self._frames, self._replayed = Table(), 0

    def load_sources(self, archive: Archive) -> None:
        self._frames = self._learner.demonstrated(archive)

    def tell(self, result: Result) -> None:
        learner, settings = self._learner, self._settings
        spent, rng = learner.context.clock.frames / settings.until, learner.context.rng
        chance = max(1 - spent, LEAST_DEMO_CHANCE) if spent < 1 else 0
        self._replayed = int(rng.binomial(settings.actors, chance))
        if self._replayed:
            starts = rng.integers(len(self._frames["acted"]), size=self._replayed)
            learner.learn_from(learner.runs(self._frames, starts, learner.settings.steps))

    def metrics(self) -> Metrics:
        return {"teacher/demo_actors": self._replayed}
