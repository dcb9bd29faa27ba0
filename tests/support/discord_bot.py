"""The real Discord bot in the test's own process, and the fixtures `world` and `bot`.

async def test_it(world, bot):
    bot.backend.script = lambda request: "Hi."
    assert (await world.ask(world.ben, world.general, "Hello")).content == "Hi."
    assert "0.5" in (await world.slash(world.ana, world.general, "settemp", value="0.5")).text
"""

import asyncio
import contextlib
import logging

import pytest

from samplecord.bot.discord import outbox, pacing, proxies, retries
from samplecord.bot.discord.account import look_up_account
from samplecord.bot.discord.connection import DiscordBot

from .discord_server import World, point_client_at, until
from .scripted import ScriptedBackend, running_app

# The bot's edits and the server's rate limits both go this many times as fast as in Discord.
PACE = 50

point_client_at(None)


class RunningBot:
    def __init__(self, world, data_dir):
        self._world, self.data_dir = world, data_dir
        self._stack = contextlib.AsyncExitStack()
        self.backend = ScriptedBackend()
        world.settle = self.settle

    @property
    def prompt(self):
        """The texts that the scripted backend was last given."""
        return [message.text for message in self.backend.requests[-1].messages]

    @property
    def stored_bytes(self):
        return b"".join(file.read_bytes() for file in self.data_dir.iterdir())

    async def start(self, backend=None, **keys):
        """Stop first if it runs. The keys are those of `running_app`; the data folder stays."""
        await self.stop()
        self.backend, token = backend or self.backend, self._world.state.token
        keys = {"front_end": "discord", "shutdown_seconds": 0, "requests_per_minute": 0} | keys
        self.app = await self._stack.enter_async_context(
            running_app(self.data_dir, self.backend, **keys)
        )
        self.discord = DiscordBot(
            self.app.chat, self.app.commands, token, await look_up_account(token)
        )
        shutdown = asyncio.Event()
        self.running = asyncio.create_task(self.discord.run(shutdown))
        self._stack.push_async_callback(self._end, shutdown)
        await until(lambda: self.running.done() or self._has_every_event())
        if self.running.done():
            await self.stop()

    async def stop(self):
        """As SIGTERM does. Raises the error, if one ended the bot."""
        await self._stack.aclose()

    async def first_message(self, channel):
        """Wait until it has begun a reply here, and has stored the message's id."""
        (message,) = await until(lambda: channel.from_bot)
        while not await self.app.storage.turns.by_message(f"channel:{channel.id}", message.id):
            await asyncio.sleep(0.002)
        return message

    async def crash(self):
        """End with no last words to Discord or the database, as a killed process does."""
        self.running.cancel()
        await asyncio.wait([self.running])
        await self.app.chat.replies._tasks.cancel()
        await self.stop()

    async def settle(self):
        """Wait until it has received every event and finished with it."""
        while True:
            await until(lambda: self.running.done() or self._is_idle())
            # An event takes two turns of the loop to become one of the bot's tasks.
            for _ in range(3):
                await asyncio.sleep(0)
            if self.running.done():
                return self.running.result()
            if self._is_idle():
                return

    async def _end(self, shutdown):
        shutdown.set()
        with contextlib.suppress(asyncio.CancelledError):
            await self.running
        await until(lambda: not self._world.gateway.is_connected)

    def _is_idle(self):
        return self._has_every_event() and not self.discord._tasks

    def _has_every_event(self):
        gateway, client = self._world.gateway, self.discord.client
        if not (client and gateway.is_connected):
            return False
        try:
            sockets = {shard: client._get_websocket(shard_id=shard) for shard in gateway.sessions}
        except KeyError:
            return False
        return all(
            (socket := sockets[shard])
            and (socket.session_id, socket.sequence) == (session.id, session.sequence)
            for shard, session in gateway.sessions.items()
        )


class ErrorRecords(logging.Handler):
    def __init__(self):
        super().__init__(logging.ERROR)
        self.lines = []

    def emit(self, record):
        self.lines.append(self.format(record))


@pytest.fixture
async def world(monkeypatch):
    """Fails the test on a request that breaks Discord's rules, and on any ERROR in the log.

    A test that expects such a record clears `world.errors`.
    """
    monkeypatch.setattr(outbox, "EDIT_SECONDS", outbox.EDIT_SECONDS / PACE)
    monkeypatch.setattr(pacing, "WINDOW_SECONDS", pacing.WINDOW_SECONDS / PACE)
    monkeypatch.setattr(retries, "PAUSES", [pause / PACE for pause in retries.PAUSES])
    monkeypatch.setattr(proxies, "COPY_SECONDS", proxies.COPY_SECONDS / PACE)
    records = ErrorRecords()
    logging.root.addHandler(records)
    try:
        async with World(PACE) as world:
            # A loaded machine must not fail a test that is not about this limit.
            world.state.response_seconds = 60
            world.errors = records.lines
            yield world
    finally:
        logging.root.removeHandler(records)
    assert not world.state.mistakes
    assert not world.errors, "\n".join(world.errors)


@pytest.fixture
async def stopped_bot(world, tmp_path):
    """For a test that calls `start` itself, with its own backend or config."""
    bot = RunningBot(world, tmp_path / "data")
    yield bot
    await bot.stop()


@pytest.fixture
async def bot(stopped_bot):
    await stopped_bot.start()
    return stopped_bot
