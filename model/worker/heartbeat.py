"""The heartbeat: shared memory that a child process writes and its parent reads.

A thread inside the worker could not report a step that hangs in C code and holds the GIL.
"""

import contextlib
import mmap
import struct
import threading
import time
from collections.abc import Iterator
from pathlib import Path

# Put before the name of a plugin's step that has taken a built-in step's name.
PLUGIN_MARK = "plugin:"
_LAYOUT = struct.Struct("Q64s")
_WATCH_SECONDS = 1
# The CPU time that counts as progress. Even a slow download uses this much within minutes.
_PROGRESS_SECONDS = 0.1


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

    @contextlib.contextmanager
    def marking_work(self) -> Iterator[None]:
        """Mark progress for as long as the block uses the CPU, as downloading and loading do."""
        done = threading.Event()
        watcher = threading.Thread(target=self._watch_cpu, args=(done,), daemon=True)
        watcher.start()
        try:
            yield
        finally:
            done.set()
            watcher.join()
            self.mark(None)

    def _watch_cpu(self, done: threading.Event) -> None:
        marked_at = time.process_time()
        while not done.wait(_WATCH_SECONDS):
            used = time.process_time() - time.thread_time()
            if used - marked_at >= _PROGRESS_SECONDS:
                marked_at = used
                self.mark(None)

    def read(self) -> tuple[int, str]:
        """A number that grows while the worker makes progress, and the step that is running."""
        count, step = _LAYOUT.unpack_from(self._memory)
        return count, step.rstrip(b"\0").decode(errors="replace")

    def close(self) -> None:
        self._memory.close()
