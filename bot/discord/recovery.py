"""Catches up with what happened while the bot was not running."""

import contextlib

import discord

from ..chat.deliveries import INTERRUPTED, Interrupted
from ..tasks import Tasks
from .callers import id_in
from .delivery import DELIVERY_ERRORS, ChannelDelivery, UneditableError, retrying
from .front_end import DiscordFrontEnd
from .rendering import Part, regenerate_button, render_note
from .splitting import LIMIT, length

_NOTICE = render_note(INTERRUPTED)


async def mend_unfinished_replies(front: DiscordFrontEnd, tasks: Tasks) -> None:
    """Start to put right the messages that a killed bot left half written."""
    for interrupted in await front.chat.deliveries.interrupted(front.root):
        tasks.spawn(_mark_interrupted(front, interrupted))
    for reply in await front.chat.deliveries.half_rewritten(front.root):
        tasks.spawn(front.stream(reply, ChannelDelivery(front.channel(id_in(reply.conversation)))))


async def _mark_interrupted(front: DiscordFrontEnd, interrupted: Interrupted) -> None:
    """Tell whoever waits for the reply that it will not come, and offer it again."""
    turn, question = interrupted.turn, interrupted.question
    channel = front.channel(id_in(interrupted.conversation))
    notice = Part(_NOTICE, (regenerate_button(turn.id),))
    delivery = ChannelDelivery(
        channel, min(question.message_ids, default=None) if question else None
    )
    with contextlib.suppress(*DELIVERY_ERRORS, UneditableError):
        if turn.message_ids:
            last = await retrying(lambda: channel.fetch_message(turn.message_ids[-1]))
            await delivery.edit(last.id, Part(_with_notice(last.content), notice.buttons))
        elif question:
            await front.chat.deliveries.link(turn, [await delivery.send(notice)])


def _with_notice(content: str) -> str:
    """The content with the notice, which replaces a status line but never costs text."""
    text = _NOTICE if content.startswith("-# ") else f"{content}\n{_NOTICE}"
    return text if length(text) <= LIMIT else content


async def remove_vanished_locations(front: DiscordFrontEnd) -> None:
    """Delete what is stored for servers that removed the bot and channels that are gone.

    Threads are left to the retention period: an archived one is missing from Discord's lists too.
    """
    client, conversations = front.client, front.chat.conversations
    for server in await conversations.below(front.root):
        if not (server.startswith("guild:") and client.is_ready()):
            continue
        # A server that is only down is still listed, as unavailable.
        guild = client.get_guild(id_in(server))
        if guild is None:
            await conversations.delete_location(server)
        elif not guild.unavailable:
            for channel in await conversations.below(server):
                if not guild.get_channel(id_in(channel)) and await _is_gone(client, id_in(channel)):
                    await conversations.delete_location(channel)


async def _is_gone(client: discord.Client, channel_id: int) -> bool:
    try:
        await retrying(lambda: client.fetch_channel(channel_id))
    except DELIVERY_ERRORS as error:
        return isinstance(error, discord.NotFound)
    return False
