"""Commands for lorebooks: texts that join the prompt when the talk turns to them."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import PurePath

from ...config.language import listed, tr, trn
from ...config.storage.characters import Document, Kind
from ...strategies.errors import clip
from ..characters.card import is_card
from ..characters.documents import Json, dump_json, load_json
from ..characters.editing import (
    book_in,
    new_lorebook,
    read_lorebook,
    split_keys,
    with_entry_added,
    with_entry_changed,
)
from ..characters.files import unpack
from ..characters.lorebook import Entry, Lorebook
from ..chat.caller import Admitted, Rank
from ..chat.errors import ChatError
from . import values
from .command import Choice, Option, Typed, Upload, command, offer
from .documents import DocumentGroup, exported, handle, read_upload, refusing
from .result import Code, CommandResult, Form

_MOST_IN_USE = 8
_FIELDS = ("content", "keys", "enabled")


@dataclass
class LoreCommands(DocumentGroup):
    """/lore."""

    title = "Lore"

    async def _books(self, caller: Admitted, typed: Typed) -> list[Choice]:
        return await self.choices(caller, "lorebook")

    async def _books_and_characters(self, caller: Admitted, typed: Typed) -> list[Choice]:
        return await self._books(caller, typed) + await self.choices(caller, "character")

    _BOOK = Option("name", "The lorebook", complete=_books)
    _ANY = Option(
        "name", "The lorebook, or a character for its own", complete=_books_and_characters
    )

    @command(
        "lore import",
        "Import a lorebook and use it here",
        Option("file", "A lorebook or SillyTavern's world info, or a card with one", kind="file"),
        Option("name", "A name to save it under, in place of any that has it", required=False),
        rank=Rank.MANAGER,
        costly=True,
    )
    async def import_file(self, caller: Admitted, file: Upload, name: str = "") -> CommandResult:
        key = values.saved_name(name) if name else ""

        def read() -> tuple[Lorebook, Document]:
            json = unpack(data).document
            book = read_lorebook(json)
            title = clip(book.name, 80) or clip(PurePath(file.name).stem, 80)
            return book, Document(title, dump_json(book_in(json) if is_card(json) else json))

        with refusing(file):
            data = await read_upload(file)
            book, document = await self.characters.in_thread(caller, read)
        async with self.characters.locks[caller.location.server]:
            key = key or await self.characters.free_key(caller.location, "lorebook", document)
            in_use = await self._with(caller, key)
            old = await self.characters.save(caller.location, "lorebook", key, document)
            await self.settings.set(caller.location, lorebooks=in_use)
        lead = trn(
            "Imported {count} entry as the lorebook {key}, which is now in use here.",
            "Imported {count:,} entries as the lorebook {key}, which is now in use here.",
            len(book.entries),
            key=key,
        )
        if not old or old == document:
            return CommandResult(lead)
        files, note = await exported(self.characters, caller, key, old)
        replaced = note or tr("The file is the lorebook that it replaces.")
        return CommandResult(lead, replaced, files=files)

    @command("lore list", "List this server's lorebooks")
    async def list_books(self, caller: Admitted) -> CommandResult:
        if not (names := await self.characters.names(caller.location, "lorebook")):
            return CommandResult(tr("None yet. Use /lore import FILE, or /lore add."))
        lines = [
            f"{key}: {name}" + (tr(" (in use here)") if key in caller.settings.lorebooks else "")
            for key, name in names.items()
        ]
        return CommandResult(Code("\n".join(lines)))

    @command("lore use", "Use a lorebook here, beside any others", _BOOK, rank=Rank.TUNER)
    async def use(self, caller: Admitted, name: str) -> CommandResult:
        key = await self.key_of(caller, "lorebook", name)
        async with self.characters.locks[caller.location.server]:
            await self.characters.document(caller.location, "lorebook", key)
            in_use = await self._with(caller, key)
            await self.settings.set(caller.location, lorebooks=in_use)
        return _now_in_use(in_use)

    @command(
        "lore off",
        "Stop using a lorebook here",
        dataclasses.replace(_BOOK, description="The lorebook; else all of them", required=False),
        rank=Rank.TUNER,
    )
    async def off(self, caller: Admitted, name: str = "") -> CommandResult:
        key = await self.key_of(caller, "lorebook", name) if name else ""
        async with self.characters.locks[caller.location.server]:
            before = (await self.settings.resolve(caller.location)).lorebooks
            if key and key not in before:
                raise ChatError(tr("No lorebook called {name} is in use here.", name=clip(name)))
            in_use = [other for other in before if key and other != key]
            await self.settings.set(caller.location, lorebooks=in_use)
        return _now_in_use(in_use)

    @command("lore show", "List a lorebook's entries", _ANY, costly=True)
    async def show(self, caller: Admitted, name: str) -> CommandResult:
        _, _, book = await self._find(caller, name)
        lines = [f"{number}. {_summary(entry)}" for number, entry in enumerate(book.entries, 1)]
        return CommandResult(Code("\n".join(lines)) if lines else tr("It has no entries."))

    @command(
        "lore add",
        "Add an entry to a lorebook, or begin a new lorebook with it",
        _ANY,
        Option("keys", "The words that trigger it, with commas between them"),
        Option("text", "What the model is then told"),
        rank=Rank.MANAGER,
    )
    async def add(self, caller: Admitted, name: str, keys: str, text: str) -> CommandResult:
        kind, key = await self._kind_and_key(caller, name)
        words = _keys(keys)
        if key in await self.characters.names(caller.location, kind):
            book = await self._change(
                caller, kind, key, lambda old: with_entry_added(old, words, text)
            )
            count = len(book.entries)
            return CommandResult(tr("Added entry {number} to {key}.", number=count, key=key))
        key = values.saved_name(name)
        json = with_entry_added(new_lorebook(key), words, text)
        with refusing():
            read_lorebook(json)
        async with self.characters.locks[caller.location.server]:
            in_use = await self._with(caller, key)
            await self.characters.save(caller.location, kind, key, Document(key, dump_json(json)))
            await self.settings.set(caller.location, lorebooks=in_use)
        return CommandResult(tr("Began the lorebook {key}, which is now in use here.", key=key))

    @command(
        "lore edit",
        "Edit an entry of a lorebook in a form",
        _ANY,
        Option("entry", "Its number in /lore show"),
        Option("field", "content, keys or enabled; else content", False, complete=offer(*_FIELDS)),
        Option("text", "The new value; else a form opens with the old one", required=False),
        rank=Rank.MANAGER,
    )
    async def edit(
        self, caller: Admitted, name: str, entry: str, field: str = "content", text: str = ""
    ) -> CommandResult:
        kind, key, book = await self._find(caller, name)
        if not book.entries:
            raise ChatError(tr("It has no entries."))
        number = values.whole_number(entry, 1, len(book.entries), tr("The entry's number"))
        if (field := field.strip().lower()) not in _FIELDS:
            raise ChatError(
                tr("The field is content, keys or enabled, not {text}.", text=clip(field))
            )
        before = _value(book.entries[number - 1], field)
        if not text:
            carried = {"name": handle(key), "entry": str(number), "field": field}
            return CommandResult(
                Code(before),
                tr("No form can open for this. Give the new value after the field's name."),
                form=Form(field, before, "lore edit", carried),
            )
        value = {"content": str.strip, "keys": _keys, "enabled": values.flag}[field](text)
        await self._change(
            caller, kind, key, lambda old: with_entry_changed(old, number - 1, field, value)
        )
        lead = tr("Set {field} of entry {number}.", field=field, number=number)
        return CommandResult(lead, *([tr("It was:"), Code(before)] if before else []))

    @command("lore export", "Get a lorebook as a file", _BOOK, costly=True)
    async def export(self, caller: Admitted, name: str) -> CommandResult:
        key = await self.key_of(caller, "lorebook", name)
        document = await self.characters.document(caller.location, "lorebook", key)
        files, note = await exported(self.characters, caller, key, document)
        return CommandResult(tr("The lorebook {key}.", key=key), note, files=files)

    @command(
        "lore delete",
        "Delete one of this server's lorebooks",
        _BOOK,
        rank=Rank.MANAGER,
        deletes=True,
    )
    async def delete(self, caller: Admitted, name: str) -> CommandResult:
        key = await self.key_of(caller, "lorebook", name)
        async with self.characters.locks[caller.location.server]:
            document = await self.characters.document(caller.location, "lorebook", key)
            files, note = await exported(self.characters, caller, key, document)
            await self.characters.delete(caller.location, "lorebook", key)
        return CommandResult(
            tr("Deleted {name}, and took it out of every channel.", name=key),
            note or tr("Importing the file brings it back."),
            files=files,
        )

    async def _with(self, caller: Admitted, key: str) -> list[str]:
        """The channel's lorebooks, with one more."""
        before = (await self.settings.resolve(caller.location)).lorebooks
        if len(in_use := list(dict.fromkeys([*before, key]))) > _MOST_IN_USE:
            raise ChatError(
                tr("A channel may use {most} lorebooks. Use /lore off first.", most=_MOST_IN_USE)
            )
        return in_use

    async def _kind_and_key(self, caller: Admitted, name: str) -> tuple[Kind, str]:
        """A lorebook's key, or else that of a character. If it is neither, a new lorebook's."""
        for kind in ("lorebook", "character"):
            key = await self.key_of(caller, kind, name)
            if key in await self.characters.names(caller.location, kind):
                return kind, key
        return "lorebook", await self.key_of(caller, "lorebook", name)

    async def _find(self, caller: Admitted, name: str) -> tuple[Kind, str, Lorebook]:
        kind, key = await self._kind_and_key(caller, name)
        if kind == "character" and (card := await self.characters.card(caller.location, key)):
            return kind, key, card.character_book or Lorebook.model_validate({})
        if not (book := await self.characters.lorebook(caller.location, key)):
            raise await self.characters.missing(caller.location, "lorebook", key)
        return kind, key, book

    async def _change(
        self, caller: Admitted, kind: Kind, key: str, change: Callable[[Json], Json]
    ) -> Lorebook:
        def changed(old: Document) -> tuple[Lorebook, Document]:
            json = change(load_json(old.json))
            return read_lorebook(json), dataclasses.replace(old, json=dump_json(json))

        async with self.characters.locks[caller.location.server]:
            old = await self.characters.document(caller.location, kind, key)
            with refusing():
                book, new = await self.characters.in_thread(caller, lambda: changed(old))
            await self.characters.save(caller.location, kind, key, new)
        return book


def _now_in_use(keys: list[str]) -> CommandResult:
    if not keys:
        return CommandResult(tr("No lorebook is in use here, apart from a character's own."))
    return CommandResult(tr("The lorebooks in use here: {names}.", names=listed(keys)))


def _keys(text: str) -> list[str]:
    if not (keys := split_keys(text.strip().strip('"'))):
        raise ChatError(tr("Give at least one key, as in dragon,wyrm."))
    return keys


def _value(entry: Entry, field: str) -> str:
    if field == "enabled":
        return "true" if entry.enabled and not entry.disable else "false"
    return entry.content if field == "content" else ", ".join(entry.keys)


def _summary(entry: Entry) -> str:
    when = tr("always") if entry.constant else clip(", ".join(entry.keys[:20]), 60)
    return f"[{when if entry.is_on else tr('off')}] {clip(entry.content[:500], 80)}"
