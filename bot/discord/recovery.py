"""Catches up with what happened while the bot was not running."""

import contextlib

import discord

from ...config.storage.turn import Turn
from ...model.queue import Ticket
from ..chat.live_reply import LiveReply
from .callers import id_in
from .delivery import DELIVERY_ERRORS, ChannelDelivery, UneditableError, retrying
from .front_end import DiscordFrontEnd
from .rendering import Part, regenerate_button, render_note
from .splitting import LIMIT, length

_WHY = "Interrupted by a restart."
_INTERRUPTED = render_note(_WHY)


async def mark_interrupted(front: DiscordFrontEnd, conversation: str, turn: Turn) -> None:
    """Tell whoever waits for a reply that a killed bot never finished, and offer it again."""
    turns, channel = front.service.storage.turns, front.channel(id_in(conversation))
    notice = Part(_INTERRUPTED, (regenerate_button(turn.id),))
    question = await turns.get(conversation, turn.refers_to or 0)
    outlet = ChannelDelivery(channel, min(question.message_ids, default=None) if question else None)
    with contextlib.suppress(*DELIVERY_ERRORS, UneditableError):
        if turn.message_ids:
            last = await retrying(lambda: channel.fetch_message(turn.message_ids[-1]))
            await outlet.edit(last.id, Part(_with_notice(last.content), notice.buttons))
        elif question:
            await turns.link_messages(turn.id, [await outlet.send(notice)])


async def restore_rewritten(front: DiscordFrontEnd, conversation: str, turn: Turn) -> None:
    """Show the stored answer again, in place of a regeneration that a killed bot left half done."""
    reply = LiveReply(turn, Ticket(conversation, server="", person="", model=""))
    reply.text, reply.stop_reason = turn.text, _WHY
    reply.close()
    await front.stream(reply, ChannelDelivery(front.channel(id_in(conversation))))


def _with_notice(content: str) -> str:
    """It takes the place of a status line, and is left out where it would cost text."""
    text = _INTERRUPTED if content.startswith("-# ") else f"{content}\n{_INTERRUPTED}"
    return text if length(text) <= LIMIT else content


async def remove_vanished_places(front: DiscordFrontEnd) -> None:
    """The servers that removed the bot, and the channels that were deleted.

    Threads are left to the retention period: an archived one is missing from Discord's lists too.
    """
    client, service = front.client, front.service
    for server in await service.storage.delete.locations_below(front.root):
        if not (server.startswith("guild:") and client.is_ready()):
            continue
        # A server that is only down is still listed, as unavailable.
        guild = client.get_guild(id_in(server))
        if guild is None:
            await service.delete_location(server)
        elif not guild.unavailable:
            for channel in await service.storage.delete.locations_below(server):
                if not guild.get_channel(id_in(channel)) and await _is_gone(client, id_in(channel)):
                    await service.delete_location(channel)


async def _is_gone(client: discord.Client, channel_id: int) -> bool:
    try:
        await retrying(lambda: client.fetch_channel(channel_id))
    except DELIVERY_ERRORS as error:
        return isinstance(error, discord.NotFound)
    return False
