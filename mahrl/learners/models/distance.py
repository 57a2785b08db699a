"""A reward for nearness to demonstrations, by a learned distance (Berseth et al. 2019)."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from mahrl.core.arrays import Array, Floats
from mahrl.jobs import Table
from mahrl.learners.common.agents import AgentLearners
from mahrl.learners.common.reward_settings import DistanceReward
from mahrl.learners.models.base import ModelLearner
from mahrl.networks.autograd import forward, unrolled
from mahrl.optimizer import Archive
from mahrl.replay.planes import unpack
from mahrl.replay.streams import StreamReplay

VALUES_AT_ONCE = 2**21
WINDOW = 16  # steps in a row that an encoder with memory learns from
_SEEN = ("next_observations", "next_times", "acted")


def contrastive(one: Tensor, other: Tensor, alike: bool) -> Tensor:
    """[..., 1] For embeddings [..., *] a distance d apart: d if `alike`, else max(1 - d, 0)."""
    distance: Tensor = torch.linalg.vector_norm(one - other, dim=-1, keepdim=True)
    return distance if alike else (1 - distance).relu()


class Distance(ModelLearner):
    """An encoder for each of a learner's groups. Tables hold columns [groups, steps, streams, ...].

    A step's distance is to the nearest demonstration at the same step, or at its last.
    """

    SAVED = ModelLearner.SAVED | {"shown": "_shown", "recent": "_recent", "targets": "_targets"}
    SAVED |= {"memory": "_memory", "figures": "_metrics", "scales": "_scales"}

    def __init__(self, learner: AgentLearners, settings: DistanceReward) -> None:
        self._learner, self._settings = learner, settings
        self._encoder = learner.settings.distance_encoder(learner.spec)
        super().__init__([self._encoder], learner.groups, learner.context)
        self._shown, self._recent = Table(), list[Table]()
        self._targets: Floats = np.zeros(0, np.float32)  # the demonstrations' embeddings
        self._memory: Floats | None = None
        self._scales = learner.scales()  # as of the last training, like the targets
        learner.bonuses.append(self.bonuses)

    def load_sources(self, archive: Archive) -> None:
        shown = self._learner.settings.demonstrations
        assert shown
        frames = archive.demonstrations(shown.source, shown.episodes)
        starts = np.flatnonzero(frames["next_times"] == 1)
        lengths = np.diff(starts, append=len(frames["acted"]))
        rows = starts[:, None] + np.minimum(np.arange(lengths.max()), lengths[:, None] - 1)
        picked = {name: frames[name][rows.ravel()] for name in _SEEN}
        self._shown = self._groups.streams(picked, len(starts))

    def bonuses(self, streams: Table) -> Array:
        """[groups, steps, streams] They are also left in the column "distance_rewards"."""
        self._recent.append({name: streams[name] for name in _SEEN})
        if self._context.clock.generations % self._settings.every == 0:
            self._train_encoder()
        embedded, self._memory = self._embedded(streams, self._memory)
        paid = streams["distance_rewards"] = self._paid(embedded, streams["next_times"])
        self._metrics = self._metrics | self._by_group("distance_reward", paid.mean(axis=(1, 2)))
        return paid * streams["acted"]

    def _paid(self, embedded: Floats, times: Array) -> Floats:
        groups = np.arange(len(times))[:, None, None]
        steps, nearest = times.clip(1, self._targets.shape[1]) - 1, np.full(times.shape, np.inf)
        for demo in range(self._targets.shape[2]):
            squares = np.square(embedded - self._targets[groups, steps, demo]).sum(axis=3)
            np.minimum(
                nearest, squares, out=nearest, where=self._shown["acted"][groups, steps, demo]
            )
        paid: Floats = (self._settings.weight * np.exp(-2 * nearest)).astype(np.float32)
        return paid

    def _inputs(self, table: Table) -> tuple[Tensor, Tensor]:
        """[groups, steps * streams, *] The encoder's inputs, and where its memory is blank."""
        times = table["next_times"]
        arrays = (
            self._learner.inputs_under(self._scales, unpack(table["next_observations"]), times),
            times[..., None] == 1,
        )
        inputs, starts = (torch.tensor(each, device=self._context.device) for each in arrays)
        return inputs.flatten(1, 2), starts.flatten(1, 2)

    def _encode(
        self, weights: Tensor, inputs: Tensor, starts: Tensor, memory: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The embeddings, and the memory [groups, streams, *] after the last step."""
        if not self._encoder.memory_size:
            return forward(self._encoder, weights, inputs), memory
        going = torch.ones_like(starts)
        outputs, memories = unrolled(self._encoder, weights, inputs, starts, going, memory)
        return outputs, memories[:, -memory.shape[1] :]

    def _embedded(self, table: Table, carried: Floats | None = None) -> tuple[Floats, Floats]:
        """[groups, steps, streams, features], and the memory to go on with."""
        (groups, _, streams), device = table["acted"].shape, self._context.device
        blank = np.zeros((groups, streams, self._encoder.memory_size), np.float32)
        memory, pieces = torch.tensor(blank if carried is None else carried, device=device), []
        for some in self._stretches(table):
            outputs, memory = self._encode(self._weights, *self._inputs(some), memory)
            pieces.append(outputs.unflatten(1, (-1, streams)).numpy(force=True))
        return np.concatenate(pieces, axis=1), memory.numpy(force=True)

    def _stretches(self, table: Table) -> Iterator[Table]:
        groups, steps, streams = table["acted"].shape
        most = max(VALUES_AT_ONCE // (groups * streams * self._encoder.activations), 1)
        for first in range(0, steps, most):
            yield {name: table[name][:, first : first + most] for name in _SEEN}

    def _train_encoder(self) -> None:
        """From the demonstrations, and the steps since the last training."""
        recent = {name: np.concatenate([each[name] for each in self._recent], 1) for name in _SEEN}
        self._recent, self._scales = [], self._learner.scales()
        for _ in range(self._settings.updates):
            loss = self._learn([self._shown, recent]).tolist()
        self._stack.check(self._groups.names, loss, "the distance of", "method.distance_reward")
        self._metrics = self._by_group("distance_loss", loss)
        self._targets = self._embedded(self._shown)[0]
        if self._settings.recompute and self._learner.replay:
            self._recompute(self._learner.replay)

    def _learn(self, sources: list[Table]) -> Tensor:
        """[groups] One step on pairs of a window with a noisy copy of itself, and with another."""
        settings, rng, device = self._settings, self._context.rng, self._context.device
        length = WINDOW if self._encoder.memory_size else 1
        length = min(length, *(each["acted"].shape[1] for each in sources))
        count = -(-settings.batch // (len(sources) * length))
        drawn = [self._windows(each, count, length) for each in sources]
        inputs, starts, acted = (torch.cat(each, dim=2) for each in zip(*drawn, strict=True))
        noise = torch.from_numpy(rng.standard_normal(inputs.shape, np.float32)).to(device)
        both = torch.cat([inputs, inputs + settings.noise * noise], dim=2)
        memory = inputs.new_zeros(len(inputs), both.shape[2], self._encoder.memory_size)
        starts = starts.repeat(1, 1, 2, 1)
        embedded = self._encode(self._leaf, both.flatten(1, 2), starts.flatten(1, 2), memory)[0]
        clean, noisy = embedded.unflatten(1, (length, -1)).chunk(2, dim=2)
        shift = int(rng.integers(1, clean.shape[2]))
        alike = contrastive(clean, noisy, alike=True) * acted
        apart = contrastive(clean, clean.roll(shift, 2), alike=False)
        loss = (alike + apart * acted * acted.roll(shift, 2)).mean(dim=(1, 2, 3))
        self._minimise(loss, settings.rate)
        return loss.detach()

    def _windows(self, table: Table, count: int, length: int) -> list[Tensor]:
        """[groups, length, count, *] Inputs, starts and who acted, at random places."""
        (_, steps, streams), rng = table["acted"].shape, self._context.rng
        rows = rng.integers(steps - length + 1, size=count) + np.arange(length)[:, None]
        columns = rng.integers(streams, size=count)
        some = {name: column[:, rows, columns] for name, column in table.items()}
        acted = torch.tensor(some["acted"][..., None], device=self._context.device)
        return [*(each.unflatten(1, (length, count)) for each in self._inputs(some)), acted]

    def _recompute(self, replay: StreamReplay) -> None:
        memory = None
        for rows in replay.in_order(VALUES_AT_ONCE // self._encoder.activations):
            table = {name: np.moveaxis(replay.ring.columns[name][rows], 2, 0) for name in _SEEN}
            embedded, memory = self._embedded(table, memory)
            fresh, columns = (
                np.moveaxis(self._paid(embedded, table["next_times"]), 0, 2),
                replay.ring.columns,
            )
            paid = columns["bonuses" if "bonuses" in columns else "rewards"]
            paid[rows] += fresh - columns["distance_rewards"][rows]
            columns["distance_rewards"][rows] = fresh
