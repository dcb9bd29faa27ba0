"""Launches child processes. It imports no torch, so a worker can be launched before the bot has."""

import asyncio
import contextlib
import os
import signal
import sys
from collections.abc import Collection

WORKER = "worker.child"
_LONGEST_LINE = 2**28

# The worker that was launched before anything needed it, until something does.
_early: list[asyncio.subprocess.Process] = []


async def launch(module: str, *arguments: str) -> asyncio.subprocess.Process:
    """A process that runs a module of this package: the early worker, if that will do."""
    if module == WORKER and _early:
        return _early.pop()
    return await _start(module, *arguments)


async def launch_early(secret_variables: Collection[str]) -> None:
    """Launch a worker now. It imports its libraries, and then waits to be given a model."""
    # Workers need HF_TOKEN for their downloads.
    _early.append(await _start(WORKER, hidden={*secret_variables} - {"HF_TOKEN"}))


async def end_early() -> None:
    """End the early worker, if nothing has needed it."""
    while _early:
        await kill(_early.pop())


async def kill(process: asyncio.subprocess.Process) -> None:
    """End the process if it still runs, and wait for it."""
    if process.returncode is None:
        # Not Process.kill(), which may reap the child itself, behind asyncio's back.
        with contextlib.suppress(OSError):
            os.kill(process.pid, getattr(signal, "SIGKILL", signal.SIGTERM))
    await process.wait()


async def _start(
    module: str, *arguments: str, hidden: Collection[str] = ()
) -> asyncio.subprocess.Process:
    hidden = {"DISCORD_TOKEN", *hidden}
    environment = {name: value for name, value in os.environ.items() if name not in hidden}
    # -P: a file in the current folder must not shadow a library.
    command = [sys.executable, "-P", "-m", f"samplecord.model.{module}", *arguments]
    return await asyncio.create_subprocess_exec(
        *command,
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        env={"HF_HUB_DISABLE_TELEMETRY": "1", "DISABLE_SAFETENSORS_CONVERSION": "1"} | environment,
        limit=_LONGEST_LINE,
        # Ctrl-C in the terminal is for the bot alone.
        start_new_session=True,
    )
