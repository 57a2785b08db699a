"""A team in which each squad has a policy of its own."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mahrl.arrays import Flags, Floats, Ints, Parameters
from mahrl.jobs import Job, Table
from mahrl.policies.base import Policy
from mahrl.scene import Scene
from mahrl.spec import Spec
from mahrl.squads import Squad


class SquadsPolicy(Policy):
    """Its parameters are the squads', labelled. It records "own_actions", in each one's units."""

    def __init__(self, spec: Spec, squads: Sequence[tuple[Squad, Policy]]) -> None:
        super().__init__(spec)
        self.squads, self.memory_size = squads, max(each.memory_size for _, each in squads)
        self.is_stochastic = any(each.is_stochastic for _, each in squads)

    def start(self, job: Job) -> None:
        super().start(job)
        self._scenes, self._decisions = [], {"own_actions": np.zeros_like(self.actions)}
        for squad, policy in self.squads:
            policy.start(replace(job, parameters=squad.own(job.parameters)))
            self._scenes.append(Scene(squad.spec))
            self._scenes[-1].allocate(len(self.seeds))
            for name, each in policy.decisions().items():
                self._decisions[name] = np.zeros(
                    (*self.actions.shape[:2], *each.shape[2:]), each.dtype
                )

    def act(self, scene: Scene, live: Ints) -> Floats:
        for (squad, policy), own in zip(self.squads, self._scenes, strict=True):
            agents, recalled = squad.agents, policy.memory_size
            own.times, own.active = scene.times, scene.active[:, agents]
            own.observations[:] = scene.observations[:, agents, : squad.spec.observation_size]
            own.action_mask[:] = scene.action_mask[:, agents][..., squad.option_places]
            # Episodes' seeds are under 32 bits wide, so no two squads draw the same numbers.
            policy.seeds[:] = self.seeds ^ np.uint64(agents[0] << 32)
            policy.memory[:] = self.memory[:, agents, :recalled]
            actions = policy.act(own, live)
            self.memory[:, agents, :recalled] = policy.memory
            self._decisions["own_actions"][:, agents, : actions.shape[2]] = actions
            for name, each in policy.decisions().items():
                self._decisions[name][:, agents] = each
            places = slice(None), np.array(agents)[:, None], squad.action_places
            self.actions[places] = squad.in_the_domains_units(actions)
        return self.actions

    def mixed(self, first: Parameters, second: Parameters, agents: Flags) -> Parameters:
        unlabelled = ({k: v for k, v in each.items() if "/" not in k} for each in (first, second))
        team = super().mixed(next(unlabelled), next(unlabelled), agents)
        for squad, policy in self.squads:
            own = squad.labelled(
                policy.mixed(squad.own(first), squad.own(second), agents[squad.agents])
            )
            team |= {name: array for name, array in own.items() if name in first}
        return team

    def columns(self) -> dict[str, Parameters]:
        return self.squads[0][1].columns()

    def decisions(self) -> Table:
        return self._decisions
