"""The handle on a child process. It runs in the parent: the main process, or a Ray replica."""

import asyncio
import contextlib
import logging
import os
import re
import tempfile
from collections.abc import AsyncIterator, Callable
from pathlib import Path

from ...strategies.errors import clip
from ..events import Failed
from . import protocol
from .heartbeat import Heartbeat
from .launch import WORKER, kill, launch

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.25
# A process that has closed its pipe gets this long to exit, and so to show its own exit code.
_EXIT_SECONDS = 5


class GarbledOutputError(Exception):
    """The process wrote a line that belongs to no job, so a response may have been lost."""


class WorkerProcess:
    """One child process, with its pipes and its heartbeat."""

    def __init__(self, process: asyncio.subprocess.Process) -> None:
        self._process = process
        self._has_answered = False
        descriptor, name = tempfile.mkstemp(prefix="samplecord-")
        os.close(descriptor)
        self.heartbeat_path = Path(name)
        self._heartbeat = Heartbeat(self.heartbeat_path)

    @classmethod
    async def spawn(cls, module: str = WORKER, *arguments: str) -> "WorkerProcess":
        return cls(await launch(module, *arguments))

    @property
    def pid(self) -> int:
        return self._process.pid

    def send(self, job: int, request: protocol.WorkerRequest) -> None:
        """Never blocks. The queue in front of the backend bounds what can be buffered here."""
        pipe = self._process.stdin
        if pipe and not pipe.is_closing():
            pipe.write(protocol.encode(job, request))

    async def responses(self) -> AsyncIterator[tuple[int, protocol.WorkerResponse]]:
        """Ends when the process does."""
        pipe = self._process.stdout
        while pipe and (line := await pipe.readline()).endswith(b"\n"):
            if tag := re.match(rb'\[(\d{1,18}), "', line):
                self._has_answered = True
                yield int(tag[1]), _decode(line)
            # Until the worker has moved its pipes aside, a library may print to them.
            elif self._has_answered:
                raise GarbledOutputError(repr(line[:200]))

    def unlink_heartbeat(self) -> None:
        """Once both sides have mapped the file, removing it leaves nothing behind a kill."""
        with contextlib.suppress(OSError):
            self.heartbeat_path.unlink()

    async def wait_for_hang(
        self, step_seconds: float, stall_seconds: float, busy: Callable[[], bool]
    ) -> str:
        """Return the step that ran too long, or "" if the worker stalled outside any step."""
        last, waited = None, 0.0
        while True:
            # Counts polls and not the clock, so that a suspended machine is no hang.
            await asyncio.sleep(_POLL_SECONDS)
            count, step = self._heartbeat.read()
            waited = waited + _POLL_SECONDS if count == last and (busy() or step) else 0
            if waited >= (step_seconds if step else stall_seconds):
                return step
            last = count

    async def end(self) -> int | None:
        """Return the exit code. A process that still runs is killed, and the result is None."""
        if self._process.stdout and self._process.stdout.at_eof():
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._process.wait(), _EXIT_SECONDS)
        code = self._process.returncode
        await kill(self._process)
        self._heartbeat.close()
        self.unlink_heartbeat()
        return code


def _decode(line: bytes) -> protocol.WorkerResponse:
    """The line's response. One that cannot be read fails its own job, and no other."""
    try:
        return protocol.decode(line)[1]
    except Exception as error:
        # Only the start is logged, since the rest may be someone's reply.
        start = clip(line.decode(errors="replace"))
        log.error("A line from the worker does not decode (%s): %s", type(error).__name__, start)
        return Failed("The model's worker sent an answer that could not be read. Try again.")
