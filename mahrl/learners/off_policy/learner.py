"""A stack of independent learners that are updated as one, from batches of transitions."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from mahrl.core.arrays import Array, Doubles, Flags, Ints, Metrics, Parameters
from mahrl.core.context import Context
from mahrl.core.spec import Spec
from mahrl.errors import RunError
from mahrl.groups import Groups
from mahrl.learners.common.backend import Tensor, optimizers, torch
from mahrl.learners.common.losses import masked
from mahrl.learners.common.trainable import Trainable, by_hand
from mahrl.learners.off_policy import gradients
from mahrl.learners.off_policy.actions import Actions
from mahrl.learners.off_policy.model import Model
from mahrl.networks.base import Network

ROWS_AT_ONCE = 16_384  # sampled together, to spread the cost of sampling over several updates


class Task(NamedTuple):
    """What a stack of learners is built for."""

    build: Callable[[int, int], Network]  # from its inputs and outputs
    learners: int
    inputs: int
    continuous: int
    choices: tuple[slice, ...] = ()
    central: int = 0  # further inputs of critics, which then also read the teammates' actions
    learner_of: tuple[int, ...] = ()  # each agent, if so
    goals: int = 0  # if actors give so many, and not actions
    lower: Model | None = None  # if so, the policy that turns them into actions
    # Padding. Where these are None, there is none.
    own_outputs: Flags | None = None  # [learners, continuous + options]
    own_goals: Flags | None = None  # [learners, goals]
    padded_inputs: Ints | None = None  # [learners] how many

    def padded_for(self, spec: Spec, groups: Groups, each: int = 1) -> Task:
        """With `each` learners for each group. Only what all of its agents lack is padding."""
        members, filled = groups.members, groups.filled
        own = spec.own_outputs[members].any(axis=1, where=filled[..., None])
        inputs = spec.padded_inputs[members].min(axis=1, where=filled, initial=self.inputs)
        return self._replace(own_outputs=own.repeat(each, 0), padded_inputs=inputs.repeat(each))


class Teammates(NamedTuple):
    """The rest of a row's step. The first two are [learners, rows, *]; the rest add agents."""

    seen: Tensor  # what central critics read
    next_seen: Tensor
    actions: Tensor
    others: Tensor  # 1 for those that acted, but for the row's own agent
    next_inputs: Tensor
    next_mask: Tensor
    next_others: Tensor
    normal: Tensor


class Batch(NamedTuple):
    """Each is [learners, rows, *]."""

    observations: Tensor
    mask: Tensor  # the options allowed
    actions: Tensor
    rewards: Tensor
    discounts: Tensor  # 0 where the episode terminated; truncation still bootstraps
    next_observations: Tensor
    next_mask: Tensor  # the options allowed next
    weights: Tensor  # each row's share of its learner's loss
    normal: Tensor  # standard normal noise, `OffPolicyLearner.normals` wide
    team: Teammates | None = None


class Report(NamedTuple):
    """Of an update. Each is [..., learners, rows, *], where twin critics add the first axis."""

    q: Tensor
    target: Tensor


class OffPolicyLearner(Trainable, ABC):
    """Independent learners that are updated as one. `actor` is the model that acts."""

    actor: Model
    critic: Model
    normals = 0  # the random values that it needs for each row
    actors_learn = True  # false while critics are pretrained

    def __init__(self, settings: Any, task: Task, context: Context) -> None:
        super().__init__(context)
        self.settings, self.task, self.now = settings, task, context.now
        self.actions = Actions(task.continuous, task.choices, context.device)
        # For `masked`: which of a critic's action values, and of an actor's, are no padding.
        self.own_actions = self._mask(task.own_outputs)
        self.own_outputs = self._mask(task.own_goals) if task.goals else self.own_actions

    @abstractmethod
    def critic_loss(self, q: Tensor, target: Tensor) -> Tensor:
        """[..., learners, rows, 1]"""

    @abstractmethod
    def update(self, batch: Batch) -> Report: ...

    @by_hand(gradients.critic)
    def update_critic(self, batch: Batch, seen: Tensor, target: Tensor) -> Tensor:
        """One step of `critic`, which reads `seen` and the actions taken. Returns its outputs."""
        q = self.critic(seen, self.taken(batch))
        loss = self.critic_loss(q, target) * batch.weights
        self.critic.minimise(loss, self.now(self.settings.critic_rate))
        return q

    def learn(self, batches: Iterable[Batch]) -> Report:
        """Small operations are quicker where torch knows that no gradient will be asked for."""
        with torch.inference_mode(not self.uses_autograd):
            for batch in batches:
                report = self.update(batch)
        return report

    def new_actor(self, outputs: int) -> Model:
        """It maps observations to [learners, rows, outputs]."""
        return self._trained("actors", self.task.inputs, outputs, None, self.task.padded_inputs)

    def new_critic(self, twins: int, outputs: int = 1) -> Model:
        """It maps observations and actions to [twins, learners, rows, outputs]."""
        task, padded = self.task, None
        inputs = task.inputs + task.central + (1 + len(task.learner_of)) * self.actions.width
        if task.padded_inputs is not None and task.own_outputs is not None and not task.central:
            padded = task.padded_inputs + np.count_nonzero(~task.own_outputs, axis=1)
        return self._trained("critics", inputs, outputs, twins, padded)

    def new_target(self, name: str, model: Model) -> Model:
        """A copy that no optimizer trains. Checkpoints store it under its name."""
        return Model(model.network, self.own(name, model.weights), model.twins)

    def _trained(
        self, name: str, inputs: int, outputs: int, twins: int | None, padded: Ints | None
    ) -> Model:
        network = self.task.build(inputs, outputs)
        drawn = network.draw((twins or 1) * self.task.learners, self.context.rng)
        weights = self.own(name, network.unpadded(drawn, padded))
        self.optimizers[name] = optimizers.Adam(weights)
        self.choose_gradients([network])
        return Model(network, weights, twins, self.optimizers[name])

    def _mask(self, own: Flags | None) -> Tensor | None:
        if own is None or own.all():
            return None
        return torch.tensor(own[:, None], dtype=torch.float32, device=self.context.device)

    def taken(self, batch: Batch) -> Tensor:
        """The batch's actions, as critics read them."""
        return masked(self.actions.encoded(batch.actions), self.own_actions)

    def as_actions(self, observations: Tensor, chosen: Tensor) -> Tensor:
        """The same for what an actor chose. Goals pass through the lower policy."""
        chosen = masked(chosen, self.own_outputs)
        if self.task.lower is None:
            return chosen
        return masked(self.task.lower.frozen(observations, chosen).tanh(), self.own_actions)

    def exploration(self) -> dict[str, float]:
        """The deviation of the "noise" on continuous values, and the "epsilon" of choices."""
        return {}

    def exploration_parameters(self) -> Parameters:
        if unknown := (given := self.exploration()).keys() - {"noise", "epsilon"}:
            raise RunError(f"exploration gave {', '.join(unknown)}; actors know noise and epsilon")
        return {name: np.full(1, value, np.float32) for name, value in given.items()}

    def value(self, outputs: Tensor) -> Tensor:
        """[..., 1] What a critic's outputs say that an action is worth."""
        return outputs

    def priorities(self, report: Report) -> Tensor:
        """[..., learners, rows, 1]"""
        return (report.q - report.target).abs()

    def prepare(self, reward_scales: Array, replayed_returns: Callable[[], Doubles]) -> None:
        """Before each generation's updates. The returns are scaled, and [learners, *]."""

    def pictures(self, episode: Callable[[], tuple[Tensor, Tensor]]) -> dict[str, Array]:
        """Images [learners, height, width] of an episode's inputs and actions."""
        return {}

    def review(self, report: Report, names: list[str], noun: str, keys: str) -> list[Metrics]:
        """Each learner's mean Q and loss, after checking that it is sound."""
        columns = self.value(report.q), self.critic_loss(*report)
        values, losses = (by_row(each).mean(axis=1) for each in columns)
        self.check(names, losses.tolist(), noun, keys)
        return [{"q": q, "loss": x} for q, x in zip(values.tolist(), losses.tolist(), strict=True)]


def by_row(column: Tensor) -> Doubles:
    """[learners, rows] from [..., learners, rows, 1], as the mean over twin critics."""
    rows: Doubles = column.numpy(force=True).reshape(-1, *column.shape[-3:-1]).mean(0, float)
    return rows


def unstacked[Rows: (Batch, Teammates)](
    kind: type[Rows], arrays: tuple[Array, ...], device: str
) -> list[Rows]:
    """From the fields of a Batch or of Teammates, each with a leading axis of updates."""
    return list(
        map(kind, *(torch.from_numpy(array).to(device).unbind() for array in arrays), strict=True)
    )
