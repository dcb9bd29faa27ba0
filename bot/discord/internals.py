"""Everything that reaches past discord.py's public API: private members and raw payloads.

pyproject.toml pins discord.py's minor version for this file. Check each function when it changes.
"""

import contextlib
import logging
from collections.abc import AsyncIterator
from typing import Any, cast

import discord

from .retries import DELIVERY_ERRORS

log = logging.getLogger(__name__)


@contextlib.asynccontextmanager
async def open_client(
    client: discord.Client, http_sessions: contextlib.AsyncExitStack
) -> AsyncIterator[None]:
    """Like `async with client`, but the client's HTTP session stays open until the stack closes.

    Replies in flight go on posting through a client that a sharded one has replaced, and
    discord.py can only close the gateway and the session together.
    """

    async def stay_open() -> None:
        pass

    http_sessions.push_async_callback(client.http.close)
    client.http.close = stay_open
    try:
        async with client:
            yield
    finally:
        # Closed just after connecting, discord.py still announces "ready", and fails at it.
        client._connection.dispatch = lambda *event: None


def has_connected(client: discord.Client) -> bool:
    """Whether the client ever had a gateway socket. No public member tells."""
    return client.ws is not None


def is_gateway_open(client: discord.Client) -> bool:
    """Whether every shard has its socket now. `is_ready` stays true after a connection is lost."""
    if isinstance(client, discord.AutoShardedClient):
        return not any(shard.is_closed() for shard in client.shards.values())
    return has_connected(client) and client.ws.open


async def edit_response(
    webhook: discord.Webhook, content: str, view: discord.ui.View
) -> discord.WebhookMessage:
    """Edit an interaction's response by its token alone. discord.py wants the whole interaction."""
    return await webhook.edit_message(cast(int, "@original"), content=content, view=view)


def entered_text(interaction: discord.Interaction) -> str:
    """The choice in a select menu, or the text in a form's one input. Empty for a button.

    discord.py reads a form only into a Modal that is still in memory, and none is after a restart.
    """
    data = cast(dict[str, Any], interaction.data)
    if interaction.type != discord.InteractionType.modal_submit:
        return "".join(data.get("values", []))
    # The input is inside a label or a row.
    (holder,) = data["components"]
    return (holder.get("component") or holder["components"][0]).get("value") or ""


def mentioned_names(interaction: discord.Interaction) -> dict[int, str]:
    """The display names of the people whom a text option mentions. discord.py drops them."""
    resolved = cast(dict[str, Any], interaction.data).get("resolved", {})
    names = {}
    for id_, user in resolved.get("users", {}).items():
        nickname = resolved.get("members", {}).get(id_, {}).get("nick")
        names[int(id_)] = nickname or user.get("global_name") or user["username"]
    return names


def _demote_late_autocomplete(record: logging.LogRecord) -> bool:
    """A log filter that makes a warning of autocomplete choices that Discord did not take.

    That is routine on a slow network, but the command tree logs an error and calls no handler.
    """
    if record.exc_info and isinstance(record.exc_info[1], DELIVERY_ERRORS):
        log.warning("Discord refused the answer to an autocomplete: %s", record.exc_info[1])
        return False
    return True


logging.getLogger("discord.app_commands.tree").addFilter(_demote_late_autocomplete)
