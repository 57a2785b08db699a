"""Records chosen episodes' rows of several arrays, step after step, in one compiled call."""

from itertools import chain

import numpy as np

from mahrl.core.arrays import Array, Flags, Ints
from mahrl.system.compiled import kernel


class TrajectoryRecorder:
    """`sources` are contiguous arrays [episodes, ...] that their owners rewrite in place."""

    def __init__(self, sources: dict[str, Array], recorded: Flags) -> None:
        self._recorded, self._per_step = recorded, int(recorded.sum())
        sources = {"episode": np.arange(len(recorded))} | sources
        self._layout = np.dtype([(name, a.dtype, a.shape[1:]) for name, a in sources.items()])
        filled = (array for array in sources.values() if array.size)
        self._bytes = tuple(array.reshape(len(array), -1).view(np.uint8) for array in filled)
        self._frames = np.empty((16 * self._per_step, self._layout.itemsize), np.uint8)
        self._count = 0
        self._snapshots: list[list[bytes]] = []

    def keep(self, live: Ints, snapshots: list[bytes]) -> None:
        """Adds to the column "snapshots". It must then be called at every step."""
        self._snapshots = self._snapshots or [[] for _ in self._recorded]
        for episode, snapshot in zip(live.tolist(), snapshots, strict=True):
            self._snapshots[episode].append(snapshot)

    def record(self, live: Ints) -> None:
        if self._count + self._per_step > len(self._frames):
            full, self._frames = (
                self._frames,
                np.empty((2 * len(self._frames), self._layout.itemsize), np.uint8),
            )
            self._frames[: self._count] = full[: self._count]
        self._count = _append(self._bytes, live, self._recorded, self._frames, self._count)

    def columns(self) -> dict[str, Array]:
        """Each source's rows [frames, ...] and their "episode", sorted by that, then by time."""
        frames: Array = self._frames[: self._count]
        order = frames.view(self._layout)["episode"][:, 0].argsort(kind="stable")
        records = frames.take(order, axis=0).view(self._layout)[:, 0]
        columns = {name: records[name].copy() for name in self._layout.names or ()}
        if self._snapshots:
            columns["snapshots"] = np.fromiter(chain(*self._snapshots), object)
        return columns


@kernel
def _append(
    sources: tuple[Array, ...], live: Ints, recorded: Flags, frames: Array, count: int
) -> int:
    episodes, chosen, u = np.empty(len(live), np.uint64), 0, np.uint64
    for episode in live:
        episodes[chosen] = episode
        chosen += recorded[episode]
    start = u(0)
    for source in sources:
        for row in range(chosen):
            frame, episode = u(count + row), episodes[row]
            for i in range(u(source.shape[1])):
                frames[frame, start + i] = source[episode, i]
        start += u(source.shape[1])
    return count + chosen
