"""Where a process stands in a user's environment, in memory that outlasts a crash or a hang."""

import mmap
import struct

SIZE = 1024

_STEP = struct.Struct("q")  # 0 outside the environment, else the step's number plus 1


class CrashContext:
    def __init__(self, memory: bytearray | mmap.mmap) -> None:
        self.memory = memory

    def label(self, text: str) -> None:
        room = SIZE - _STEP.size
        self.memory[_STEP.size : SIZE] = text.encode()[:room].ljust(room)

    def mark(self, step: int) -> None:
        _STEP.pack_into(self.memory, 0, step + 1)

    def clear(self) -> None:
        self.mark(-1)

    def read(self) -> str | None:
        [step] = _STEP.unpack_from(self.memory)
        label = self.memory[_STEP.size : SIZE].decode(errors="replace").rstrip()
        return f"{label}, step {step - 1}" if step else None


# A worker points this at memory that it shares with the main process.
CRASH_CONTEXT = CrashContext(bytearray(SIZE))
