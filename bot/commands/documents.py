"""What the commands for characters and for lorebooks share."""

import contextlib
import zlib
from collections.abc import Iterator
from dataclasses import dataclass

from ...config.language import tr
from ...config.storage.characters import Document, Kind
from ...config.storage.location import Location
from ...strategies.errors import clip
from ..characters.documents import load_json
from ..characters.errors import CardError
from ..characters.files import MOST_FILE_BYTES, Format, Unpacked, format_of, pack
from ..chat.caller import Admitted
from ..chat.characters import Characters
from ..chat.errors import ChatError
from . import values
from .command import Choice, Typed, Upload
from .pipeline import PipelineGroup
from .result import File

# Below the 10 MiB that Discord allows an upload.
_DISCORD_FILE_BYTES = 10 * 2**20 - 2**16
_MOST_FILES = 10


@dataclass
class DocumentGroup(PipelineGroup):
    """The base of the groups whose commands keep cards or lorebooks."""

    characters: Characters

    async def character_keys(self, caller: Admitted, typed: Typed) -> list[Choice]:
        return await self.choices(caller, "character")

    async def choices(self, caller: Admitted, kind: Kind) -> list[Choice]:
        names = await self.characters.names(caller.location, kind)
        return [Choice(key, f"{key}: {name}") for key, name in names.items()]

    async def key_of(self, caller: Admitted, kind: Kind, text: str) -> str:
        """The key that was typed, or that goes with a typed name or a form's `handle`."""
        names = await self.characters.names(caller.location, kind)
        wanted = text.strip().strip('"').lower()
        key = "-".join(values.unlabelled(wanted).split())
        if key in names:
            return key
        fitting = (key for key, name in names.items() if wanted in (name.lower(), handle(key)))
        return next(fitting, key)


async def exported(
    characters: Characters,
    caller: Admitted,
    key: str,
    document: Document,
    wanted: Format | None = None,
) -> tuple[list[File], str]:
    """The document as a file that the caller's front end can take, and any note on that."""

    def packed(format: Format) -> File:
        unpacked = Unpacked(load_json(document.json), document.container)
        return File(f"{key}.{format}", pack(unpacked, format, document.avatar))

    def largest_that_fits() -> tuple[list[File], str]:
        file = packed(wanted or format_of(document.container))
        if caller.person.is_local or len(file.data) <= _DISCORD_FILE_BYTES:
            return [file], ""
        if len(document.json) <= _DISCORD_FILE_BYTES:
            note = tr("With its pictures it is too large for Discord, so this is only its JSON.")
            return [packed("json")], note
        return [], tr("It is too large for Discord, which takes files of up to 10 MiB.")

    return await characters.in_thread(caller, largest_that_fits)


async def exported_from_dms(characters: Characters, caller: Admitted) -> tuple[list[File], str]:
    """The cards and lorebooks that a person keeps in direct messages, and any note on them."""
    server = caller.person.dm_server
    location = Location(caller.location.root, server, server)
    kinds: tuple[Kind, ...] = ("character", "lorebook")
    kept: list[tuple[Kind, str]] = [
        (kind, key) for kind in kinds for key in await characters.names(location, kind)
    ]
    files: list[File] = []
    for kind, key in kept[:_MOST_FILES]:
        document = await characters.document(location, kind, key)
        files += (await exported(characters, caller, key, document))[0]
    if len(files) == len(kept):
        return files, ""
    return files, tr("In our direct messages, /character export and /lore export give the rest.")


def handle(key: str) -> str:
    """A short stand-in for a key, since a form has little room for its arguments."""
    return f"~{zlib.crc32(key.encode()):08x}"


async def read_upload(file: Upload) -> bytes:
    if file.size > MOST_FILE_BYTES:
        raise CardError(tr("It is too large: over {most} MiB.", most=MOST_FILE_BYTES >> 20))
    return await file.read()


@contextlib.contextmanager
def refusing(file: Upload | None = None) -> Iterator[None]:
    """Turns what is wrong with a card or a lorebook into the command's refusal."""
    try:
        yield
    except CardError as error:
        if not file:
            raise ChatError(str(error)) from None
        name = clip(file.name, 60)
        raise ChatError(tr("{file} is not imported. {cause}", file=name, cause=error)) from None
