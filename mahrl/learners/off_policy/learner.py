"""A stack of independent learners that are updated as one, from batches of transitions."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from mahrl.core.arrays import Array, Flags, Ints, Metrics, Parameters
from mahrl.core.spec import Spec
from mahrl.groups import Groups
from mahrl.learners.common.optimizers import Adam
from mahrl.learners.common.trainable import Trainable
from mahrl.networks.autograd import Pull, forward, is_compiled, pullback
from mahrl.networks.base import Network

ROWS_AT_ONCE = 16_384  # sampled together, to spread the cost of sampling over several updates


# From inputs and goals: actions, and a function from a slope on those to the slope on the goals.
Through = Callable[[Tensor, Tensor], tuple[Tensor, Pull]]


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
    through: Through = lambda inputs, given: (given, lambda slope: slope)
    # Padding. Where these are None, there is none.
    own_outputs: Flags | None = None  # [learners, continuous + options]
    own_goals: Flags | None = None  # [learners, goals]
    padded_inputs: Ints | None = None  # [learners] how many

    def padded_for(self, spec: Spec, groups: Groups, each: int = 1) -> "Task":
        """With `each` learners for each group. Only what all of its agents lack is padding."""
        members, filled = groups.members, groups.filled
        own = spec.own_outputs[members].any(axis=1, where=filled[..., None])
        inputs = spec.padded_inputs[members].min(axis=1, where=filled, initial=self.inputs)
        return self._replace(own_outputs=own.repeat(each, 0), padded_inputs=inputs.repeat(each))

    @property
    def own_values(self) -> Flags | None:
        return None if self.own_outputs is None else self.own_outputs[:, : self.continuous]

    @property
    def own_drives(self) -> Flags | None:
        """Of an actor's outputs."""
        return self.own_goals if self.goals else self.own_outputs

    @property
    def padded_for_critics(self) -> Ints | None:
        if self.padded_inputs is None or self.own_outputs is None or self.central:
            return None
        padded: Ints = self.padded_inputs + np.count_nonzero(~self.own_outputs, axis=1)
        return padded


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
    normal: Tensor  # standard normal noise, `Learner.normals` wide
    team: Teammates | None = None


Rows = TypeVar("Rows", Batch, Teammates)


class Report(NamedTuple):
    """Each is [..., learners, rows, 1], with a leading axis for critics."""

    q: Tensor
    errors: Tensor  # their sizes are the rows' priorities


class Learner(Trainable, ABC):
    """Learns off-policy. The networks that act are `tensors["actors"]`."""

    DRAWS = False  # whether it has `pictures`
    actors_learn = True
    normals = 0  # the random values that it needs for each row
    needs_autograd = False

    @abstractmethod
    def update(self, batch: Batch) -> Report: ...

    def learn(self, batches: Iterable[Batch]) -> Report:
        """Small operations are quicker where torch knows that no gradient will be asked for."""
        with torch.inference_mode(not self.needs_autograd):
            for batch in batches:
                report = self.update(batch)
        return report

    def exploration(self) -> Parameters:
        """The job's parameters that say how to explore."""
        return {}

    def loss(self, errors: Tensor) -> Tensor:
        """Each row's loss, from a report's errors."""
        return errors.square()

    def pictures(self, inputs: Tensor, actions: Tensor) -> dict[str, Array]:
        """Images [learners, height, width] about an episode, given as [learners, steps, *]."""
        return {}

    def review(self, report: Report, names: list[str], noun: str, keys: str) -> list[Metrics]:
        """Each learner's mean Q and loss, after checking that it is sound."""
        values, losses = (
            each.mean(dim=(0, 2, 3)).tolist() for each in (report.q, self.loss(report.errors))
        )
        self.check(names, losses, noun, keys)
        return [{"q": value, "loss": loss} for value, loss in zip(values, losses, strict=True)]

    def _mask(self, own: Flags | None) -> Tensor | None:
        """[learners, 1, *] from a task's flags, for `losses.masked`."""
        if own is None or own.all():
            return None
        return torch.tensor(own[:, None], dtype=torch.float32, device=self._context.device)

    def _trained(self, name: str, network: Network, count: int, padded: Ints | None) -> Tensor:
        weights = self.own(name, network.unpadded(network.draw(count, self._context.rng), padded))
        self.optimizers[name] = Adam(weights)
        self.needs_autograd |= not is_compiled(network, weights)
        return weights


def critique(critic: Network, weights: Tensor, observations: Tensor, actions: Tensor) -> Tensor:
    """[critics of each learner, learners, rows, outputs]. All first critics lead in `weights`."""
    values = forward(critic, weights, torch.cat([observations, actions], dim=2))
    return values.view(-1, *actions.shape[:2], values.shape[2])


def critique_to_learn(
    critic: Network, weights: Tensor, seen: Tensor, actions: Tensor
) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
    """`critique` with its pullback."""
    values, pull = pullback(critic, weights, torch.cat([seen, actions], dim=2))
    return values.view(-1, *actions.shape[:2], values.shape[2]), pull


def unstacked(kind: type[Rows], arrays: tuple[Array, ...], device: str) -> list[Rows]:
    """From the fields of a Batch or of Teammates, each with a leading axis of updates."""
    return list(map(kind, *(torch.from_numpy(array).to(device).unbind() for array in arrays)))
