"""Runs the Discord bot until it is told to stop."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator

import discord

from ..chat.service import ChatService
from ..commands.table import COMMANDS
from ..tasks import Tasks
from .account import BAD_TOKEN, Account, DiscordError, log_in, make_client
from .delivery import DELIVERY_ERRORS, retrying
from .events import Events
from .front_end import DiscordFrontEnd
from .recovery import mark_interrupted, restore_rewritten
from .slash import registration

log = logging.getLogger(__name__)

_BAD_TOKEN, _MUST_SHARD = 4004, 4011
_LONGEST_PAUSE = 60
_LAST_EDITS_SECONDS = 4


class DiscordBot:
    def __init__(self, service: ChatService, token: str, account: Account) -> None:
        self._service = service
        self._token = token
        self._account = account
        self._tasks = Tasks()
        self._http_sessions = contextlib.AsyncExitStack()
        self._content_intent = account.has_content_intent
        self._sharded = False
        self._has_started = False
        self.client: discord.Client | None = None

    async def run(self, shutdown: asyncio.Event) -> None:
        connection = asyncio.create_task(self._stay_connected())
        told = asyncio.create_task(shutdown.wait())
        try:
            await asyncio.wait([connection, told], return_when=asyncio.FIRST_COMPLETED)
            if connection.done():
                connection.result()
            # Still connected, so that the replies can be finished and newcomers are told.
            await self._service.close(self._service.config.shutdown_seconds)
            await self._tasks.wait(_LAST_EDITS_SECONDS)
        finally:
            await self._tasks.cancel()
            connection.cancel()
            told.cancel()
            await asyncio.gather(connection, told, return_exceptions=True)
            await self._http_sessions.aclose()

    async def _stay_connected(self) -> None:
        """discord.py reconnects by itself. It returns here only when it needs a new client."""
        while True:
            self.client = make_client(self._content_intent, self._sharded)
            try:
                async with self._open(self.client) as client:
                    await self._set_up(client)
                    await _connect(client)
                    raise DiscordError("Discord closed the connection. Start the bot again.")
            except discord.PrivilegedIntentsRequired:
                if not self._content_intent:
                    raise DiscordError("Discord refused the bot's intents. Upgrade it.") from None
                log.warning("Discord refused the Message Content Intent. Going on without it.")
                self._content_intent = False
            except discord.ConnectionClosed as closed:
                if closed.code != _MUST_SHARD or self._sharded:
                    final = f"Discord closed the connection for good, with code {closed.code}."
                    raise DiscordError(BAD_TOKEN if closed.code == _BAD_TOKEN else final) from None
                log.info("Discord asks for sharding. Connecting again with shards.")
                self._sharded = True

    @contextlib.asynccontextmanager
    async def _open(self, client: discord.Client) -> AsyncIterator[discord.Client]:
        # Replies in flight go on posting through a client that a sharded one has replaced.
        self._http_sessions.push_async_callback(client.http.close)
        client.http.close = _do_nothing
        try:
            async with client:
                yield client
        finally:
            # Closed just after connecting, discord.py still announces "ready", and fails at it.
            client._connection.dispatch = lambda *event: None

    async def _set_up(self, client: discord.Client) -> None:
        await log_in(client, self._token)
        front = DiscordFrontEnd(client, self._service, self._account.owners)
        Events(front, self._tasks).attach()
        if self._has_started:
            return
        self._has_started = True
        for conversation, turn in await self._service.storage.turns.interrupt_pending(front.root):
            self._tasks.spawn(mark_interrupted(front, conversation, turn))
        for conversation, turn in await self._service.storage.turns.rewrites(front.root):
            self._tasks.spawn(restore_rewritten(front, conversation, turn))
        await self._register_commands(client)
        print(f"Invite {self._account.name} to a server: {self._account.invite_link}", flush=True)

    async def _register_commands(self, client: discord.Client) -> None:
        payload, application = registration(COMMANDS.values()), self._account.application_id
        try:
            await retrying(lambda: client.http.bulk_upsert_global_commands(application, payload))
        except DELIVERY_ERRORS as error:
            log.warning("The slash commands were not updated; earlier ones stay: %s", error)


async def _do_nothing() -> None:
    pass


async def _connect(client: discord.Client) -> None:
    pause = 1
    while True:
        try:
            return await client.connect()
        except AttributeError:
            # How discord.py fails when its very first connection does: it has no socket to resume.
            if client.ws is not None:
                raise
        log.warning("Discord's gateway cannot be reached. Next try in %d s.", pause)
        await asyncio.sleep(pause)
        pause = min(2 * pause, _LONGEST_PAUSE)
