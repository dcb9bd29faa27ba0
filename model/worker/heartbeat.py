"""The heartbeat: shared memory that a child process writes and its parent reads.

A thread inside the worker could not report a step that hangs in C code and holds the GIL.
"""

import mmap
import struct
from pathlib import Path

_LAYOUT = struct.Struct("Q64s")


class Heartbeat:
    """A counter of progress and the name of the running step, in a mapped file."""

    def __init__(self, path: Path) -> None:
        with path.open("r+b") as file:
            file.truncate(_LAYOUT.size)
            self._memory = mmap.mmap(file.fileno(), _LAYOUT.size)
        self._count = 0

    def mark(self, step: str | None) -> None:
        self._count += 1
        _LAYOUT.pack_into(self._memory, 0, self._count, (step or "").encode())

    def read(self) -> tuple[int, str]:
        """A number that grows while the worker makes progress, and the step that is running."""
        count, step = _LAYOUT.unpack_from(self._memory)
        return count, step.rstrip(b"\0").decode()

    def close(self) -> None:
        self._memory.close()
