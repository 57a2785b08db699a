"""Deterministic policy gradients: DDPG, and TD3 and D4PG as changes to its critic."""

import numpy as np
import torch
from torch import Tensor

from mahrl.core.arrays import Array, Doubles, Parameters
from mahrl.core.context import Context
from mahrl.learners.common import losses
from mahrl.learners.off_policy.actions import Actions
from mahrl.learners.off_policy.learner import (
    Batch,
    Learner,
    Report,
    Task,
    critique,
    critique_to_learn,
)
from mahrl.learners.off_policy.settings import D4PGSettings, DDPGSettings, TD3Settings
from mahrl.networks.autograd import forward, pullback

MARGIN = 0.25  # of the returns' range, which atoms also cover on each side of it


class DDPG(Learner):
    """Lillicrap et al. 2016; with teammates in its batches, MADDPG (Lowe et al. 2017)."""

    critics_each = critic_outputs = actor_every = 1

    def __init__(self, settings: DDPGSettings, task: Task, context: Context) -> None:
        super().__init__(context)
        self._settings = settings
        self._learner_of = torch.tensor(task.learner_of, dtype=torch.int64, device=context.device)
        self._actions = actions = Actions(task.continuous, task.choices, context.device)
        seen = task.inputs + task.central + len(task.learner_of) * actions.width
        self._actor = task.build(task.inputs, task.goals or actions.width)
        self._through, self.normals = task.through, task.continuous
        self._critic = task.build(seen + actions.width, self.critic_outputs)
        self._actors = self._trained("actors", self._actor, task.learners, task.padded_inputs)
        count = self.critics_each * task.learners
        self._critics = self._trained("critics", self._critic, count, task.padded_for_critics)
        self.own_outputs, self._own_drives = (
            self._mask(task.own_outputs),
            self._mask(task.own_drives),
        )
        self._target_actors = self.own("target_actors", self._actors)
        self._target_critics = self.own("target_critics", self._critics)

    def exploration(self) -> Parameters:
        scale = np.array([self._context.now(self._settings.noise)], np.float32)
        wanted = {"noise": self._actions.continuous, "epsilon": self._actions.options}
        return {name: scale for name, count in wanted.items() if count}

    def update(self, batch: Batch) -> Report:
        settings, now, actions = self._settings, self._context.now, self._actions
        seen, next_seen = self._seen(batch)
        drive = forward(self._actor, self._target_actors, batch.next_observations)
        greedy = losses.masked(actions.greedy(drive, batch.next_mask), self._own_drives)
        next_action = self._blurred(self._through(batch.next_observations, greedy)[0], batch.normal)
        next_action = losses.masked(next_action, self.own_outputs)
        following = critique(self._critic, self._target_critics, next_seen, next_action)
        taken = losses.masked(actions.encoded(batch.actions), self.own_outputs)
        outputs, pull = critique_to_learn(self._critic, self._critics, seen, taken)
        report, slope = self._judge(outputs, following, batch)
        self.optimizers["critics"].step(pull(slope * batch.weights), now(settings.critic_rate))

        if self.optimizers["critics"].steps % self.actor_every == 0:
            if self.actors_learn:
                self._improve(batch, seen)
            self._target_critics.lerp_(self._critics, settings.tau)
        return report

    def _improve(self, batch: Batch, seen: Tensor) -> None:
        """The loss is the mean over rows of the penalty on the actor's outputs, less the value."""
        settings, actors, actions = self._settings, self._actors, self._actions
        drive, to_weights = pullback(self._actor, actors, batch.observations)
        greedy = losses.masked(actions.greedy(drive, batch.mask), self._own_drives)
        action, to_greedy = self._through(batch.observations, greedy)
        inputs, rows = torch.cat([seen, action], dim=2), drive.shape[1]
        outputs, to_inputs = pullback(self._critic, self._critics[: len(actors)], inputs, True)
        on_action = to_inputs(self._value_slope(outputs, -1 / rows))[..., seen.shape[2] :]
        slope = actions.slope(drive, batch.mask, greedy, to_greedy(on_action))
        slope.add_(drive, alpha=2 * settings.saturation_penalty / rows)
        slope = losses.masked(slope, self._own_drives)
        self.optimizers["actors"].step(to_weights(slope), self._context.now(settings.actor_rate))
        self._target_actors.lerp_(actors, settings.tau)

    def _seen(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """All that critics read besides their own agent's action, before and after the step."""
        if (team := batch.team) is None:
            return batch.observations, batch.next_observations
        by_agent = team.next_inputs.flatten(0, 1).transpose(0, 1)
        drive = forward(self._actor, self._target_actors[self._learner_of], by_agent)
        drive = drive.transpose(0, 1).unflatten(0, team.others.shape[:2])
        taken = self._actions.encoded(team.actions) * team.others
        expected = self._actions.greedy(drive, team.next_mask)
        expected = self._blurred(expected, team.normal) * team.next_others
        if self.own_outputs is not None:
            own = self.own_outputs[self._learner_of, 0]
            taken, expected = taken * own, expected * own
        return (
            torch.cat([batch.observations, team.seen, taken.flatten(2)], dim=2),
            torch.cat([batch.next_observations, team.next_seen, expected.flatten(2)], dim=2),
        )

    def _blurred(self, action: Tensor, normal: Tensor) -> Tensor:
        return action

    def _judge(self, outputs: Tensor, following: Tensor, batch: Batch) -> tuple[Report, Tensor]:
        """The report, and the slope of each row's loss against the critics' outputs."""
        errors = outputs - losses.clipped_double_q_target(batch.rewards, batch.discounts, following)
        return Report(outputs, errors), 2 * errors

    def _value_slope(self, outputs: Tensor, scale: float) -> Tensor:
        """Of so many times each row's value, against the critic's outputs."""
        return torch.full_like(outputs, scale)


class TD3(DDPG):
    """Fujimoto et al. 2018: twin critics, noisy target actions and a delayed actor."""

    critics_each = 2

    def __init__(self, settings: TD3Settings, task: Task, context: Context) -> None:
        super().__init__(settings, task, context)
        self.actor_every = settings.actor_every
        self._smoothing = settings.target_noise, settings.target_noise_clip

    def _blurred(self, action: Tensor, normal: Tensor) -> Tensor:
        if not self._actions.options:
            return losses.smoothed_action(action, normal, *self._smoothing)
        split = self._actions.continuous
        values = losses.smoothed_action(action[..., :split], normal, *self._smoothing)
        return torch.cat([values, action[..., split:]], dim=-1)


class D4PG(DDPG):
    """Barth-Maron et al. 2018: the critic gives a distribution of returns over fixed atoms."""

    DRAWS = True

    def __init__(self, settings: D4PGSettings, task: Task, context: Context) -> None:
        self.critic_outputs = settings.atoms
        super().__init__(settings, task, context)
        self._stated = settings.lowest_return, settings.highest_return
        if None in self._stated:
            self.own("span", torch.tensor([[-1.0, 1.0]] * task.learners))
        self.rescale(np.ones(task.learners))

    def cover(self, returns: Doubles) -> None:
        """Span these scaled returns [learners, *], and 0, with room for better and worse ones."""
        low, high = returns.min(axis=1, initial=0), returns.max(axis=1, initial=0)
        room = np.where(high > low, MARGIN * (high - low), 1)
        self.tensors["span"].copy_(torch.from_numpy(np.stack([low - room, high + room], axis=1)))

    def rescale(self, scales: Array) -> None:
        """Place the atoms. A bound that the keys state is multiplied by `scales` [learners]."""
        (lowest, highest), atoms = self._stated, []
        spans = (
            self.tensors["span"].tolist() if None in self._stated else [(0, 0)] * len(self._actors)
        )
        for (low, high), scale in zip(spans, np.resize(scales, len(spans)).tolist(), strict=True):
            least_width = (high - low) * MARGIN
            low = low if lowest is None else lowest * scale
            high = max(high, low + least_width) if highest is None else highest * scale
            low = min(low, high - least_width) if lowest is None else low
            atoms.append(torch.linspace(low, high, self.critic_outputs, device=self._actors.device))
        self._atoms = torch.stack(atoms)[:, None]

    def _judge(self, outputs: Tensor, following: Tensor, batch: Batch) -> tuple[Report, Tensor]:
        chances_t = following.softmax(dim=3)
        target = losses.projected_target(batch.rewards, batch.discounts, chances_t[0], self._atoms)
        logs = outputs.log_softmax(dim=3)
        chances, cross_entropy = logs.exp(), -(target * logs).sum(dim=3, keepdim=True)
        return Report(self._mean(chances), cross_entropy), chances - target

    def _value_slope(self, outputs: Tensor, scale: float) -> Tensor:
        chances = outputs.softmax(dim=-1)
        return scale * chances * (self._atoms - self._mean(chances))

    def _mean(self, chances: Tensor) -> Tensor:
        return (chances * self._atoms).sum(dim=-1, keepdim=True)

    def loss(self, errors: Tensor) -> Tensor:
        return errors

    def pictures(self, inputs: Tensor, actions: Tensor) -> dict[str, Array]:
        """Time runs to the right, and the highest return is at the top."""
        chances = critique(self._critic, self._critics, inputs, actions)[0].softmax(dim=2)
        chances /= chances.amax(dim=2, keepdim=True)
        return {"return_distribution": chances.flip(2).transpose(1, 2).numpy(force=True)}
