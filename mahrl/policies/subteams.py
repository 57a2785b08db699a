"""A team in which each subteam has a policy of its own."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mahrl.core.arrays import Flags, Floats, Ints, Parameters
from mahrl.core.observations import ObservationBatch
from mahrl.core.spec import Spec
from mahrl.core.subteams import Subteam
from mahrl.jobs import Job, Table
from mahrl.policies.base import Policy


class SubteamsPolicy(Policy):
    """Its parameters are the subteams', labelled. It records "own_actions", in each one's units."""

    def __init__(self, spec: Spec, subteams: Sequence[tuple[Subteam, Policy]]) -> None:
        super().__init__(spec)
        self.subteams, self.memory_size = subteams, max(each.memory_size for _, each in subteams)
        self.is_stochastic = any(each.is_stochastic for _, each in subteams)

    def start(self, job: Job) -> None:
        super().start(job)
        self._observed, self._decisions = [], {"own_actions": np.zeros_like(self.actions)}
        for subteam, policy in self.subteams:
            policy.start(replace(job, parameters=subteam.own(job.parameters)))
            self._observed.append(ObservationBatch(subteam.spec))
            self._observed[-1].allocate(len(self.seeds))
            for name, each in policy.decisions().items():
                self._decisions[name] = np.zeros(
                    (*self.actions.shape[:2], *each.shape[2:]), each.dtype
                )

    def act(self, observed: ObservationBatch, live: Ints) -> Floats:
        for (subteam, policy), own in zip(self.subteams, self._observed, strict=True):
            agents, recalled = subteam.agents, policy.memory_size
            own.times, own.active = observed.times, observed.active[:, agents]
            own.observations[:] = observed.observations[:, agents, : subteam.spec.observation_size]
            own.action_mask[:] = observed.action_mask[:, agents][..., subteam.option_places]
            # Episodes' seeds are under 32 bits wide, so no two subteams draw the same numbers.
            policy.seeds[:] = self.seeds ^ np.uint64(agents[0] << 32)
            policy.memory[:] = self.memory[:, agents, :recalled]
            actions = policy.act(own, live)
            self.memory[:, agents, :recalled] = policy.memory
            self._decisions["own_actions"][:, agents, : actions.shape[2]] = actions
            for name, each in policy.decisions().items():
                self._decisions[name][:, agents] = each
            places = slice(None), np.array(agents)[:, None], subteam.action_places
            self.actions[places] = subteam.in_the_domains_units(actions)
        return self.actions

    def mixed(self, first: Parameters, second: Parameters, agents: Flags) -> Parameters:
        unlabelled = ({k: v for k, v in each.items() if "/" not in k} for each in (first, second))
        team = super().mixed(next(unlabelled), next(unlabelled), agents)
        for subteam, policy in self.subteams:
            own = subteam.labelled(
                policy.mixed(subteam.own(first), subteam.own(second), agents[subteam.agents])
            )
            team |= {name: array for name, array in own.items() if name in first}
        return team

    def decisions(self) -> Table:
        return self._decisions
