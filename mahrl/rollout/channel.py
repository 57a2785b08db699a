"""One-way messages between two processes: a pipe for the envelope, shared memory for the bulk."""

import mmap
import os
import pickle
import sys
import tempfile
from multiprocessing.connection import Connection
from typing import Any


def nameless_file() -> int:
    """Shareable memory that has no name, so the system frees it when its last holder dies."""
    if sys.platform == "linux":
        return os.memfd_create("mahrl")
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


class Channel:
    """One end of a channel. It takes over both file descriptors.

    The pipe carries only where a message lies in the memory, so a sender never waits for a
    receiver that has hung, and a sender killed halfway leaves no half message.
    """

    def __init__(self, pipe: int, memory: int) -> None:
        self.pipe = Connection(pipe)
        self._memory = memory
        self._view = memoryview(b"")
        self._used = 0

    def rewind(self) -> None:
        """Use the memory again. The receiver must have read every message sent so far."""
        self._used = 0

    def send(self, message: object) -> None:
        arrays: list[pickle.PickleBuffer] = []
        head = pickle.dumps(message, protocol=5, buffer_callback=arrays.append)
        parts = [array.raw() for array in arrays]
        parts.append(memoryview(pickle.dumps((head, [len(part) for part in parts]))))
        start, end = self._used, self._used + sum(map(len, parts))
        if end > len(self._view):
            os.ftruncate(self._memory, 2 * end)
            self._map()
        for part in parts:
            self._view[self._used : self._used + len(part)] = part
            self._used += len(part)
        self.pipe.send((start, end - len(parts[-1]), end))

    def receive(self) -> Any:
        """The next message, whose arrays own their memory. EOFError if the sender is gone."""
        start, head_start, end = self.pipe.recv()
        if end > len(self._view):
            self._map()
        head, sizes = pickle.loads(self._view[head_start:end])
        arrays = []
        for size in sizes:
            arrays.append(bytearray(self._view[start : start + size]))
            start += size
        return pickle.loads(head, buffers=arrays)

    def _map(self) -> None:
        self._view = memoryview(mmap.mmap(self._memory, 0))

    def close(self) -> None:
        self.pipe.close()
        self._view.release()
        os.close(self._memory)
