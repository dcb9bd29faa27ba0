"""Runs the Discord bot until it is told to stop."""

import asyncio
import contextlib
import logging

import discord

from ...config.language import choose_language, speaking, tr
from ..chat.caller import Channel
from ..chat.chat import Chat
from ..commands.dispatcher import Dispatcher
from ..tasks import Tasks
from . import internals
from .account import BAD_TOKEN, Account, DiscordError, log_in, make_client
from .callers import channels_of, root_key
from .events import Events
from .front_end import DiscordFrontEnd
from .locales import DescriptionTranslator
from .outbox import Outbox
from .retries import DELIVERY_ERRORS, retrying
from .webhooks import Webhooks

log = logging.getLogger(__name__)

# Close codes of the gateway.
_BAD_TOKEN = 4004
_MUST_SHARD = 4011
_LONGEST_PAUSE = 60
_LAST_EDITS_SECONDS = 4


class DiscordBot:
    """The bot's connection to Discord, from logging in to the last edits at shutdown."""

    def __init__(self, chat: Chat, commands: Dispatcher, token: str, account: Account) -> None:
        self._chat = chat
        self._commands = commands
        self._token = token
        self._account = account
        self._tasks = Tasks()
        self._http_sessions = contextlib.AsyncExitStack()
        self._content_intent = account.has_content_intent
        self._sharded = False
        self._outbox: Outbox | None = None
        self.client: discord.Client | None = None

    @property
    def is_connected(self) -> bool:
        """Whether Discord's events reach the bot now."""
        client = self.client
        return client is not None and client.is_ready() and internals.is_gateway_open(client)

    def channels(self) -> list[Channel]:
        return channels_of(self.client) if self.client else []

    async def run(self, shutdown: asyncio.Event) -> None:
        connection = asyncio.create_task(self._stay_connected())
        stopping = asyncio.create_task(shutdown.wait())
        try:
            await asyncio.wait([connection, stopping], return_when=asyncio.FIRST_COMPLETED)
            if connection.done():
                connection.result()
            # Still connected, so that the replies can be finished and newcomers are told.
            await self._chat.replies.close(self._chat.config.current.shutdown_seconds)
            # What is not shown by then is stored, and the next start shows it.
            await self._tasks.wait(_LAST_EDITS_SECONDS)
        finally:
            await self._tasks.cancel()
            connection.cancel()
            stopping.cancel()
            await asyncio.gather(connection, stopping, return_exceptions=True)
            await self._http_sessions.aclose()

    async def _stay_connected(self) -> None:
        """Run one client after another. discord.py reconnects by itself if the client can stay."""
        while True:
            self.client = make_client(self._content_intent, self._sharded)
            try:
                async with internals.open_client(self.client, self._http_sessions):
                    await self._set_up(self.client)
                    await _connect(self.client)
                    raise DiscordError(tr("Discord closed the connection. Start the bot again."))
            except discord.PrivilegedIntentsRequired:
                if not self._content_intent:
                    raise DiscordError(
                        tr("Discord refused the bot's intents. Upgrade it.")
                    ) from None
                log.warning("Discord refused the Message Content Intent. Going on without it.")
                self._content_intent = False
            except discord.ConnectionClosed as closed:
                if closed.code != _MUST_SHARD or self._sharded:
                    final = tr(
                        "Discord closed the connection for good, with code {code}.",
                        code=closed.code,
                    )
                    raise DiscordError(
                        tr(BAD_TOKEN) if closed.code == _BAD_TOKEN else final
                    ) from None
                log.info("Discord asks for sharding. Connecting again with shards.")
                self._sharded = True

    async def _set_up(self, client: discord.Client) -> None:
        await log_in(client, self._token)
        is_first = self._outbox is None
        if self._outbox is None:
            root = root_key(client.user.id if client.user else 0)
            webhooks = Webhooks(self._chat.characters)
            self._outbox = Outbox(client, root, self._chat.deliveries, webhooks, self._tasks)
            # Nobody's locale is stored, so only the config can choose for these replies.
            with speaking(choose_language(self._chat.config.current.language)):
                await self._outbox.resume()
        self._outbox.client = client
        owners = self._account.owners
        front = DiscordFrontEnd(client, self._chat, self._commands, owners, self._outbox)
        tree = Events(front, self._tasks).attach()
        if not is_first:
            return
        await tree.set_translator(DescriptionTranslator(self._chat.config))
        try:
            await retrying(tree.sync)
        except DELIVERY_ERRORS as error:
            log.warning("The slash commands were not updated; earlier ones stay: %s", error)
        print(
            tr(
                "Invite {name} to a server: {invite_link}",
                name=self._account.name,
                invite_link=self._account.invite_link,
            ),
            flush=True,
        )


async def _connect(client: discord.Client) -> None:
    """Run the gateway connection, and try again if it cannot be opened the first time."""
    pause = 1
    while True:
        try:
            return await client.connect()
        except AttributeError:
            # How discord.py fails when its very first connection does: it has no socket to resume.
            if internals.has_connected(client):
                raise
        log.warning("Discord's gateway cannot be reached. Next try in %d s.", pause)
        await asyncio.sleep(pause)
        pause = min(2 * pause, _LONGEST_PAUSE)
