"""Commands that bring a character to a channel, and take it away again."""

from dataclasses import dataclass, replace
from typing import Any

from ...config.language import tr, trn
from ...config.schema import LiveConfig
from ...config.storage.characters import Document
from ...model.errors import ErrorCode, RequestError
from ...strategies import PipelineError
from ..characters import wording
from ..characters.card import Card, new_card, read_card, require_card
from ..characters.documents import Json, dump_json
from ..characters.files import find_avatar, format_of, unpack
from ..characters.macros import Macros, changing_macro
from ..chat.caller import Admitted, Rank
from ..chat.errors import ChatError, explain_error
from ..chat.greetings import Greeter
from . import values
from .command import Option, Upload, command
from .documents import DocumentGroup, exported, read_upload, refusing
from .result import Code, CommandResult, Greeting
from .settings import show_setting

NAME = Option("name", "The character", complete=DocumentGroup.character_keys)


@dataclass
class CharacterGroup(DocumentGroup):
    """The base of the groups whose commands begin with /character."""

    async def find(self, caller: Admitted, name: str) -> tuple[str, Document]:
        """The character of that name or else the channel's, after its key."""
        if not name and not caller.settings.appearance:
            raise ChatError(
                tr("There is no character here. Use /character import, or /character use.")
            )
        key = await self.key_of(caller, "character", name or caller.settings.character)
        return key, await self.characters.document(caller.location, "character", key)

    async def require_room(self, caller: Admitted, card: Card) -> None:
        """Refuse a card that leaves the channel's model no room for a message."""
        macros = Macros(card.short_name, caller.person.name)
        system = await self.characters.in_thread(
            caller, lambda: wording.permanent_text(card, caller.settings.system, macros)
        )
        try:
            await self.settings.check_system(caller, system)
        except RequestError as error:
            if error.code != ErrorCode.SYSTEM_TOO_LONG:
                raise
            raise ChatError(
                tr(
                    "The card is too long for this channel's model, so nothing has changed. "
                    "{cause}",
                    cause=error,
                )
            ) from None


def stored_card(
    document: Json, avatar: bytes = b"", container: bytes = b""
) -> tuple[Card, Document]:
    """A card as it is read, and as it is stored."""
    card = read_card(document)
    return card, Document(card.name, dump_json(document), card.nickname, avatar, container)


@dataclass
class CharacterCommands(CharacterGroup):
    """/character import, new, use, greet, off and list."""

    title = "Characters"
    greeter: Greeter
    config: LiveConfig

    @command(
        "character import",
        "Import a character card and use it here",
        Option("file", "A card of V1, V2 or V3, as PNG, JSON or CHARX", kind="file"),
        Option("name", "A name to save it under, in place of any that has it", required=False),
        rank=Rank.MANAGER,
        costly=True,
    )
    async def import_file(self, caller: Admitted, file: Upload, name: str = "") -> CommandResult:
        key = values.saved_name(name) if name else ""

        def read() -> tuple[Card, Document]:
            found = unpack(data)
            return stored_card(require_card(found.document), find_avatar(found), found.container)

        with refusing(file):
            data = await read_upload(file)
            card, document = await self.characters.in_thread(caller, read)
        await self.require_room(caller, card)
        async with self.characters.locks[caller.location.server]:
            key = key or await self.characters.free_key(caller.location, "character", document)
            old = await self.characters.find(caller.location, "character", key)
            if old and old.name == document.name and not (document.avatar or document.container):
                # The same character's JSON, edited by hand.
                document = replace(document, avatar=old.avatar, container=old.container)
            await self.characters.save(caller.location, "character", key, document)
        lines = [tr("Imported {name}, and saved it as {key}.", name=card.name, key=key)]
        files = []
        if old and old != document:
            files, note = await exported(self.characters, caller, key, old)
            lines.append(note or tr("The file is the character that it replaces."))
        if book := card.character_book:
            count = len(book.entries)
            lines.append(
                trn("Its lorebook has {count} entry.", "Its lorebook has {count:,} entries.", count)
            )
        if format_of(document.container) == "png" and not document.avatar:
            lines.append(tr("Its picture is damaged or too large, so it has no avatar."))
        result = await self._use(caller, key, card, *lines)
        result.files = files
        return result

    @command(
        "character new",
        "Make a character and use it here",
        Option("name", "Its name"),
        Option("description", "Who it is; {{char}} and {{user}} stand for the names", False),
        rank=Rank.MANAGER,
    )
    async def create(self, caller: Admitted, name: str, description: str = "") -> CommandResult:
        with refusing():
            card, document = stored_card(new_card(name.strip('"'), description=description))
        await self.require_room(caller, card)
        async with self.characters.locks[caller.location.server]:
            key = await self.characters.free_key(caller.location, "character", document)
            await self.characters.save(caller.location, "character", key, document)
        lead = tr(
            "Made {name}, and saved it as {key}. /character edit fills in the rest.",
            name=card.name,
            key=key,
        )
        return await self._use(caller, key, card, lead)

    @command("character use", "Use one of this server's characters here", NAME, rank=Rank.TUNER)
    async def use(self, caller: Admitted, name: str) -> CommandResult:
        key = await self.key_of(caller, "character", name)
        if not (card := await self.characters.card(caller.location, key)):
            raise await self.characters.missing(caller.location, "character", key)
        await self.require_room(caller, card)
        return await self._use(caller, key, card, tr("{name} is here now.", name=card.name))

    @command(
        "character greet",
        "Have the character say one of its greetings",
        Option("number", "Which one; else the first", required=False),
        rank=Rank.TUNER,
        private=True,
        costly=True,
    )
    async def greet(self, caller: Admitted, number: str = "1") -> CommandResult:
        await self.find(caller, "")
        wanted = values.whole_number(number, 1, 100, tr("The greeting's number"))
        greeting = await self.greeter.greet(caller, caller.location, wanted)
        return CommandResult(
            tr("Greeting {number}:", number=wanted), greeting and Greeting(greeting)
        )

    @command("character off", "Answer without a character here", rank=Rank.TUNER)
    async def off(self, caller: Admitted) -> CommandResult:
        if not (appearance := caller.settings.appearance):
            return CommandResult(tr("There is no character here."))
        # Not cleared, or a thread would have its channel's character again.
        await self.settings.set(caller.location, character="")
        await self.greeter.withdraw(caller, caller.conversation)
        return CommandResult(
            tr("{name} has left. The conversation and the settings stay.", name=appearance.name)
        )

    @command("character list", "List this server's characters")
    async def list_characters(self, caller: Admitted) -> CommandResult:
        if not (names := await self.characters.names(caller.location, "character")):
            return CommandResult(tr("None yet. Use /character import FILE or /character new NAME."))
        lines = [
            f"{key}: {name}" + (tr(" (in use here)") if key == caller.settings.character else "")
            for key, name in names.items()
        ]
        return CommandResult(Code("\n".join(lines)))

    async def _use(self, caller: Admitted, key: str, card: Card, *lead: str) -> CommandResult:
        """Give the channel the character, with the settings that it carries, and have it greet."""
        carried, problems = await self._carried(caller, card)
        await self.settings.set(caller.location, character=key, **carried)
        blocks: list[str | Code] = [*lead, *problems]
        if carried:
            blocks += [tr("It brings these settings:"), show_carried(carried)]
        greeting = await self.greeter.greet(caller, caller.location)
        return CommandResult(*blocks, *_advice(caller, card), greeting and Greeting(greeting))

    async def _carried(self, caller: Admitted, card: Card) -> tuple[dict[str, Any], list[str]]:
        """Those of the card's settings that work here, and sentences on the others."""
        carried = card.carried.model_dump(exclude_none=True)
        if "max_tokens" in carried:
            carried["max_tokens"] = min(carried["max_tokens"], self.config.current.max_tokens_limit)
        if text := carried.pop("pipeline", None):
            try:
                pipeline = await self.plugins.parse(caller.person.id, text)
                await self.settings.check_steps(caller, pipeline.steps)
            except (ChatError, PipelineError, RequestError) as error:
                cause = explain_error(error)
                return carried, [tr("Its pipeline is not used. {cause}", cause=cause)]
            carried = {"pipeline": pipeline.text} | carried
        return carried, []


def show_carried(settings: dict[str, Any]) -> Code:
    return Code("\n".join(f"{name}: {show_setting(name, settings[name])}" for name in settings))


def _advice(caller: Admitted, card: Card) -> list[str]:
    advice = []
    if caller.settings.system and card.replaces_system:
        advice.append(tr("While it is here, its own system prompt replaces this channel's."))
    if macro := changing_macro("".join(card.opening_texts)):
        advice.append(
            tr(
                "Its text has {macro}, which changes between replies, so the model must read the "
                "whole conversation again each time. That slows replies.",
                macro=macro,
            )
        )
    return advice
