"""`samplecord run` in a process of its own, connected to the loopback server."""

import asyncio
import contextlib
import os
import sys
from pathlib import Path

from .discord_server import until

_TESTS = Path(__file__).parents[1]


class BotProcess:
    def __init__(self, process, log):
        self.process, self._log = process, log

    @property
    def output(self):
        """Standard output and standard error together."""
        return self._log.read_text(encoding="utf-8")

    async def until(self, condition, seconds=240):
        """Like `until`, but fails with the output as soon as the process has ended."""
        await until(lambda: condition() or self.process.returncode is not None, seconds)
        assert self.process.returncode is None, self.output
        return condition()


@contextlib.asynccontextmanager
async def bot_process(
    world, folder, *arguments, token=None, path=(), launcher="support.discord_server.launch"
):
    """It runs in `folder`, with `path` added to its import path. It is killed at the end."""
    environment = {key: value for key, value in os.environ.items() if "SAMPLECORD" not in key}
    environment["DISCORD_TOKEN"] = token or world.state.token
    environment["PYTHONPATH"] = os.pathsep.join(map(str, [_TESTS, *path]))
    log = folder / "output.log"
    with log.open("wb") as file:
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", launcher, str(world.server.port)),
            *("run", "--data-dir", folder / "data", *arguments),
            cwd=folder,
            env=environment,
            stdin=asyncio.subprocess.DEVNULL,
            stdout=file,
            stderr=file,
        )
    try:
        yield BotProcess(process, log)
    finally:
        with contextlib.suppress(ProcessLookupError):
            process.kill()
        await process.wait()
