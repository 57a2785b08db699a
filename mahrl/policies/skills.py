"""The lower level in play: how each agent's chosen option gives its action."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from mahrl.core.arrays import Flags, Floats, Ints, Parameters
from mahrl.core.observations import ObservationBatch
from mahrl.core.spec import Spec
from mahrl.groups import Groups
from mahrl.networks.dense import Dense
from mahrl.networks.routed import Routed
from mahrl.policies import acting
from mahrl.policies.base import Policy
from mahrl.policies.options import Options
from mahrl.system.compiled import kernel

FULL_DRIVE = 20  # tanh of it is 1
FAINT_READING = 0.05


class Skills(ABC):
    """Arrays are [episodes, agents, *]. Each of `sets` has skills of its own."""

    samples: ClassVar[bool] = False  # whether a trained team may draw its actions

    def __init__(self, spec: Spec, options: Options, network: Dense, sets: Groups) -> None:
        self.spec, self.options, self.network, self.sets = spec, options, network, sets

    @abstractmethod
    def start(self, policy: Policy, parameters: Parameters, chosen: Ints) -> None:
        """`chosen` [episodes, agents] is rewritten in place from now on."""

    def look(self, seen: Floats, live: Ints) -> None:  # noqa: B027
        """Called at each step, before any choice."""

    def missing(self, parameters: Parameters) -> Flags:
        """[agents, options] Those that do not exist yet."""
        return np.zeros((len(self.spec.agents), len(self.options)), bool)

    @abstractmethod
    def describe(self, signs: Floats, mask: Flags, rows: Ints, inputs: Floats, first: int) -> None:
        """Fill those `rows` of `inputs` from `first` on, with a row of options for each feature."""

    @abstractmethod
    def act(self, policy: Policy, observed: ObservationBatch, seen: Floats, live: Ints) -> None:
        """Fill the policy's actions."""


class ActorSkills(Skills):
    """Each skill has an actor: "skills" [1, sets * skills, size]. "noise" [1] explores."""

    def __init__(
        self, spec: Spec, options: Options, network: Dense, sets: Groups, focused: bool
    ) -> None:
        super().__init__(spec, options, network, sets)
        self.focused = focused
        self._is_widened = bool(options.reads_all.any())
        first_input = np.tile(options.first_input, len(sets))
        self._first_input = first_input * (not (focused or self._is_widened))
        # [agents, options + 1] The row of each option's network; the last is for no option.
        rows = sets.of_agent[:, None] * len(options) + np.arange(len(options) + 1)
        rows[:, -1] = -1
        self._rows, self._agents = rows, np.arange(len(spec.agents))
        # A compass move is a network that ignores its inputs.
        others = len(options) - len(spec.skills)
        self._others = np.zeros((len(sets), others, network.size), np.float32)
        if len(options.moves):
            self._others[:, -len(options.moves) :, -2:] = FULL_DRIVE * options.moves

    def option_weights(self, parameters: Parameters) -> Floats:
        """[sets, options, size]"""
        skills = parameters["skills"][0].reshape(len(self.sets), -1, self.network.size)
        return np.concatenate([skills, self._others], axis=1)

    def start(self, policy: Policy, parameters: Parameters, chosen: Ints) -> None:
        weights = self.option_weights(parameters).reshape(-1, self.network.size)
        self._chosen, routes = chosen, chosen if len(self.sets) == 1 else chosen.copy()
        self._routed = Routed(self.network, weights, routes, self._first_input, squash=True)
        self._focused = np.zeros((*chosen.shape, self.spec.skill_inputs * self.focused), np.float32)
        self._noise = parameters["noise"].item() if "noise" in parameters else 0.0
        self._noise *= bool(policy.noise.any())

    def describe(self, signs: Floats, mask: Flags, rows: Ints, inputs: Floats, first: int) -> None:
        """A skill's feature is the strongest reading of its channel."""
        if self.spec.has_readings:
            _readings(signs, self.options.sign_of, rows, inputs, first)

    def act(self, policy: Policy, observed: ObservationBatch, seen: Floats, live: Ints) -> None:
        if self._routed.routes is not self._chosen:
            self._routed.routes[:] = self._rows[self._agents, self._chosen]
        if self._is_widened:
            seen = self.options.inputs(seen, self._chosen, live, self.focused)
        elif self.focused:
            self.options.focus(seen, self._chosen, live, seen := self._focused)
        self._routed.forward(seen, live, policy.actions)
        if self._noise:
            acting.add_noise(policy, observed, live, self._noise)


@kernel
def _readings(signs: Floats, sign_of: Ints, rows: Ints, inputs: Floats, first: int) -> None:
    """On a log scale, where far things differ as much as near ones."""
    for e in rows:
        for agent in range(inputs.shape[1]):
            previous, feature = -1, np.float32(0)
            for k, place in enumerate(sign_of):
                if place != previous:
                    reading = max(signs[e, agent, place], np.float32(0)) * np.float32(place >= 0)
                    previous, feature = place, np.log(np.float32(1 + reading / FAINT_READING))
                inputs[e, agent, np.uint64(first + k)] = feature
