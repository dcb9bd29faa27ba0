"""The bot's process, which the run stops and starts again, and what it may miss meanwhile."""

import contextlib
import re
import signal
import time
from pathlib import Path

from support.discord_process import bot_process
from support.discord_server import World

from .worker import PID_FILE

_ROOT = Path(__file__).parents[2]
# A logged error, or the line that ends a traceback.
_ERROR = re.compile(r"^(?:Traceback.*\n(?: .*\n)*|(?=.*ERROR))(.*)", re.MULTILINE)


class RestartedBot:
    """The bot, through all the processes that it runs as."""

    def __init__(self, world: World, folder: Path, pace: float, storing_seconds: float) -> None:
        self._world = world
        self._folder = folder
        self._pace = pace
        self._storing_seconds = storing_seconds
        self._stack = contextlib.AsyncExitStack()
        # The last time by which all that was sent has surely been taken in.
        self._safe_until = 0.0
        self._connected_since = 0.0
        self._is_stopping = False
        self.is_off = True
        # The times between which a message may have missed the bot.
        self.gaps: list[tuple[float, float]] = []
        # Errors in its log, and bad exit codes.
        self.errors: list[str] = []

    @property
    def pid(self) -> int:
        return self._bot.process.pid

    async def start(self) -> None:
        options = {"path": [_ROOT], "launcher": f"{__package__}.launch"}
        self._bot = await self._stack.enter_async_context(
            bot_process(self._world, self._folder, str(self._pace), **options)
        )
        # The socket of the process before may not have been seen to close yet.
        self._world.gateway.forget_sessions()
        await self._bot.until(lambda: self._world.gateway.is_connected)
        self._safe_until = self._connected_since = time.time()
        self._is_stopping = False
        self.is_off = False

    def watch(self) -> None:
        """Note how long the bot has been connected. Call it often."""
        now = time.time()
        if self._is_stopping or not self._world.gateway.is_connected:
            self._connected_since = now
        elif now - self._connected_since > self._storing_seconds:
            self._safe_until = now - self._storing_seconds

    async def restart(self, how: signal.Signals) -> None:
        self._world.faults.injected[how.name] += 1
        gap_start = self._safe_until
        await self.stop(how)
        await self.start()
        self.gaps.append((gap_start, time.time()))

    async def stop(self, how: signal.Signals) -> None:
        self._is_stopping = True
        self._bot.process.send_signal(how)
        code = await self._bot.process.wait()
        self.is_off = True
        if code and how != signal.SIGKILL:
            self.errors.append(f"exit code {code}")
        self.errors += _ERROR.findall(self._bot.output)
        # Its worker has gone with it, and that process id must not be used again.
        (self._folder / PID_FILE).unlink(missing_ok=True)
        await self.close()

    async def close(self) -> None:
        """Kill the process, if it still runs."""
        await self._stack.aclose()
