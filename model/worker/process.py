"""The handle on a child process. It runs in the parent: the main process, or a Ray replica."""

import asyncio
import contextlib
import os
import re
import signal
import sys
import tempfile
from collections.abc import AsyncIterator, Callable
from pathlib import Path

from . import protocol
from .heartbeat import Heartbeat

_POLL_SECONDS = 0.25
# No forward pass takes this long.
_STALL_SECONDS = 600
_LONGEST_LINE = 2**28


class WorkerProcess:
    """One child process, with its pipes and its heartbeat."""

    def __init__(self, process: asyncio.subprocess.Process) -> None:
        self._process = process
        descriptor, name = tempfile.mkstemp(prefix="samplecord-")
        os.close(descriptor)
        self.heartbeat_path = Path(name)
        self._heartbeat = Heartbeat(self.heartbeat_path)

    @classmethod
    async def spawn(cls, module: str = "worker.child", *arguments: str) -> "WorkerProcess":
        environment = {key: value for key, value in os.environ.items() if key != "DISCORD_TOKEN"}
        # -P: a file in the current folder must not shadow a library.
        command = [sys.executable, "-P", "-m", f"samplecord.model.{module}", *arguments]
        process = await asyncio.create_subprocess_exec(
            *command,
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            env={"HF_HUB_DISABLE_TELEMETRY": "1", "DISABLE_SAFETENSORS_CONVERSION": "1"}
            | environment,
            limit=_LONGEST_LINE,
            # Ctrl-C in the terminal is for the bot alone.
            start_new_session=True,
        )
        return cls(process)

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
            # Anything else is what a library printed before the worker moved its pipes aside.
            if re.match(rb'\[\d+, "', line):
                yield protocol.decode(line)

    def unlink_heartbeat(self) -> None:
        """Once both sides have mapped the file, removing it leaves nothing behind a kill."""
        with contextlib.suppress(OSError):
            self.heartbeat_path.unlink()

    async def wait_for_hang(self, step_seconds: float, busy: Callable[[], bool]) -> str:
        """Return the step that ran too long, or "" if the worker stalled outside any step."""
        last, waited = None, 0.0
        while True:
            # Counts polls and not the clock, so that a suspended machine is no hang.
            await asyncio.sleep(_POLL_SECONDS)
            count, step = self._heartbeat.read()
            waited = waited + _POLL_SECONDS if count == last and (busy() or step) else 0
            if waited >= (step_seconds if step else _STALL_SECONDS):
                return step
            last = count

    async def end(self) -> int:
        """Kill the process if it still runs, and return its exit code."""
        # Not Process.kill(), which may reap the child itself and so lose its exit code.
        if self._process.returncode is None:
            with contextlib.suppress(OSError):
                os.kill(self.pid, getattr(signal, "SIGKILL", signal.SIGTERM))
        code = await self._process.wait()
        self._heartbeat.close()
        self.unlink_heartbeat()
        return code
