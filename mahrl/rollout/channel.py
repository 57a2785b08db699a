"""One-way messages between two processes: shared memory holds them, and a pipe says where."""

import ctypes
import mmap
import os
import pickle
import struct
import sys
import tempfile
from typing import Any

ALIGNMENT, CLOSE_ON_EXEC = 64, 1
BULK_BYTES = 16_384  # smaller arrays are cheaper to pickle with the rest
_ENVELOPE = struct.Struct("3q")  # where a message's pickle starts and ends; its number of arrays


def nameless_file() -> int:
    """Shareable memory that has no name, so the system frees it when its last holder dies."""
    if sys.platform != "linux":
        with tempfile.TemporaryFile() as file:
            return os.dup(file.fileno())
    # Some builds of Python, such as conda-forge's, lack os.memfd_create.
    descriptor: int = ctypes.CDLL(None, use_errno=True).memfd_create(b"mahrl", CLOSE_ON_EXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor


class Channel:
    """One end of a channel. It takes over both file descriptors.

    The pipe carries only short envelopes, so a sender never waits for a receiver that has hung,
    and a sender killed halfway leaves no half message.
    """

    def __init__(self, pipe: int, memory: int) -> None:
        self.pipe, self._memory = pipe, memory
        self._view = memoryview(b"")
        self._used = 0

    def rewind(self) -> None:
        """Use the memory again. The receiver must be done with every message sent so far."""
        self._used = 0

    def send(self, message: object) -> None:
        spans: list[int] = []

        def set_aside(buffer: pickle.PickleBuffer) -> bool:
            if (array := buffer.raw()).nbytes < BULK_BYTES:
                return True
            spans.extend(self._put(array))
            return False

        text = pickle.dumps(message, protocol=5, buffer_callback=set_aside)
        start, end = self._put(struct.pack(f"{len(spans)}q", *spans) + text)
        os.write(self.pipe, _ENVELOPE.pack(start, end, len(spans) // 2))

    def _put(self, data: bytes | memoryview) -> tuple[int, int]:
        start = -(-self._used // ALIGNMENT) * ALIGNMENT
        self._used = start + len(data)
        if self._used > len(self._view):
            os.ftruncate(self._memory, 2 * self._used)
            self._map()
        self._view[start : self._used] = data
        return start, self._used

    def receive(self) -> Any:
        """The next message; EOFError if the sender is gone.

        Its large arrays lie in the shared memory, and hold only until the sender rewinds.
        """
        if not (envelope := os.read(self.pipe, _ENVELOPE.size)):
            raise EOFError
        start, end, count = _ENVELOPE.unpack(envelope)
        if end > len(self._view):
            self._map()
        spans = struct.iter_unpack("2q", self._view[start : start + 16 * count])
        arrays = [self._view[first:last] for first, last in spans]
        return pickle.loads(self._view[start + 16 * count : end], buffers=arrays)

    def _map(self) -> None:
        self._view = memoryview(mmap.mmap(self._memory, 0))

    def close(self) -> None:
        self._view = memoryview(b"")
        os.close(self.pipe)
        os.close(self._memory)
