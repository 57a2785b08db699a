"""PPO for selectors: to it, the options are one discrete action, and a held choice is one step."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from torch import Tensor

from mahrl.core.arrays import Array, Ints, Metrics, Parameters
from mahrl.core.context import Context
from mahrl.core.schedule import Rate
from mahrl.core.spaces import Space
from mahrl.core.spec import Spec
from mahrl.jobs import Result, Table
from mahrl.learners.common.distributions import Softmaxes
from mahrl.learners.common.reward_scaling import CentredScaler
from mahrl.learners.on_policy.actor_critic import Evaluation, Targets
from mahrl.learners.on_policy.ppo import PPO, PPOLearner
from mahrl.learners.on_policy.training import OnPolicyLearners
from mahrl.learners.selectors.novelty import Novelty
from mahrl.networks.base import Network
from mahrl.networks.dense import Dense
from mahrl.networks.pointer import Pointer
from mahrl.policies.hierarchy import HierarchicalPolicy
from mahrl.policies.inputs import standardised
from mahrl.policies.scaling import ObservationScaler

if TYPE_CHECKING:
    from mahrl.methods.selectors import Proximal

_SHARED_KEYS = ("envs", "gae_lambda", "epochs", "rate", "clip", "barrier", "team_reward")
LOWEST_SCORE = -1e8  # of an option that is allowed
_OUTCOMES = ("rewards", "acted", "terminated", "truncated", "next_times")


class _OverOptions(PPO):
    given_networks: Any
    barrier: Rate

    def networks(self, spec: Spec) -> tuple[Network, Network | None]:
        return self.given_networks  # type: ignore[no-any-return]


class _Learner(PPOLearner):
    settings: _OverOptions

    def loss(self, now: Evaluation, targets: Targets) -> Tensor:
        """With a log barrier (Agarwal et al. 2021) in place of the entropy bonus.

        Entropy lets an option's chance sink to nothing, and a skill that is never tried decays.
        """
        (choice,) = now.distributions
        assert isinstance(choice, Softmaxes)
        allowed = choice.scores > LOWEST_SCORE
        logs = (choice.logs * allowed).sum(dim=2, keepdim=True) / allowed.sum(
            dim=2, keepdim=True
        ).clamp(min=1)
        return super().loss(now, targets) - self.now(self.settings.barrier) * logs


class SelectorPPO(OnPolicyLearners):
    """Provides "members". Rewards are scaled step by step, and then summed over each choice."""

    SAVED = OnPolicyLearners.SAVED | {"novelty": "_novelty"}

    def __init__(
        self,
        selector: Proximal,
        shared_by: str,
        hidden: tuple[int, ...],
        policy: HierarchicalPolicy,
        scaler: ObservationScaler | None,
        context: Context,
    ) -> None:
        self._selector, self._policy, self._shared_scaler = selector, policy, scaler
        upper, agents = policy.upper, len(policy.spec.agents)
        spec = replace(
            policy.spec,
            skills=(),
            skill_inputs=0,
            has_readings=False,
            observation_spaces=(Space("Box", (upper.width,)),) * agents,
            action_spaces=(Space("Discrete", sizes=(len(policy.options),), starts=(0,)),) * agents,
        )
        context_size = upper.network.context if isinstance(upper.network, Pointer) else upper.width
        critic = Pointer(Dense((context_size, *hidden, 1)), context_size, 1)
        settings = _OverOptions.model_construct(
            **{name: getattr(selector, name) for name in _SHARED_KEYS},
            shared_by=shared_by,
            entropy=0.0,
            gamma=selector.gamma**selector.hold,
            given_networks=(upper.network, critic),
        )
        super().__init__(settings, _Learner(settings, spec, context), None)
        self.reward_scaler = CentredScaler(len(self.groups), selector.gamma, by_returns=True)
        self.learning_parts = self.algorithm, self.reward_scaler
        self._novelty = Novelty(len(self.groups), policy.spec.observation_size)
        self._mean_bonus = 0.0

    def ask(self) -> Parameters:
        return self.champion() | {"practice": np.full(1, self.context.now(self._selector.practice))}

    def champion(self) -> Parameters:
        return {"members": super().champion()["members"]}

    def tell(self, result: Result) -> None:
        frames, envs, steps = result.transitions, self.settings.envs, self._selector.steps
        outcomes = self.streams(replace(result, transitions={k: frames[k] for k in _OUTCOMES}))
        rewards = (self.scaled(outcomes) + self._bonuses(frames)) * outcomes["acted"]

        # [envs, choices] The first and last step of each. Envs with fewer are padded.
        chose = frames["chose"].reshape(envs, steps)
        counts = chose.sum(axis=1, keepdims=True)
        is_real = np.arange(counts.max()) < counts
        firsts = np.where(
            is_real, np.argsort(~chose, axis=1, kind="stable")[:, : counts.max()], steps
        )
        lasts = np.append(firsts[:, 1:], np.full((envs, 1), steps), axis=1) - 1
        firsts = firsts.clip(max=steps - 1)

        def summed(column: Array) -> Array:
            """[groups, choices, streams] from [groups, steps, streams]."""
            first, last = (
                each.T.repeat(column.shape[2] // envs, axis=1)[None] for each in (firsts, lasts)
            )
            totals = column.cumsum(axis=1)
            sums: Array = np.take_along_axis(totals, last, 1) - np.take_along_axis(
                totals - column, first, 1
            )
            return sums

        offsets = steps * np.arange(envs)[:, None]
        choices = self._choices(frames, (firsts + offsets).ravel(), (lasts + offsets).ravel())
        choices["acted"] &= is_real.reshape(-1, 1)
        streams = self.groups.streams(choices, envs)
        streams |= {name: summed(outcomes[name]) > 0 for name in ("terminated", "truncated")}
        self.settings = self.settings.model_copy(
            update={
                "steps": firsts.shape[1],
                "batch": -(-streams["acted"][0].size // self._selector.minibatches),
            }
        )
        self.algorithm.settings = self.settings
        self.learn(self.view(choices, self.settings.steps, streams), summed(rewards), result)

    def _choices(self, frames: Table, firsts: Ints, lasts: Ints) -> Table:
        """A row for each choice, which lasted from one of `firsts` to one of `lasts`."""
        acted, times = frames["acted"], frames["next_times"]
        # An agent that was paid after it left gives its last step late, so not in a first row.
        rows = np.where(acted, np.arange(len(acted))[:, None], len(acted))
        rows = np.minimum.accumulate(rows[::-1])[::-1][firsts]
        took_part = (rows <= lasts[:, None]) & (frames["practising"][firsts, None] == 0)
        own = rows.clip(max=lasts[:, None]), np.arange(acted.shape[1])
        inputs, options = frames["inputs"][own], frames["option"][own]

        # Where the episode or the segment ended, the traces are taken to be as they were.
        is_cut = ((lasts + 1) % self._selector.steps == 0) | (np.roll(times, -1)[lasts] == 1)
        following = np.where(is_cut[:, None, None], inputs, np.roll(inputs, -1, axis=0))
        seen, scaler = frames["next_observations"][lasts[is_cut]], self._shared_scaler
        seen = standardised(seen, scaler.scales) if scaler else seen
        fresh = self._policy.selector_inputs(seen, times[lasts[is_cut]])
        following[is_cut, :, : fresh.shape[2]] = fresh
        return {
            "observations": inputs,
            "next_observations": following,
            "action_mask": frames["allowed"][own],
            "actions": options.clip(min=0)[..., None],
            "acted": took_part & (options >= 0),
            "next_times": times[firsts],
            "memory": frames["memory"][own],
        }

    def _bonuses(self, frames: Table) -> Array | float:
        """[groups, steps, streams] Each agent gets the mean of its side's."""
        self._mean_bonus, groups = 0.0, self.groups
        if not (weight := self.context.now(self._selector.novelty)):
            return 0.0
        changes = np.subtract(frames["next_observations"], frames["observations"], dtype=np.float32)
        changes *= (frames["acted"] & ~frames["terminated"])[..., None]
        rows = groups.stack(changes, 1) * groups.filled[:, None, :, None]
        counts = np.bincount(groups.of_agent, frames["acted"].sum(axis=0))
        own = groups.by_agent(self._novelty(rows.reshape(len(rows), -1, rows.shape[3]), counts))
        shared = weight * self.side_means(own)
        self._mean_bonus = float(shared.mean())
        return groups.stack(shared, self.settings.envs)

    @property
    def has_bonuses(self) -> bool:
        return self._mean_bonus > 0

    def metrics(self) -> Metrics:
        own = super().metrics() | {"exploration/bonus": self._mean_bonus}
        return {f"selector_{name}": value for name, value in own.items()}
