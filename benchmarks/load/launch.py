"""The real program, but with the scripted worker, and with its requests at the run's pace."""

import asyncio
import sys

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
    launch.main()
