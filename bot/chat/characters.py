"""A server's characters and lorebooks: finding, reading and keeping them."""

import asyncio
import itertools
import re
from collections.abc import Callable
from typing import Any, TypeVar

from cachetools import LRUCache

from ...config.language import sentences, tr
from ...config.storage.characters import Document, Kind
from ...config.storage.location import Location
from ...config.storage.storage import Storage
from ...strategies.errors import clip, did_you_mean
from ..characters.card import Card, persona_card, read_card
from ..characters.documents import MOST_JSON_BYTES, Json, dump_json, load_json
from ..characters.editing import read_lorebook
from ..characters.lorebook import Lorebook
from ..tasks import Locks
from .caller import Admitted
from .errors import ChatError
from .line import Line

_MOST_SAVED = 200
_MOST_BYTES = 512 * 2**20
_KEY_CHARACTERS = 32

Result = TypeVar("Result")


class Characters:
    """The cards and lorebooks of every server. A persona counts as a card until it is edited."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._store = storage.characters
        # By server. A command holds it from reading a document until it has saved it.
        self.locks = Locks()
        self._line = Line("files")
        # By kind and digest, each after the size of its JSON.
        self._read = LRUCache[tuple[Kind, str], tuple[int, Any]](
            4 * MOST_JSON_BYTES, getsizeof=lambda kept: kept[0]
        )

    async def avatar(self, digest: str) -> bytes | None:
        """The PNG picture that an `Appearance` names, unless its character has been deleted."""
        return await self._store.avatar(digest)

    async def names(self, location: Location, kind: Kind) -> dict[str, str]:
        """Each one's own name, by its key."""
        names = await self._store.names(location, kind)
        if kind == "character":
            personas = await self._storage.settings.saved_names(location, "persona")
            names = dict(sorted(({key: key for key in personas} | names).items()))
        return names

    async def document(self, location: Location, kind: Kind, key: str) -> Document:
        """What is stored under a key, or a ChatError that suggests another."""
        if found := await self.find(location, kind, key):
            return found
        raise await self.missing(location, kind, key)

    async def missing(self, location: Location, kind: Kind, key: str) -> ChatError:
        hint = did_you_mean(key, await self.names(location, kind)).strip()
        if kind == "character":
            problem = tr("There is no character called {name}.", name=clip(key))
            return ChatError(sentences(problem, hint or tr("/character list shows them.")))
        problem = tr("There is no lorebook called {name}.", name=clip(key))
        return ChatError(sentences(problem, hint or tr("/lore list shows them.")))

    async def card(self, location: Location, key: str) -> Card | None:
        return await self._parsed(location, "character", key, read_card)

    async def lorebook(self, location: Location, key: str) -> Lorebook | None:
        return await self._parsed(location, "lorebook", key, read_lorebook)

    async def in_thread(self, caller: Admitted, work: Callable[[], Result]) -> Result:
        """Work on a large file, one at a time and off the event loop."""
        async with self._line.turn(caller.person.id):
            return await asyncio.to_thread(work)

    async def free_key(self, location: Location, kind: Kind, document: Document) -> str:
        """A key like the document's name, under which it replaces nothing but its own copy."""
        base = "-".join(re.findall(r"\w+", document.name.lower()))[:_KEY_CHARACTERS] or kind
        key, numbers = base, itertools.count(2)
        while (await self.find(location, kind, key) or document) != document:
            key = f"{base}-{next(numbers)}"
        return key

    async def save(
        self, location: Location, kind: Kind, key: str, document: Document
    ) -> Document | None:
        """Returns the one that had the key before."""
        names = await self._store.names(location, kind)
        if key not in names and len(names) >= _MOST_SAVED:
            raise ChatError(
                tr(
                    "A server may keep {most} characters and {most} lorebooks. Delete one first.",
                    most=_MOST_SAVED,
                )
            )
        others = await self._store.bytes_of_others(location, kind, key)
        if others + len(document.json) + len(document.container) > _MOST_BYTES:
            raise ChatError(
                tr(
                    "A server's cards and lorebooks may take {most} MiB. Delete one first.",
                    most=_MOST_BYTES >> 20,
                )
            )
        old = await self._store.get(location, kind, key)
        await self._store.save(location, kind, key, document)
        if old:
            await self._storage.database.erase_deleted()
        return old

    async def delete(self, location: Location, kind: Kind, key: str) -> None:
        await self._store.delete(location, kind, key)
        await self._storage.database.erase_deleted()

    async def find(self, location: Location, kind: Kind, key: str) -> Document | None:
        """What is stored under a key, which for a character may be a persona."""
        found = await self._store.get(location, kind, key)
        if found or kind != "character":
            return found
        personas = await self._storage.settings.saved_among(location, "persona", [key])
        if not (persona := personas.get(key)):
            return None
        return Document(key, dump_json(persona_card(key, persona["system"], persona["pipeline"])))

    async def _parsed(
        self, location: Location, kind: Kind, key: str, read: Callable[[Json], Result]
    ) -> Result | None:
        if kept := self._read.get((kind, await self._store.digest(location, kind, key) or "")):
            return kept[1]
        if not (document := await self.find(location, kind, key)):
            return None
        parsed = await asyncio.to_thread(lambda: read(load_json(document.json)))
        self._read[kind, document.digest] = len(document.json), parsed
        return parsed
