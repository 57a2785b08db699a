"""Each agent's selector picks an option, and that option's network gives the action."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from mahrl.core import noise
from mahrl.core.arrays import Doubles, Flags, Floats, Ints, Parameters
from mahrl.core.observations import ObservationBatch
from mahrl.core.spec import Spec
from mahrl.errors import RunError
from mahrl.groups import Groups
from mahrl.jobs import Job, Table
from mahrl.networks.base import Network
from mahrl.networks.dense import Dense
from mahrl.networks.routed import Routed, Running, cross
from mahrl.policies import acting
from mahrl.policies.base import Policy
from mahrl.policies.inputs import Inputs, standardised
from mahrl.policies.options import NOTHING, Options
from mahrl.policies.view import View

FULL_DRIVE = 20  # tanh of it is 1


class Upper(NamedTuple):
    scores: Callable[[View], Floats]
    network: Network | None
    network_inputs: int
    groups: Groups  # the agents that use one network
    pooled: bool
    inputs: Inputs
    memory_size: int
    hold: int


class Lower(NamedTuple):
    network: Dense
    sets: Groups  # each has its own skills
    focused: bool


class HierarchicalPolicy(Policy):
    """Parameters: "members" [teams, groups, size]; "skills" [1, sets * skills, size].

    A "scaler" [1, 2, agents, *] standardises what the skills and the selectors' networks see.
    To explore: "noise" [1], Gaussian on actions; "epsilon" [teams], for the selector; and
    "forced_skill" [teams], or -1 for none. A job's episodes must all be at the same step.
    """

    def __init__(self, spec: Spec, options: Options, upper: Upper, lower: Lower) -> None:
        super().__init__(spec)
        self.options, self.upper, self.lower = options, upper, lower
        self._recalled = upper.network.memory_size if upper.network else 0
        self._remaining = lru_cache(4096)(lambda time: upper.inputs.remaining(np.array([[time]])))
        self.memory_size = self._recalled + upper.memory_size
        first_input = np.tile(options.first_input, len(lower.sets))
        self._is_widened = bool(options.reads_all.any())
        self._first_input = first_input * (not (lower.focused or self._is_widened))
        # [agents, options + 1] The row of each option's network; the last is for no option.
        rows = lower.sets.of_agent[:, None] * len(options) + np.arange(len(options) + 1)
        rows[:, -1] = -1
        self._rows, self._agents = rows, np.arange(len(spec.agents))
        # A compass move is a network that ignores its inputs.
        self._moves = np.zeros(
            (len(lower.sets), len(options.moves), lower.network.size), np.float32
        )
        if len(options.moves):
            self._moves[..., -2:] = FULL_DRIVE * options.moves

    def start(self, job: Job) -> None:
        super().start(job)
        upper, lower, parameters = self.upper, self.lower, job.parameters
        shape = self.actions.shape[:2]
        if upper.network:
            members, groups = parameters["members"], upper.groups.of_agent
            self._selectors = Running(upper.network, members, shape[0] // len(members), groups)
        self._scaler = parameters["scaler"][0] if "scaler" in parameters else None
        self._scores = np.zeros((*shape, len(self.options)), np.float32)
        self._inputs = np.zeros((*shape, upper.inputs.size), np.float32)
        self._strongest = np.zeros(
            (*shape, self.spec.pooled_size * self.spec.has_readings), np.float32
        )
        self._chosen, self._epsilon = np.full(shape, -1), None
        if (epsilon := parameters.get("epsilon")) is not None:
            self._epsilon = epsilon.repeat(shape[0] // len(epsilon)) * self.noise
        forced = parameters.get("forced_skill", np.array([-1]))
        forced = forced.repeat(shape[0] // len(forced))
        self._practising = np.flatnonzero(forced >= 0)
        self._practised = forced[self._practising, None]

        weights = self.option_weights(parameters).reshape(-1, lower.network.size)
        routes = self._chosen if len(lower.sets) == 1 else self._chosen.copy()
        self._skills = Routed(lower.network, weights, routes, self._first_input, squash=True)
        self._focused = np.zeros((*shape, self.spec.skill_inputs * lower.focused), np.float32)
        self._noise = parameters["noise"].item() if "noise" in parameters else 0.0
        self._noise *= bool(self.noise.any())

    def option_weights(self, parameters: Parameters) -> Floats:
        """[sets, options, size]"""
        skills = parameters["skills"][0].reshape(len(self._moves), -1, self.lower.network.size)
        return np.concatenate([skills, self._moves], axis=1)

    def act(self, observed: ObservationBatch, live: Ints) -> Floats:
        self._seen = observed.observations
        if self._scaler is not None:
            self._seen = standardised(self._seen, self._scaler)
        if self.upper.hold == 1 or observed.times[live[0]] % self.upper.hold == 0:
            self._select(observed, live)
        elif (idle := observed.active & (self._chosen < 0))[live].any():
            self._select_for(idle, observed, live)
        if self._skills.routes is not self._chosen:
            self._skills.routes[:] = self._rows[self._agents, self._chosen]
        inputs = self._seen
        if self._is_widened:
            inputs = self.options.inputs(inputs, self._chosen, live, self.lower.focused)
        elif self.lower.focused:
            self.options.focus(inputs, self._chosen, live, inputs := self._focused)
        self._skills.forward(inputs, live, self.actions)
        if self._noise:
            acting.add_noise(self, observed, live, self._noise)
        self.clear_padding()
        return self.actions

    def _select(self, observed: ObservationBatch, live: Ints) -> None:
        upper, options, self._observed, self._live = self.upper, self.options, observed, live
        appended = self._remaining(observed.times.item(live[0]))
        seen = (
            self._seen if upper.network else observed.observations
        )  # a rule knows the env's units
        signs = options.shown(seen, upper.pooled, appended, live, self._inputs)
        if not self.spec.has_readings:
            signs = observed.skill_mask
        elif not upper.pooled:
            signs = options.shown(observed.observations, True, NOTHING, live, self._strongest)
        view = View(
            options.names,
            self._inputs,
            self.memory[..., self._recalled :],
            self._chosen,
            observed.times,
            self._epsilon,
            self._network,
            self._uniform,
            self._ranking,
        )
        self._spare: Floats | None = self._scores  # for the first call of `view.network`
        if (scores := upper.scores(view)) is not self._scores:
            self._take(scores)
        options.choose(self._scores, signs, observed.active, live, self._chosen)
        if len(self._practising):
            self._chosen[self._practising] = self._practised

    def _select_for(self, idle: Flags, observed: ObservationBatch, live: Ints) -> None:
        """An agent with no option, such as one that has just joined, need not wait out a hold."""
        chosen, memory = self._chosen.copy(), self.memory.copy()
        self._select(observed, live)
        self._chosen[~idle], self.memory[~idle] = chosen[~idle], memory[~idle]

    def _take(self, scores: Floats) -> None:
        try:
            np.copyto(self._scores, scores)
        except TypeError, ValueError:
            given = f"a {type(scores).__name__} of shape {np.shape(scores)}"
            raise RunError(f"the selector gave {given}, not scores {self._scores.shape}") from None
        if np.isnan(self._scores[self._live]).any():
            raise RunError(f"the selector gave NaN at step {self._observed.times[self._live[0]]}")

    def _network(self, inputs: Floats) -> Floats:
        if not self.upper.network:
            raise RunError("this selector has no network; derive it from Evolved")
        before = self.memory[..., : self._recalled]
        scores, self._spare = (
            np.zeros_like(self._scores) if self._spare is None else self._spare,
            None,
        )
        after = self._selectors(inputs, before, self._live, scores)
        if self._recalled:
            np.copyto(before, after, where=self._observed.active[..., None])
        return scores

    def _uniform(self, width: int) -> Doubles:
        return acting.uniform(self, self._observed, acting.RANDOM, width)

    def _ranking(self) -> Doubles:
        at_the_start = np.zeros_like(self._observed.times)
        return noise.uniform(self.seeds, acting.RANKING, at_the_start, len(self.options))[:, None]

    @property
    def option_names(self) -> list[str]:
        return self.options.names

    def ban(self, options: Sequence[str]) -> None:
        self.options.banned[:] = [name in options for name in self.options.names]

    def owners(self) -> dict[str, tuple[int, Groups]]:
        shared = {"members": (1, self.upper.groups), "skills": (1, self.lower.sets)}
        return shared | {"scaler": (2, Groups(self.spec.agents))}

    def decisions(self) -> Table:
        """Under "option", the one that acted, or -1 where none was available."""
        return {"option": self._chosen}

    def selector_inputs(self, observations: Floats, times: Ints) -> Floats:
        """[frames, agents, *] `View.inputs` for recorded observations, and times [frames]."""
        upper, rows = self.upper, np.arange(len(times))
        inputs = np.empty((*observations.shape[:2], upper.inputs.size), np.float32)
        appended = upper.inputs.remaining(times[:, None])
        return self.options.shown(observations, upper.pooled, appended, rows, inputs)

    def behaviour(self, genomes: Floats, transitions: Table, agent: int) -> Floats:
        """[genomes, frames, options] 1 for the option that each genome would pick, else 0.

        Whatever else a selector gives its network is left at zero.
        """
        network, seen = self.upper.network, transitions["next_observations"]
        assert network
        inputs = self.selector_inputs(seen, transitions["next_times"])[:, agent]
        width = self.upper.network_inputs
        scores = cross(network, genomes, np.pad(inputs, ((0, 0), (0, width)))[:, :width])
        allowed = self.options.available(seen, transitions["next_skill_mask"])[:, agent]
        picks = np.where(allowed, scores, -np.inf).argmax(axis=2)
        return np.asarray(picks[..., None] == np.arange(scores.shape[2]), np.float32)
