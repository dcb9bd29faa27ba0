"""Puts a channel's character and lore into the plan for a reply."""

import asyncio
import dataclasses
import zlib
from collections.abc import Sequence

from ...config.storage.characters import CharacterStore
from ...config.storage.placed_lore import PlacedLore
from ...model.pool import ModelPool
from ...model.request import Message, Note
from ..characters import wording
from ..characters.card import Card
from ..characters.lorebook import Entry, Lorebook
from ..characters.macros import Macros
from ..characters.scanning import Scan, estimate_tokens, scan
from .caller import Admitted
from .characters import Characters
from .planning import Plan, chosen_model

# Of the context window.
_LORE_SHARE = 1 / 4


class Scenes:
    """Stages plans. Without a character or a lorebook, a plan stays as it is."""

    def __init__(self, characters: Characters, store: CharacterStore, models: ModelPool) -> None:
        self._characters = characters
        self._store = store
        self._models = models

    async def stage(self, caller: Admitted, plan: Plan, scan_last: bool = True) -> Plan:
        """The plan with the channel's character, and the lore that its last messages trigger.

        Without `scan_last`, its last message is a stand-in for one that is yet to be written.
        """
        settings, location = caller.settings, caller.location
        card = settings.character and await self._characters.card(location, settings.character)
        found = [await self._characters.lorebook(location, key) for key in settings.lorebooks]
        books = [book for book in (card and card.character_book, *found) if book]
        if not card and not books:
            return plan
        earlier: Sequence[PlacedLore] = ()
        if ids := plan.turn_ids:
            earlier = await self._store.latest_lore(caller.conversation, ids[0], ids[-1])
        window = self._models.context_tokens(chosen_model(settings, self._models))
        scanned = plan.request.messages[: None if scan_last else -1]
        return await asyncio.to_thread(_staged, plan, scanned, card or None, books, earlier, window)


def _staged(
    plan: Plan,
    scanned: Sequence[Message],
    card: Card | None,
    books: Sequence[Lorebook],
    earlier: Sequence[PlacedLore],
    window: int,
) -> Plan:
    """As `Scenes.stage`. `earlier` is the lore in the prompt of the reply before."""
    request, budget = plan.request, int(window * _LORE_SHARE)
    people = {each.author: each.speaker for each in request.messages if each.role == "user"}
    asker = " ".join(request.messages[-1].speaker.split()) or wording.ANY_USER
    macros = Macros(
        card.short_name if card else request.bot_name,
        wording.ANY_USER if len(people) > 1 else asker,
        request.seed,
        request.conversation,
    )
    found = scan(books, [message.text for message in scanned], macros, budget)
    permanent = [each.entry for each in found.taken if each.entry.is_permanent]
    room = budget - sum(estimate_tokens(entry.content) for entry in permanent)
    messages, kept = _with_lore(plan, books, found, earlier, macros, room)
    outcome = dataclasses.replace(found, kept=kept) if books else None
    plan = dataclasses.replace(plan, scan=outcome).changed(
        messages=messages,
        system=wording.system_prompt(card, request.system, permanent, macros, len(people) > 1),
    )
    if not card:
        return plan
    examples = wording.examples(card, macros, most_tokens=window)
    return plan.changed(
        bot_name=macros.char,
        examples=examples,
        # It is read anew for each reply, so it can name the person who is answered.
        postscript=wording.postscript(card, dataclasses.replace(macros, user=asker)),
        # Examples teach a model to write the other side's lines too.
        stop=(*request.stop, f"\n{macros.user}:") if examples else request.stop,
    )


def _with_lore(
    plan: Plan,
    books: Sequence[Lorebook],
    found: Scan,
    earlier: Sequence[PlacedLore],
    macros: Macros,
    room: int,
) -> tuple[tuple[Message, ...], list[Entry]]:
    """The messages with their notes, and the entries that are there though not triggered now.

    Lore stays before the message that triggered it, so that the prompt's start does not change.
    When it outgrows its room, all that is no longer triggered leaves at once.
    """
    messages = plan.request.messages
    names = zlib.crc32(f"{macros.char}\n{macros.user}".encode())

    def by_key(entries: Sequence[Entry]) -> dict[str, Entry]:
        wanted = (entry for entry in entries if entry.is_on and not entry.is_permanent)
        return {f"{entry.digest}-{names:x}": entry for entry in wanted}

    known = by_key([entry for book in books for entry in book.entries])
    triggered = by_key([each.entry for each in found.taken])
    start = plan.request.previous_start
    indexes = {turn: index for index, turn in enumerate(plan.turn_ids) if index >= start}
    placed = {
        lore.key: (indexes[lore.turn], lore.text)
        for lore in earlier
        if lore.turn in indexes and lore.key in known
    }
    for key, entry in triggered.items():
        placed.setdefault(key, (len(messages) - 1, wording.note(entry, macros)))
    if sum(estimate_tokens(known[key].content) for key in placed) > room:
        placed = {key: place for key, place in placed.items() if key in triggered}
    noted = list(messages)
    for key, (index, text) in placed.items():
        notes = (*noted[index].notes, Note(text, key in triggered, key))
        noted[index] = dataclasses.replace(noted[index], notes=notes)
    return tuple(noted), [known[key] for key in placed if key not in triggered]
