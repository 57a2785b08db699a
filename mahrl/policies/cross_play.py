"""Trained teams put to work in another world: with more agents, with strangers, or impaired."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mahrl.core.arrays import Flags, Floats, Ints, Parameters
from mahrl.core.observations import ObservationBatch
from mahrl.core.spec import Spec
from mahrl.errors import InputError
from mahrl.groups import Groups
from mahrl.jobs import Job, Table
from mahrl.policies import acting
from mahrl.policies.base import Policy
from mahrl.policies.subteams import SubteamsPolicy


class TrainedTeam(NamedTuple):
    """A trained team, and the agents [agents] that it plays."""

    make_policy: Callable[[Spec], Policy]
    trained: Spec
    parameters: Parameters
    plays: Flags


class CrossPlayPolicy(Policy):
    """It holds its own parameters. An agent that no team plays is knocked out.

    Such an agent acts in the middle of its range, and takes its first allowed option.
    """

    def __init__(
        self, trained_teams: Sequence[TrainedTeam], banned: Sequence[str], spec: Spec
    ) -> None:
        super().__init__(spec)
        self._parts = []
        for trained_team in trained_teams:
            # Its sense of time stays the one that it trained with.
            policy = trained_team.make_policy(replace(spec, steps=trained_team.trained.steps))
            policy.ban(banned)
            before = trained_team.make_policy(trained_team.trained)
            self._parts.append(
                (policy, _reseated(trained_team.parameters, before, policy), trained_team.plays)
            )
        self._names = list(
            dict.fromkeys(o for each, _, _ in self._parts for o in each.option_names)
        )
        # Each team's options among all, and last, no option.
        self._numbers = [
            np.array([*map(self._names.index, each.option_names), -1]) for each, _, _ in self._parts
        ]
        self.is_stochastic = any(policy.is_stochastic for policy, _, _ in self._parts)

    def start(self, job: Job) -> None:
        super().start(job)
        for policy, parameters, _ in self._parts:
            policy.start(replace(job, parameters=parameters | job.parameters))
        self._options = np.full(self.actions.shape[:2], -1)

    def act(self, observed: ObservationBatch, live: Ints) -> Floats:
        acting.choose(self, observed, observed.action_mask)
        for (policy, _, plays), numbers in zip(self._parts, self._numbers, strict=True):
            np.copyto(self.actions, policy.act(observed, live), where=plays[:, None])
            np.copyto(self._options, numbers[policy.decisions().get("option", -1)], where=plays)
        return self.actions

    @property
    def option_names(self) -> list[str]:
        return self._names

    def option_labels(self, parameters: Parameters) -> list[str]:
        labels: dict[str, str] = {}
        for policy, own, _ in reversed(self._parts):
            labels |= zip(policy.option_names, policy.option_labels(own), strict=True)
        return [labels[name] for name in self._names]

    def decisions(self) -> Table:
        return {"option": self._options}


def _reseated(given: Parameters, former: Policy, policy: Policy) -> Parameters:
    """An agent that did not train takes after one of its type that did; they take turns."""
    trained, spec, parameters = former.spec, policy.spec, dict(given)
    if isinstance(former, SubteamsPolicy) and isinstance(policy, SubteamsPolicy):
        given = {name: array for name, array in given.items() if name != "sampled"}
        known = {subteam.name: each for subteam, each in former.subteams}
        for subteam, own in policy.subteams:
            for kind in own.spec.kinds:
                if subteam.name not in known or kind not in known[subteam.name].spec.kinds:
                    raise InputError(
                        f"domain: each {kind} trained under its own keys, so no more can join"
                    )
            parameters |= subteam.labelled(_reseated(subteam.own(given), known[subteam.name], own))
    old, new = Groups(trained.kinds), Groups(spec.kinds)
    kinds = np.array([old.names.index(kind) for kind in spec.kinds])
    models = old.members[kinds, new.seats % old.sizes[kinds]]
    models = [
        trained.agents.index(a) if a in trained.agents else m
        for a, m in zip(spec.agents, models, strict=True)
    ]
    if "sampled" in parameters:
        parameters["sampled"] = parameters["sampled"][:, models]
    before = former.owners()
    for name, (axis, groups) in policy.owners().items():
        if name in parameters:
            array, owners = parameters[name], before[name][1]
            by_group = array.reshape(
                *array.shape[:axis], len(owners), array.shape[axis] // len(owners), array.shape[-1]
            )
            taken = by_group.take(owners.of_agent[models][groups.members[:, 0]], axis=axis)
            parameters[name] = taken.reshape(
                *array.shape[:axis], taken.shape[axis] * taken.shape[-2], array.shape[-1]
            )
    return parameters
