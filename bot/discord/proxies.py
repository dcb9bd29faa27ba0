"""Pairs the messages that PluralKit and Tupperbox post with the people who wrote them.

A proxy posts a copy of a person's message by webhook, under another name, and deletes the original.
Nothing in the copy says who wrote it, so it counts only once it is paired with a deleted original.
"""

import asyncio
import contextlib
import re
from dataclasses import dataclass, field

import discord
from cachetools import TTLCache

from .contents import is_proxied, own_text
from .incoming import Incoming

# How long a message waits for a proxy to replace it. PluralKit deletes a second after it posts.
HOLD_SECONDS = 3.0
# How long a deletion waits for a copy, in case the events come in the other order.
COPY_SECONDS = 1.5
_PAIRING_SECONDS = 15
_MOST_MESSAGES = 2000
_HABIT_SECONDS = 7 * 24 * 3600
_MOST_PEOPLE = 20_000
# A proxy may trim lines, put links in angle brackets, and break @everyone with a zero-width space.
_CHANGEABLE = re.compile(r"[\s<>\u200b]")


@dataclass
class _Original:
    """A person's recent message, which a proxy may yet replace."""

    message: discord.Message
    is_deleted: asyncio.Event = field(default_factory=asyncio.Event)


class Proxies:
    """The last few seconds of messages in every server, and who has used a proxy lately."""

    def __init__(self) -> None:
        self._originals = TTLCache[int, _Original](_MOST_MESSAGES, _PAIRING_SECONDS)
        self._copies = TTLCache[int, discord.Message](_MOST_MESSAGES, _PAIRING_SECONDS)
        self._users = TTLCache[tuple[int, int], None](_MOST_PEOPLE, _HABIT_SECONDS)
        self._new_copy = asyncio.Event()

    def note_copy(self, message: discord.Message) -> None:
        self._copies[message.id] = message
        self._new_copy.set()
        self._new_copy.clear()

    def note_edit(self, message: discord.Message) -> None:
        if original := self._originals.get(message.id):
            original.message.content = message.content
        elif is_proxied(message) and message.id in self._copies:
            self._copies[message.id] = message

    async def stays(self, message: discord.Message) -> bool:
        """Note a person's message. If they use a proxy, wait to see whether it is deleted."""
        if message.guild is None:
            return True
        original = self._originals[message.id] = _Original(message)
        if _writer(message) in self._users:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(original.is_deleted.wait(), HOLD_SECONDS)
        return not original.is_deleted.is_set()

    def note_deletion(self, message_id: int) -> discord.Message | None:
        """Forget a deleted message. Returns it if it is a person's, and a proxy may be why."""
        self._copies.pop(message_id, None)
        original = self._originals.get(message_id)
        if original is None or original.is_deleted.is_set():
            return None
        original.is_deleted.set()
        return original.message

    async def pair(self, original: discord.Message) -> Incoming | None:
        """Find the copies of a deleted message. Each copy is given out once."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(COPY_SECONDS):
                while not self._copies_of(original):
                    await self._new_copy.wait()
        self._originals.pop(original.id, None)
        if not (copies := self._copies_of(original)):
            return None
        for copy in copies:
            self._copies.pop(copy.id, None)
        self._users[_writer(original)] = None
        others = [other.message for other in self._originals.values()]
        rivals = [
            other
            for other in others
            if other.author.id != original.author.id and any(_fits(copy, other) for copy in copies)
        ]
        return Incoming(original, copies, rivals)

    def _copies_of(self, original: discord.Message) -> list[discord.Message]:
        """The longest copy that fits, and any that fit the lines which it leaves."""
        fitting = [copy for copy in self._copies.values() if _fits(copy, original)]
        fitting.sort(key=lambda copy: (-len(_essence(copy)), copy.id))
        copies, rest = [], _essence(original)
        for copy in fitting[: original.content.count("\n") + 1]:
            if not copies or (_essence(copy) and _essence(copy) in rest):
                copies.append(copy)
                rest = rest.replace(_essence(copy), " ", 1)
        return sorted(copies, key=lambda copy: copy.id)


def _writer(message: discord.Message) -> tuple[int, int]:
    return message.guild.id if message.guild else 0, message.author.id


def _fits(copy: discord.Message, original: discord.Message) -> bool:
    """Whether the copy has nothing that the original lacks. One that Discord has blanked fits."""
    if copy.channel.id != original.channel.id or copy.id < original.id:
        return False
    files = {file.filename for file in original.attachments}
    has_same_files = all(file.filename in files for file in copy.attachments)
    return has_same_files and _essence(copy) in _essence(original)


def _essence(message: discord.Message) -> str:
    return _CHANGEABLE.sub("", own_text(message))
