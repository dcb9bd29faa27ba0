"""The real program, but with the scripted worker, and with its requests at the run's pace."""

import asyncio
import functools
import sys

from samplecord.bot.cli import program
from samplecord.bot.cli.head_start import head_start
from samplecord.bot.discord import outbox, pacing
from samplecord.model.worker.process import WorkerProcess
from support.discord_server import launch


async def spawn_scripted_worker() -> WorkerProcess:
    pipes = {"stdin": asyncio.subprocess.PIPE, "stdout": asyncio.subprocess.PIPE}
    command = (sys.executable, "-m", f"{__package__}.worker")
    return WorkerProcess(await asyncio.create_subprocess_exec(*command, **pipes))


if __name__ == "__main__":
    pace = float(sys.argv.pop())
    outbox.EDIT_SECONDS /= pace
    pacing.WINDOW_SECONDS /= pace
    WorkerProcess.spawn = spawn_scripted_worker
    program.head_start = functools.partial(head_start, needs_model=False)
    launch.main()
