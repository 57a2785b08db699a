"""A sampling actor with a frozen teacher beside it."""

from dataclasses import replace

import numpy as np

from mahrl.core.arrays import Doubles, Floats, Ints
from mahrl.core.observations import ObservationBatch
from mahrl.core.spec import Spec
from mahrl.groups import Groups
from mahrl.jobs import Job, Table
from mahrl.networks.base import Network
from mahrl.policies import acting
from mahrl.policies.actors import SamplingActor
from mahrl.policies.inputs import Inputs

TEACHER = "teacher/"  # what the names of its parameters start with
AGREEMENT = 0.2  # half-ranges within which continuous actions count as the same


class AdvisedActor(SamplingActor):
    """Further parameters, in training: the teacher's own, and "advice" [1], the chance of asking.

    Its decision "agreement" is the teacher's confidence where it would have acted the same, else 0.
    """

    def __init__(
        self, spec: Spec, network: Network, groups: Groups, inputs: Inputs, least_confidence: float
    ) -> None:
        super().__init__(spec, network, groups, inputs)
        self._teacher, self._least = SamplingActor(spec, network, groups, inputs), least_confidence
        self.memory_size *= 2  # the teacher's follows the pupil's

    def start(self, job: Job) -> None:
        super().start(job)
        given, self._agreement = job.parameters, np.zeros(self.actions.shape[:2])
        self._chance = given["advice"].item() if "advice" in given else None
        if self._chance is not None:
            own = {k.removeprefix(TEACHER): v for k, v in given.items() if k.startswith(TEACHER)}
            self._teacher.start(replace(job, parameters=own, noise=0 * job.noise))
            self._teacher.own_memory = self.memory[..., self.network.memory_size :]

    def act(self, observed: ObservationBatch, live: Ints) -> Floats:
        actions = super().act(observed, live)
        if self._chance is not None:
            advised, confidence = self._teacher.act(observed, live), self._confidence(observed)
            asked = acting.uniform(self, observed, acting.ADVICE, 1) < self._chance
            np.copyto(actions, advised, where=asked & (confidence >= self._least)[..., None])
            self._agreement[:] = confidence * (abs(actions - advised) <= AGREEMENT).all(axis=2)
        return actions

    def _confidence(self, observed: ObservationBatch) -> Doubles:
        """[episodes, agents] The probability of the teacher's best options; 1 if there are none."""
        scores = self._teacher.outputs[..., self.spec.continuous :][..., : self.spec.options]
        scores, confidence = (
            np.where(observed.action_mask, scores, -np.inf),
            np.ones(scores.shape[:2]),
        )
        for own in (scores[..., choice] for choice in self.spec.choices):
            confidence /= np.exp(own - own.max(axis=2, keepdims=True)).sum(axis=2)
        return confidence

    def decisions(self) -> Table:
        return super().decisions() | (
            {} if self._chance is None else {"agreement": self._agreement}
        )
