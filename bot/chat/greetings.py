"""A character's first message, which is its card's own text."""

import dataclasses
import secrets

from ...config.language import tr, trn
from ...config.storage.location import Location
from ...config.storage.storage import Storage
from ...config.storage.turn import Turn
from ...config.storage.versions import MOST_VERSIONS
from ..characters.macros import Macros
from .caller import Admitted
from .characters import Characters
from .deliveries import as_stored
from .errors import ChatError
from .live_reply import LiveReply
from .settings import ChannelSettings

# Ten of Discord's messages. Real greetings are shorter, unless they are web pages.
_MOST_CHARACTERS = 20_000


class Greeter:
    """Has a conversation's character speak first."""

    def __init__(self, storage: Storage, characters: Characters, settings: ChannelSettings) -> None:
        self._turns = storage.turns
        self._versions = storage.versions
        self._delete = storage.delete
        self._characters = characters
        self._settings = settings

    async def greet(
        self, caller: Admitted, location: Location, number: int | None = None
    ) -> LiveReply | None:
        """Store the greeting of the location's character, if it has one, for the caller.

        Its other greetings become the reply's versions. One that nobody has answered is replaced.
        """
        settings, conversation = await self._settings.resolve(location), location.conversation
        card = await self._characters.card(location, settings.character)
        greetings = card.greetings[:MOST_VERSIONS] if card else []
        if number and number > len(greetings):
            raise ChatError(_too_few(len(greetings)))
        await self.withdraw(caller, conversation)
        if not (card and greetings):
            return None
        seed = secrets.randbits(32) if settings.seed is None else settings.seed
        macros = Macros(card.short_name, " ".join(caller.person.name.split()), seed, conversation)
        texts = await self._characters.in_thread(
            caller, lambda: [macros.fill(text[:_MOST_CHARACTERS]).strip() for text in greetings]
        )
        if not (chosen := texts[(number or 1) - 1]):
            return None
        first, *others = dict.fromkeys(filter(None, texts))
        turn = Turn(
            role="assistant",
            author=caller.person.id,
            speaker=card.name,
            text=first,
            appearance=settings.appearance,
        )
        turn = await self._turns.add_message(location, turn)
        # Adding the chosen one again shows it.
        for text in (*others, chosen):
            await self._versions.add(dataclasses.replace(turn, text=text))
        return as_stored(await self._turns.get(conversation, turn.id) or turn, conversation)

    async def withdraw(self, caller: Admitted, conversation: str) -> None:
        """Remove a greeting that nobody has answered or edited."""
        last = await self._turns.last_reply(conversation)
        if not (last and last.is_greeting):
            return
        # In group mode people answer it without getting a reply.
        if await self._turns.in_conversation(conversation, after=last.id, count=1):
            return
        if not any(version.writer for version in await self._versions.all(last.id)):
            await caller.front_end.take_down(conversation, last)
            await self._delete.turns([last.id])


def _too_few(count: int) -> str:
    if not count:
        return tr("This character has no greeting. /character edit first_mes gives it one.")
    return trn(
        "This character has {count} greeting.", "This character has {count} greetings.", count
    )
