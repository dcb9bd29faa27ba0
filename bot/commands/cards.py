"""Commands that show, edit, export and delete a character's card."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import cast, get_args

from ...config.language import listed, sentences, tr, trn
from ...config.storage.characters import Document
from ...strategies.errors import clip
from ..characters.avatars import avatar_of
from ..characters.card import Card, with_carried, with_fields
from ..characters.documents import Json, load_json
from ..characters.errors import CardError
from ..characters.files import Format, format_of
from ..chat.caller import Admitted, Rank
from ..chat.errors import ChatError
from ..chat.saved_items import SavedItems
from .characters import NAME, CharacterGroup, show_carried, stored_card
from .command import Option, Upload, command, offer
from .documents import exported, handle, read_upload, refusing
from .personas import it_had
from .result import Code, CommandResult, Form

# Under the names that the specification gives them.
_FIELDS = (
    "name",
    "nickname",
    "description",
    "personality",
    "scenario",
    "first_mes",
    "mes_example",
    "system_prompt",
    "post_history_instructions",
    "creator_notes",
)
_SYNONYMS = {
    "greeting": "first_mes",
    "examples": "mes_example",
    "system": "system_prompt",
    "notes": "creator_notes",
}
_SHOWN_CHARACTERS = 400
_FORMATS = get_args(Format)
_OR_HERE = dataclasses.replace(
    NAME, description="The character; else this channel's", required=False
)


@dataclass
class CardCommands(CharacterGroup):
    """/character show, edit, avatar, save, export and delete."""

    title = "Cards"
    saved: SavedItems

    @command("character show", "Show a character's card", _OR_HERE)
    async def show(self, caller: Admitted, name: str = "") -> CommandResult:
        key, card = await self._card(caller, name)
        texts = {field: getattr(card, field) for field in (*_FIELDS[1:], "creator")}
        texts["tags"] = listed(card.tags)
        lines = [
            f"{field}: {clip(text, _SHOWN_CHARACTERS)}" for field, text in texts.items() if text
        ]
        blocks: list[str | Code] = [tr("{name}, saved as {key}.", name=card.name, key=key)]
        if lines:
            blocks.append(Code("\n".join(lines)))
        if (count := len(card.greetings)) > 1:
            blocks.append(tr("It has {count} greetings, for /character greet.", count=count))
        if book := card.character_book:
            blocks.append(
                trn(
                    "Its lorebook has {count} entry: /lore show {key}",
                    "Its lorebook has {count:,} entries: /lore show {key}",
                    len(book.entries),
                    key=key,
                )
            )
        if carried := card.carried.model_dump(exclude_none=True):
            blocks += [tr("It brings these settings:"), show_carried(carried)]
        return CommandResult(*blocks)

    @command(
        "character edit",
        "Edit a field of this channel's character in a form",
        Option("field", "The field; else its description", False, complete=offer(*_FIELDS)),
        Option("text", "The new text, or none; else a form opens with the old one", False),
        rank=Rank.MANAGER,
        carried=("name",),
    )
    async def edit(
        self, caller: Admitted, field: str = "description", text: str = "", name: str = ""
    ) -> CommandResult:
        field = _field(field)
        key, old = await self._card(caller, name)
        before = getattr(old, field)
        if not text:
            return CommandResult(
                Code(before),
                tr(
                    "No form can open for this. Give the new text after the field's name, or edit "
                    "the file from /character export and import it under the name {key}.",
                    key=key,
                ),
                form=Form(field, before, "character edit", {"field": field, "name": handle(key)}),
            )
        text = "" if text.strip().lower() == "none" else text.strip()
        card = await self._change(caller, key, lambda json: with_fields(json, **{field: text}))
        lead = tr("Set {field} of {name}.", field=field, name=card.name)
        if before and before != text:
            return CommandResult(lead, tr("It was:"), Code(before))
        return CommandResult(lead)

    @command(
        "character avatar",
        "Give this channel's character another picture",
        Option("file", "A PNG, JPEG, WebP or GIF picture", kind="file"),
        rank=Rank.MANAGER,
        costly=True,
    )
    async def set_avatar(self, caller: Admitted, file: Upload) -> CommandResult:
        with refusing(file):
            data = await read_upload(file)
            if not (avatar := await self.characters.in_thread(caller, lambda: avatar_of(data))):
                raise CardError(
                    tr("It is no whole PNG, JPEG, WebP or GIF picture of up to 40 megapixels.")
                )
        async with self.characters.locks[caller.location.server]:
            key, old = await self.find(caller, "")
            # An archive has other assets too. Any other card is now exported in the new picture.
            container = old.container if format_of(old.container) == "charx" else avatar
            new = dataclasses.replace(old, avatar=avatar, container=container)
            await self.characters.save(caller.location, "character", key, new)
        lead = tr("{name} has a new avatar.", name=old.name)
        if old.container in (b"", container):
            return CommandResult(lead)
        files, note = await exported(self.characters, caller, key, old)
        return CommandResult(lead, note or tr("The file is the card as it was."), files=files)

    @command(
        "character save",
        "Have the character carry this channel's pipeline, length and stop strings",
        rank=Rank.MANAGER,
    )
    async def save(self, caller: Admitted) -> CommandResult:
        key, _ = await self._card(caller, "")
        settings = {
            "pipeline": (await self.settings.pipeline(caller)).text,
            "max_tokens": caller.settings.max_tokens,
            "stop": list(caller.settings.stop),
        }
        card = await self._change(caller, key, lambda json: with_carried(json, **settings))
        return CommandResult(
            tr("{name} now brings these settings to a channel:", name=card.name),
            show_carried(settings),
        )

    @command(
        "character export",
        "Get a character's card as a file",
        _OR_HERE,
        Option("format", "png, json or charx; else as it came", False, complete=offer(*_FORMATS)),
        costly=True,
    )
    async def export(self, caller: Admitted, name: str = "", format: str = "") -> CommandResult:
        if name.lower() in _FORMATS and not format:
            name, format = "", name
        if (format := format.strip(". ").lower()) not in ("", *_FORMATS):
            raise ChatError(tr("The format is png, json or charx, not {text}.", text=clip(format)))
        key, document = await self.find(caller, name)
        files, note = await exported(self.characters, caller, key, document, cast(Format, format))
        if document.container and format not in ("", format_of(document.container)):
            note = note or tr("Only the format that it came in has all its pictures.")
        return CommandResult(tr("The card of {name}.", name=document.name), note, files=files)

    @command(
        "character delete",
        "Delete one of this server's characters",
        NAME,
        rank=Rank.MANAGER,
        deletes=True,
    )
    async def delete(self, caller: Admitted, name: str) -> CommandResult:
        async with self.characters.locks[caller.location.server]:
            key, document = await self.find(caller, name)
            files, note = await exported(self.characters, caller, key, document)
            persona = (await self.saved.all(caller.location, "persona")).get(key)
            await self.characters.delete(caller.location, "character", key)
        gone = tr("The persona of that name is deleted too.")
        return CommandResult(
            tr("Deleted {name}, and took it out of every channel.", name=document.name),
            note or tr("Importing the file brings it back."),
            *([gone, *it_had(persona)] if persona else []),
            files=files,
        )

    async def _card(self, caller: Admitted, name: str) -> tuple[str, Card]:
        key, _ = await self.find(caller, name)
        if not (card := await self.characters.card(caller.location, key)):
            raise await self.characters.missing(caller.location, "character", key)
        return key, card

    async def _change(self, caller: Admitted, key: str, change: Callable[[Json], Json]) -> Card:
        def changed(old: Document) -> tuple[Card, Document]:
            return stored_card(change(load_json(old.json)), old.avatar, old.container)

        async with self.characters.locks[caller.location.server]:
            old = await self.characters.document(caller.location, "character", key)
            with refusing():
                card, new = await self.characters.in_thread(caller, lambda: changed(old))
            # Making a card shorter must always work.
            if len(new.json) > len(old.json):
                await self.require_room(caller, card)
            await self.characters.save(caller.location, "character", key, new)
        return card


def _field(text: str) -> str:
    wanted = text.strip().lower().replace("-", "_")
    if (field := _SYNONYMS.get(wanted, wanted)) in _FIELDS:
        return field
    problem = tr("A card has no field called {name}.", name=clip(text))
    raise ChatError(sentences(problem, tr("Choose from {names}.", names=listed(_FIELDS))))
