"""Off-policy learners that work beside evolution, and so learn from whole episodes."""

from dataclasses import replace
from typing import Any

import numpy as np

from mahrl.core.arrays import Flags, Floats, Metrics, Parameters
from mahrl.core.context import Context
from mahrl.core.spaces import Space
from mahrl.core.spec import Spec
from mahrl.jobs import Result, Table
from mahrl.learners.off_policy.dqn import DQNLearner, DQNSettings
from mahrl.learners.off_policy.learner import Task
from mahrl.learners.off_policy.method import OffPolicy
from mahrl.learners.off_policy.training import OffPolicyLearners
from mahrl.plans import ExtraTeam
from mahrl.policies.hierarchy import HierarchicalPolicy
from mahrl.policies.scaling import ObservationScaler
from mahrl.populations.settings import CoevolutionSettings
from mahrl.schema import Settings

_NO_SKILLS: dict[str, Any] = {"skills": (), "skill_inputs": 0, "has_readings": False}


class RLActor(OffPolicyLearners):
    """It plays an extra team beside the populations', and is never the champion."""

    def ask(self) -> Parameters:
        return self.algorithm.exploration_parameters()

    def extra_teams(self) -> list[ExtraTeam]:
        return [ExtraTeam({"members": self.members()})]

    def champion(self) -> Parameters:
        return {}


def feeding(
    evolution: CoevolutionSettings, spec: Spec, learner: Settings, **more: Any
) -> OffPolicy:
    """A generation's episodes, end to end, are one long segment."""
    keys = {name: value for name, value in learner if name in OffPolicy.model_fields}
    shared_by = evolution.sharers(spec)
    fixed: dict[str, Any] = {"shared_by": shared_by, "envs": 1, "warmup": 0, "time_feature": False}
    return OffPolicy.model_construct(**keys | fixed | more)


class SelectorLearners(OffPolicyLearners):
    """To DQN, the options are one discrete action, and a held choice is one n-step transition."""

    def __init__(
        self,
        method: CoevolutionSettings,
        selector: DQNSettings,
        n_step: int,
        is_extra: bool,
        policy: HierarchicalPolicy,
        scaler: ObservationScaler | None,
        context: Context,
    ) -> None:
        self._policy, self._hold, self._shared_scaler = policy, policy.upper.hold, scaler
        self._is_extra = is_extra
        inputs, agents = policy.upper.inputs.size, len(policy.spec.agents)
        spec = replace(
            policy.spec,
            **_NO_SKILLS,
            observation_spaces=(Space("Box", (inputs,)),) * agents,
            action_spaces=(Space("Discrete", sizes=(len(policy.options),), starts=(0,)),) * agents,
        )
        groups = method.groups(spec)
        task = Task(method.build, len(groups), inputs, 0, spec.choices)
        task = task._replace(padded_inputs=policy.spec.padded_inputs[groups.members[:, 0]])
        settings = feeding(method, spec, selector, n_step=n_step * self._hold)
        super().__init__(settings, spec, DQNLearner(selector, task, context), None)

    def ask(self) -> Parameters:
        """Beside evolved selectors, only its own extra team explores."""
        return {"epsilon": np.zeros(1, np.float32)} if self._is_extra else super().ask()

    def extra_teams(self) -> list[ExtraTeam]:
        own = {"members": self.members()} | self.algorithm.exploration_parameters()
        return [ExtraTeam(own)] if self._is_extra else []

    def champion(self) -> Parameters:
        return {} if self._is_extra else super().champion()

    def scales(self) -> Floats | None:
        """The skills' scaler, which leaves the time alone."""
        if not self._shared_scaler:
            return None
        shared = self._shared_scaler.scales[:, self.groups.members[:, :1], None]
        scales = np.zeros((*shared.shape[:-1], self.spec.observation_size), np.float32)
        scales[1], scales[..., : shared.shape[-1]] = 1, shared
        return scales

    def _decided(self, streams: Table) -> Flags:
        return streams["acted"] & streams["chose"]

    def tell(self, result: Result) -> None:
        steps, policy = result.transitions, self._policy
        times, following = steps["next_times"], steps["next_observations"]
        available = policy.options.available(following, steps["next_skill_mask"])
        chose = ((times - 1) % self._hold == 0)[:, None] & (steps["option"] >= 0)
        choices = {
            "observations": policy.selector_inputs(steps["observations"], times - 1),
            "action_mask": np.ones_like(available),  # DQN has no use for it
            "actions": steps["option"].clip(min=0)[..., None].astype(np.float32),
            "chose": chose,
            "next_observations": policy.selector_inputs(following, times),
            "next_action_mask": available,
        }
        super().tell(replace(result, transitions=steps | choices))

    def metrics(self) -> Metrics:
        return {f"selector_{name}": value for name, value in super().metrics().items()}
