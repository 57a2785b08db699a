"""Records chosen episodes' rows of several arrays, step after step, in one compiled call."""

import numpy as np

from mahrl.arrays import Array, Flags, Ints
from mahrl.compiled import kernel


class Tape:
    """`sources` are contiguous arrays [episodes, ...] that their owners rewrite in place."""

    def __init__(self, sources: dict[str, Array], recorded: Flags) -> None:
        self._recorded, self._per_step = recorded, int(recorded.sum())
        sources = {"episode": np.arange(len(recorded))} | sources
        self._layout = np.dtype([(name, a.dtype, a.shape[1:]) for name, a in sources.items()])
        self._bytes = tuple(a.reshape(len(a), -1).view(np.uint8) for a in sources.values())
        self._frames = np.empty((16 * self._per_step, self._layout.itemsize), np.uint8)
        self._count = 0

    def record(self, live: Ints) -> None:
        if self._count + self._per_step > len(self._frames):
            full, self._frames = (
                self._frames,
                np.empty((2 * len(self._frames), self._layout.itemsize), np.uint8),
            )
            self._frames[: self._count] = full[: self._count]
        self._count = _append(self._bytes, live, self._recorded, self._frames, self._count)

    def columns(self) -> dict[str, Array]:
        """Each source's rows [frames, ...] in order of time, and the "episode" of each frame."""
        frames = self._frames[: self._count].view(self._layout)[:, 0]
        return {name: frames[name].copy() for name in self._layout.names or ()}


@kernel
def _append(
    sources: tuple[Array, ...], live: Ints, recorded: Flags, frames: Array, count: int
) -> int:
    episodes = live[recorded[live]]
    start = 0
    for source in sources:
        for row, episode in enumerate(episodes):
            frame, values = frames[count + row, start:], source[episode]
            for i in range(len(values)):
                frame[i] = values[i]
        start += source.shape[1]
    return count + len(episodes)
