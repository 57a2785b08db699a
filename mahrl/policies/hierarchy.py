"""Each agent's selector picks an option, and that option gives the action."""

from collections.abc import Sequence

import numpy as np

from mahrl.core import noise
from mahrl.core.arrays import Doubles, Flags, Floats, Ints, Parameters
from mahrl.core.observations import ObservationBatch
from mahrl.core.spec import Spec
from mahrl.errors import RunError
from mahrl.groups import Groups
from mahrl.jobs import Job, Table
from mahrl.networks.routed import Running, cross
from mahrl.policies import acting, traces
from mahrl.policies.base import Policy
from mahrl.policies.discovered import descriptions
from mahrl.policies.inputs import standardised
from mahrl.policies.options import NOTHING
from mahrl.policies.sampling import Sampler
from mahrl.policies.scripts import Scripts
from mahrl.policies.skills import Skills
from mahrl.policies.upper import Upper
from mahrl.policies.view import View


class HierarchicalPolicy(Policy):
    """Parameters: "members" [teams, groups, size], and those of the skills.

    A "scaler" [1, 2, agents, *] standardises what the skills and the selectors' networks see.
    To explore: "epsilon" [teams], for the selector; and "forced_skill" [teams], or -1 for none.
    """

    def __init__(self, spec: Spec, upper: Upper, lower: Skills, scripts: Scripts | None) -> None:
        super().__init__(spec)
        self.options, self.upper, self.lower, self.scripts = lower.options, upper, lower, scripts
        self.is_stochastic = upper.sampling is not None or lower.samples
        # Memory is the network's, then the selector's own, then the traces.
        self._recalled = upper.network.memory_size if upper.network else 0
        self._own_end = self._recalled + upper.memory_size
        self.memory_size = self._own_end + (upper.traced and upper.traced + 2 * len(self.options))
        self._remaining = upper.inputs.remaining(
            np.arange((upper.inputs.horizon or 0) + 1)[:, None]
        )
        seats, roles = Groups(spec.kinds).seats[:, None], upper.inputs.ids
        self.roles = (seats % max(roles, 1) == np.arange(roles)).astype(
            np.float32
        )  # [agents, roles]
        self._banned = np.zeros(len(self.options), bool)

    def start(self, job: Job) -> None:
        super().start(job)
        upper, parameters, shape = self.upper, job.parameters, self.actions.shape[:2]
        if upper.network:
            members, groups = parameters["members"], upper.groups.of_agent
            self._selectors = Running(upper.network, members, shape[0] // len(members), groups)
        self._scaler = parameters["scaler"][0] if "scaler" in parameters else None
        self._scores = np.zeros((*shape, len(self.options)), np.float32)
        self._inputs = np.zeros((*shape, upper.width), np.float32)
        self._inputs[..., upper.inputs.size - upper.inputs.ids : upper.inputs.size] = self.roles
        self._strongest = np.zeros(
            (*shape, self.spec.pooled_size if self.spec.has_readings else 1), np.float32
        )
        self._chosen, self._epsilon = np.full(shape, -1), None
        self._excluded = self._banned | self.lower.missing(parameters)
        if (epsilon := parameters.get("epsilon")) is not None:
            self._epsilon = epsilon.repeat(shape[0] // len(epsilon)) * self.noise
        forced = parameters.get("forced_skill", np.array([-1]))
        forced = forced.repeat(shape[0] // len(forced))
        self._practising = np.flatnonzero(forced >= 0)
        self._practised = forced[self._practising, None]
        self._traces = self.memory[..., self._own_end :]
        self._are_staggered, self._is_first = job.segment is not None, True
        memory, self._sampler = self.memory[..., : self._recalled], None
        if upper.sampling:
            self._sampler = Sampler(upper.sampling, job, self._scores, memory)
        self.lower.start(self, parameters, self._chosen)
        if self._sampler:  # skills explore only in practice, so that selectors meet their best
            self.noise = self._sampler.practising

    def act(self, observed: ObservationBatch, live: Ints) -> Floats:
        self._seen, hold = np.asarray(observed.observations, np.float32), self.upper.hold
        if self._scaler is not None:
            self._seen = standardised(self._seen, self._scaler)
        self.lower.look(self._seen, live)
        due = live
        if hold > 1 and not self._is_first:
            on_the_beat = observed.times[live] % hold == 0
            idle = observed.active & (self._chosen < 0)
            is_late = idle[live].any(axis=1) & ~on_the_beat
            if self._sampler:  # PPO learns only from the choices of a whole team
                on_the_beat |= is_late
            elif is_late.any():
                self._select_for(idle, observed, live[is_late])
            due = live[on_the_beat]
        if len(due):
            self._select(observed, due)
        if self._sampler:
            self._sampler.chose[:], self._sampler.chose[due] = False, True
        self._is_first = False
        self.lower.act(self, observed, self._seen, live)
        if self.scripts:
            self.scripts.act(observed, self._chosen, live, self.actions)
        self.clear_padding()
        return self.actions

    def _select(self, observed: ObservationBatch, rows: Ints) -> None:
        upper, options, self._observed, self._rows = self.upper, self.options, observed, rows
        if self._are_staggered:
            self.memory[observed.times == 0] = 0
        signs = self._show(observed, rows)
        view = View(
            options.names,
            self._inputs,
            self.memory[..., self._recalled : self._own_end],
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
        if self._sampler and not self._sampler.is_greedy:
            self._sampler.allowed[rows] = options.signalled(signs[rows]) & ~self._excluded
            self._sampler.perturb(self.seeds, observed.times, rows)
        options.choose(self._scores, signs, self._excluded, observed.active, rows, self._chosen)
        if len(self._practising):
            self._chosen[self._practising] = self._practised
        if upper.traced:
            traces.note(self._traces, self._chosen, rows, len(options))

    def _show(self, observed: ObservationBatch, rows: Ints) -> Floats:
        """Fill the selectors' inputs. Returns the signs of what is available."""
        upper, options, inputs = self.upper, self.options, self._inputs
        appended = self._remaining.take(observed.times, axis=0, mode="clip")
        seen = (
            self._seen if upper.network else np.asarray(observed.observations, np.float32)
        )  # a rule knows the units
        signs = options.shown(seen, upper.pooled, appended, rows, inputs)
        if not self.spec.has_readings:
            signs = observed.skill_mask if self.spec.skills else self._strongest
        elif not upper.pooled:
            signs = options.shown(observed.observations, True, NOTHING, rows, self._strongest)
        if upper.traced:
            traces.recall(
                self._traces, observed.times, rows, upper.traced, inputs, upper.inputs.size
            )
            first = upper.inputs.size + self._traces.shape[2]
            self.lower.describe(signs, observed.action_mask, rows, inputs, first)
        return signs

    def _select_for(self, idle: Flags, observed: ObservationBatch, rows: Ints) -> None:
        """An agent with no option, such as one that has just joined, need not wait out a hold."""
        chosen, memory = self._chosen.copy(), self.memory.copy()
        self._select(observed, rows)
        self._chosen[~idle], self.memory[~idle] = chosen[~idle], memory[~idle]

    def _take(self, scores: Floats) -> None:
        try:
            np.copyto(self._scores, scores)
        except TypeError, ValueError:
            given = f"a {type(scores).__name__} of shape {np.shape(scores)}"
            raise RunError(f"the selector gave {given}, not scores {self._scores.shape}") from None
        if np.isnan(self._scores[self._rows]).any():
            raise RunError(f"the selector gave NaN at step {self._observed.times[self._rows[0]]}")

    def _network(self, inputs: Floats) -> Floats:
        if not self.upper.network:
            raise RunError("this selector has no network; derive it from Evolved")
        before, rows = self.memory[..., : self._recalled], self._rows
        scores = np.zeros_like(self._scores) if self._spare is None else self._spare
        after, self._spare = self._selectors(inputs, before, rows, scores), None
        if self._recalled:
            if self._sampler:
                self._sampler.memory[:] = before
            before[rows] = np.where(self._observed.active[rows, :, None], after[rows], before[rows])
        return scores

    def _uniform(self, width: int) -> Doubles:
        return acting.uniform(self, self._observed, acting.RANDOM, width)

    def _ranking(self) -> Doubles:
        at_the_start = np.zeros_like(self._observed.times)
        return noise.uniform(self.seeds, acting.RANKING, at_the_start, len(self.options))[:, None]

    @property
    def option_names(self) -> list[str]:
        return self.options.names

    def option_labels(self, parameters: Parameters) -> list[str]:
        labels = list(self.options.names)
        if "discovered" in parameters:
            slots = parameters["discovered"].reshape(len(self.lower.sets), -1, 5).swapaxes(0, 1)
            for i, by_set in enumerate(slots, len(self.spec.skills)):
                labels[i] += f": {' / '.join(descriptions(by_set))}"
        return labels

    def ban(self, options: Sequence[str]) -> None:
        self._banned[:] = [name in options for name in self.options.names]

    def owners(self) -> dict[str, tuple[int, Groups]]:
        shared = dict.fromkeys(("skills", "discovered"), (1, self.lower.sets))
        return shared | {"members": (1, self.upper.groups), "scaler": (2, Groups(self.spec.agents))}

    def decisions(self) -> Table:
        """Under "option", the one that acted, or -1 where none was available.

        A selector that samples also says whether its team "chose", and from what.
        """
        shown = self._sampler.decisions() | {"inputs": self._inputs} if self._sampler else {}
        return {"option": self._chosen} | shown

    def selector_inputs(self, observations: Floats, times: Ints) -> Floats:
        """[frames, agents, *] The `inputs` for recorded observations, and times [frames]."""
        upper, rows = self.upper, np.arange(len(times))
        inputs = np.zeros((*observations.shape[:2], upper.inputs.size), np.float32)
        inputs[..., upper.inputs.size - upper.inputs.ids :] = self.roles
        appended = upper.inputs.remaining(times[:, None])
        observations = np.asarray(observations, np.float32)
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
