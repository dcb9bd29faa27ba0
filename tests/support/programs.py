"""Real programs that the integration tests start, and end again."""

import asyncio
import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from samplecord.model.events import Failed, Text
from support.replies import Outcome, eventually

SAMPLECORD = str(Path(sys.executable).with_name("samplecord"))
# Only a hung test takes this long.
PATIENCE = 280


def on_path(name):
    return shutil.which(name) or pytest.fail(f"{name} is not on PATH. See docs/deployment.md.")


class Program:
    """A command in a process group of its own, with its output in a file."""

    def __init__(self, command, log, variables=None):
        self._command, self.log = list(map(str, command)), log
        self._variables = variables or {}

    async def start(self, is_ready):
        with self.log.open("w") as output:
            self.process = subprocess.Popen(
                self._command,
                cwd=self.log.parent,
                env=os.environ | self._variables,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        await eventually(lambda: self.has_ended() or is_ready(self.log.read_text()), PATIENCE)
        assert not self.has_ended(), self.log.read_text()

    def has_ended(self):
        return self.process.poll() is not None

    async def terminate(self):
        self.process.terminate()
        await eventually(self.has_ended, PATIENCE)
        return self.process.returncode

    def kill(self):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()


async def chat(folder, *lines, prefix=(), variables=None):
    """Type the lines into `samplecord chat`. Returns its JSON lines and its log."""
    done = await asyncio.to_thread(
        subprocess.run,
        [*prefix, SAMPLECORD, "chat", "--json"],
        input="".join(f"{line}\n" for line in lines),
        cwd=folder,
        env=os.environ | (variables or {}),
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()], done.stderr


class Streaming:
    """A reply that is read bit by bit."""

    def __init__(self, backend, request):
        self._stop = asyncio.Event()
        self._events = backend.generate(request, self._stop)
        self.outcome = Outcome([])

    async def begun(self):
        async for event in self._events:
            assert not isinstance(event, Failed), event
            self.outcome.events.append(event)
            if isinstance(event, Text):
                return self
        pytest.fail("The reply ended without text.")

    async def rest(self):
        self.outcome.events += [event async for event in self._events]
        return self.outcome

    def stop(self):
        self._stop.set()

    async def stopped(self):
        self.stop()
        return await self.rest()
