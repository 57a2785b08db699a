"""D4PG (Barth-Maron et al. 2018): DDPG whose critic gives a distribution of returns over atoms."""

from collections.abc import Callable
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from mahrl.core.arrays import Array, Doubles
from mahrl.core.context import Context
from mahrl.core.schedule import Rate, Schedule
from mahrl.errors import SettingError
from mahrl.learners.common.backend import Tensor, torch
from mahrl.learners.off_policy.ddpg import DDPGLearner, DDPGSettings
from mahrl.learners.off_policy.learner import Batch, Report, Task
from mahrl.learners.off_policy.method import OffPolicy
from mahrl.schema import Count, Number, changed, key

MARGIN = 0.25  # of the returns' range, which atoms also cover on each side of it
SPAN_GENERATIONS = 32  # between measures of that range


def projected(returns: Tensor, chances: Tensor, atoms: Tensor) -> Tensor:
    """The distribution that gives `returns` those `chances`, clipped and spread over `atoms`.

    All are [..., atoms], and the atoms are evenly spaced.
    """
    last, low, high = atoms.shape[-1] - 1, atoms[..., :1], atoms[..., -1:]
    place = ((returns - low) * (last / (high - low))).clamp_(0, last)
    if not place.is_cpu:  # a GPU's scatter adds in no fixed order
        distances = (place[..., None] - torch.arange(last + 1, device=place.device)).abs()
        return (chances[..., None] * (1 - distances).relu()).sum(dim=-2)
    below = place.floor().clamp_(max=last - 1)
    upper_part, index = chances * (place - below), below.long().clamp_(0, last - 1)
    target = torch.zeros_like(chances).scatter_add_(-1, index, chances - upper_part)
    return target.scatter_add_(-1, index + 1, upper_part)


class D4PGLearner(DDPGLearner):
    """A critic's outputs are the logits of `atoms` [learners, 1, atoms]."""

    settings: D4PG

    def __init__(self, settings: D4PG, task: Task, context: Context) -> None:
        self.critic_outputs = settings.atoms
        super().__init__(settings, task, context)
        if None in (settings.lowest_return, settings.highest_return):
            self.own("span", torch.tensor([[-1.0, 1.0]] * task.learners))
        self._place_atoms(np.ones(1))

    def target(self, batch: Batch, next_q: Tensor) -> Tensor:
        returns = torch.addcmul(batch.rewards, batch.discounts, self.atoms)
        return projected(returns, next_q[0].softmax(dim=-1), self.atoms)

    def critic_loss(self, q: Tensor, target: Tensor) -> Tensor:
        return -(target * q.log_softmax(dim=-1)).sum(dim=-1, keepdim=True)

    def value(self, outputs: Tensor) -> Tensor:
        return (outputs.softmax(dim=-1) * self.atoms).sum(dim=-1, keepdim=True)

    def priorities(self, report: Report) -> Tensor:
        return self.critic_loss(*report)

    def prepare(self, reward_scales: Array, replayed_returns: Callable[[], Doubles]) -> None:
        """The span covers the returns and 0, with room for better and worse ones."""
        is_due = not self.critic.steps or self.context.clock.generations % SPAN_GENERATIONS == 0
        if is_due and "span" in self.tensors:
            returns = replayed_returns()
            low, high = returns.min(axis=1, initial=0), returns.max(axis=1, initial=0)
            room = np.where(high > low, MARGIN * (high - low), 1)
            self.tensors["span"].copy_(torch.from_numpy(np.stack([low - room, high + room], 1)))
        has_scaled_bounds = self.settings.normalise_rewards == "returns"
        self._place_atoms(np.ones(1) if has_scaled_bounds else reward_scales)

    def _place_atoms(self, scales: Array) -> None:
        """A bound that the keys state is multiplied by its learner's scale."""
        lowest, highest, atoms = self.settings.lowest_return, self.settings.highest_return, []
        spans = self.tensors.get("span", torch.zeros(self.task.learners, 2)).tolist()
        for (low, high), scale in zip(spans, np.resize(scales, len(spans)).tolist(), strict=True):
            least_width = (high - low) * MARGIN
            low = low if lowest is None else lowest * scale
            high = max(high, low + least_width) if highest is None else highest * scale
            low = min(low, high - least_width) if lowest is None else low
            atoms.append(torch.linspace(low, high, self.critic_outputs, device=self.context.device))
        self.atoms = torch.stack(atoms)[:, None]

    def pictures(self, episode: Callable[[], tuple[Tensor, Tensor]]) -> dict[str, Array]:
        """Time runs to the right, and the highest return is at the top."""
        chances = self.first_critic(*episode()).softmax(dim=2)
        chances /= chances.amax(dim=2, keepdim=True)
        return {"return_distribution": chances.flip(2).transpose(1, 2).numpy(force=True)}


class D4PG(DDPGSettings, OffPolicy):
    """Distributed distributional DDPG, for bounded Box actions."""

    LEARNER = D4PGLearner

    envs: Count = changed(OffPolicy, "envs", 4)
    steps: Count = changed(OffPolicy, "steps", 8)
    n_step: Count = changed(OffPolicy, "n_step", 5)
    noise: Rate = changed(
        DDPGSettings,
        "noise",
        Schedule(start=2 / 3, kind="geometric", temperature=0.9999, per="episode"),
    )
    atoms: Annotated[Count, Field(ge=2)] = key(51, "Evenly spaced values of the return.")
    lowest_return: Number | None = key(
        None,
        "The first atom, in the domain's units (in scaled ones with `normalise_rewards: returns`); "
        "null follows the returns in replay.",
    )
    highest_return: Number | None = key(None, "The last atom, likewise.")

    @model_validator(mode="after")
    def _atoms_have_room(self) -> Self:
        low, high = self.lowest_return, self.highest_return
        if low is not None and high is not None and low >= high:
            raise SettingError("lowest_return", "should be below method.highest_return")
        return self

    @property
    def centres_rewards(self) -> bool:
        """A stated bound could not follow the centre, whose worth may vary through an episode."""
        return self.lowest_return is None and self.highest_return is None

    def _critic_outputs(self) -> int:
        return self.atoms
