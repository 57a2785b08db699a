"""Skills that are the heads of one Q-network, for any action space."""

import numpy as np

from mahrl.core.arrays import Doubles, Flags, Floats, Ints, Parameters
from mahrl.core.observations import ObservationBatch
from mahrl.core.spec import Spec
from mahrl.groups import Groups
from mahrl.networks.dense import Dense
from mahrl.networks.routed import Routed
from mahrl.policies import acting
from mahrl.policies.base import Policy
from mahrl.policies.bins import Bins
from mahrl.policies.options import Options
from mahrl.policies.skills import Skills
from mahrl.system.compiled import kernel, subkernel

FAINT_GAIN = 0.05  # about what a Q-network's errors alone give
SAMPLED_TEMPERATURE = 0.1  # of a trained team that samples


class ValueSkills(Skills):
    """Parameters: "skills" [1, sets, size]; "discovered" [1, sets * slots, 5]; "noise" [1].

    The outputs are [1 + bins and options, skills]. A skill's Q is its value in the first row, plus
    one for each choice taken. A softmax draws each choice, at a temperature of "noise" times the
    range of that choice's values.
    """

    samples = True

    def __init__(
        self, spec: Spec, options: Options, network: Dense, sets: Groups, bins: Bins
    ) -> None:
        super().__init__(spec, options, network, sets)
        self.bins, self.heads = bins, network.outputs // (1 + bins.size)

    def start(self, policy: Policy, parameters: Parameters, chosen: Ints) -> None:
        weights, episodes = parameters["skills"], len(chosen)
        self._chosen, self._routed = (
            chosen,
            Routed.by_agent(self.network, weights, episodes, self.sets.of_agent),
        )
        self._outputs = np.zeros((*chosen.shape, self.network.outputs), np.float32)
        self._q = self._outputs.reshape(*chosen.shape, -1, self.heads)
        sampled = parameters["sampled"][0, :, 0] if "sampled" in parameters else 0
        self._noise = parameters["noise"].item() if "noise" in parameters else SAMPLED_TEMPERATURE
        self._least = np.zeros(chosen.shape) + SAMPLED_TEMPERATURE * np.maximum(
            sampled, policy.noise[:, None]
        )

    def missing(self, parameters: Parameters) -> Flags:
        missing = super().missing(parameters)
        if "discovered" in parameters:
            empty = (parameters["discovered"][0] <= 0).all(axis=1).reshape(len(self.sets), -1)
            missing[:, len(self.spec.skills) :][:, : empty.shape[1]] = empty[self.sets.of_agent]
        return missing

    def look(self, seen: Floats, live: Ints) -> None:
        self._routed.forward(seen, live, self._outputs)

    def describe(self, signs: Floats, mask: Flags, rows: Ints, inputs: Floats, first: int) -> None:
        """A skill's value; and how much its best action gains, which is little once it is over."""
        _describe(self._q, self.bins.ends, self.bins.own, mask, rows, inputs[..., first:])

    def act(self, policy: Policy, observed: ObservationBatch, seen: Floats, live: Ints) -> None:
        draws = acting.uniform(policy, observed, acting.EPSILON, len(self.bins.ends))
        ends, own, mask = self.bins.ends, self.bins.own, observed.action_mask
        temperatures = np.where(policy.noise[:, None], self._noise, self._least)
        choosing = self._chosen, temperatures, draws, self.bins.levels
        _act(self._q, ends, own, mask, *choosing, live, policy.actions)
        if len(moves := self.options.moves):
            move = self._chosen - (len(self.options) - len(moves))
            policy.actions[move >= 0] = moves[move[move >= 0]]


@subkernel
def _allows(own: Flags, mask: Flags, episode: int, agent: int, option: int) -> bool:
    bins = own.shape[1]
    return bool(own[agent, option] if option < bins else mask[episode, agent, option - bins])


@kernel
def _describe(q: Floats, ends: Ints, own: Flags, mask: Flags, rows: Ints, features: Floats) -> None:
    heads, options = q.shape[3], features.shape[2] // 2
    best, total, value, gain = np.empty((4, heads), np.float32)
    for e in rows:
        for agent in range(q.shape[1]):
            start = 0
            for k in range(heads):
                value[k], gain[k] = q[e, agent, 0, k], 0
            for end in ends:
                count = 0
                for option in range(start, end):
                    if _allows(own, mask, e, agent, option):
                        for k in range(heads):
                            each = q[e, agent, 1 + option, k]
                            best[k] = max(best[k], each) if count else each
                            total[k] = total[k] + each if count else each
                        count += 1
                for k in range(heads):
                    value[k] += best[k]
                    gain[k] += best[k] - total[k] / np.float32(count)
                start = end
            for k in range(heads):
                features[e, agent, k] = value[k]
                features[e, agent, options + k] = np.log(np.float32(1 + gain[k] / FAINT_GAIN))


@kernel
def _act(
    q: Floats,
    ends: Ints,
    own: Flags,
    mask: Flags,
    chosen: Ints,
    temperatures: Doubles,
    draws: Doubles,
    levels: Floats,
    live: Ints,
    actions: Floats,
) -> None:
    """Under an option that is no head, values are 0, and choices take their first allowed one."""
    weights = np.empty(q.shape[2])
    for e in live:
        for agent in range(q.shape[1]):
            head, start = chosen[e, agent], 0
            is_head = 0 <= head < q.shape[3]
            for i, end in enumerate(ends):
                highest, lowest, taken = -np.inf, np.inf, start
                for option in range(start, end):
                    weights[option] = -np.inf
                    if _allows(own, mask, e, agent, option):
                        weights[option] = q[e, agent, 1 + option, head] if is_head else 0
                        taken = option if weights[option] > highest else taken
                        highest, lowest = (
                            max(highest, weights[option]),
                            min(lowest, weights[option]),
                        )
                temperature, total = temperatures[e, agent] * (highest - lowest), 0.0
                if temperature > 0:
                    for option in range(start, end):
                        total += np.exp((weights[option] - highest) / temperature)
                        weights[option] = total
                    for option in range(end - 1, start - 1, -1):
                        taken = option if weights[option] > draws[e, agent, i] * total else taken
                is_value = start < own.shape[1]
                actions[e, agent, i] = (
                    levels[taken - start] * is_head if is_value else taken - start
                )
                start = end
