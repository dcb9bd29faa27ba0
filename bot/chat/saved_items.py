"""The named things that a server keeps: presets, personas, files, secrets and access rules."""

import contextlib
import re
from collections.abc import Collection, Mapping
from typing import Any

from ...config.language import marked, sentences, tr
from ...config.storage.location import Location
from ...config.storage.settings import Kind
from ...config.storage.storage import Storage
from ...strategies import PipelineError
from ...strategies.errors import clip, did_you_mean
from ...strategies.pipeline.fullwidth import plain, plain_word
from ...strategies.presets import BUILT_IN_PRESETS
from ..sandbox.functions import ParsedPipeline, ParsedPreset
from ..tasks import Locks
from .caller import Admitted, Rank
from .errors import NOT_STARTED, ChatError
from .plugins import Plugins
from .settings import ChannelSettings

# The name of the preset that is made from the model's own generation_config.json.
MODEL_PRESET = "model"
_MOST_SAVED = 200
_MOST_FILES = 50
_FULL = {
    "preset": marked("A server may keep {limit} presets. Delete one first."),
    "persona": marked("A server may keep {limit} personas. Delete one first."),
    "rule": marked("A server may keep {limit} rules. Delete one first."),
    "file": marked("A server may keep {limit} files. Delete one first."),
    "secret": marked("A server may keep {limit} secrets. Delete one first."),
}
_MISSING = {
    "preset": marked("There is no preset called {name}."),
    "persona": marked("There is no persona called {name}."),
    "rule": marked("There is no rule called {name}."),
    "file": marked("There is no file called {name}."),
    "secret": marked("There is no secret called {name}."),
}
# Named in the notes on an import, for the settings that are no part of a pipeline.
_REMEDIES = {
    "seed": "/setseed",
    "stop": "/setstop",
    "max_tokens": "/setmaxtokens",
    "system": "/setsystem",
}


class SavedItems:
    """A server's saved items, by kind and name."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._locks = Locks()

    async def all(self, location: Location, kind: Kind) -> dict[str, Any]:
        return await self._storage.settings.saved(location, kind)

    async def names(self, location: Location, kind: Kind) -> list[str]:
        return await self._storage.settings.saved_names(location, kind)

    async def save(
        self, location: Location, kind: Kind, name: str, value: Any, replace: bool = True
    ) -> Any:
        """Store an item. Returns the one that had the name before, or None.

        If `replace` is false, that one stays.
        """
        most = _MOST_FILES if kind == "file" else _MOST_SAVED
        async with self._locks[location.server, kind]:
            names = await self.names(location, kind)
            name = _as_stored(name, names)
            old = await self._find(location, kind, name)
            if old is None and len(names) >= most:
                raise ChatError(tr(_FULL[kind], limit=most))
            if old is None or replace:
                await self._storage.settings.save(location, kind, name, value)
        return old

    async def delete(self, location: Location, kind: Kind, name: str) -> Any:
        """Remove an item, and return it. Returns None if there is none of that name."""
        async with self._locks[location.server, kind]:
            name = _as_stored(name, await self.names(location, kind))
            old = await self._find(location, kind, name)
            was_there = await self._storage.settings.delete_saved(location, kind, name)
        if was_there:
            await self._storage.database.erase_deleted()
        return old

    async def _find(self, location: Location, kind: Kind, name: str) -> Any:
        return (await self._storage.settings.saved_among(location, kind, [name])).get(name)


class Presets:
    """The pipelines that have a name in a channel: built-in, the model's own and saved ones."""

    def __init__(self, saved: SavedItems, settings: ChannelSettings, plugins: Plugins) -> None:
        self._saved = saved
        self._settings = settings
        self._plugins = plugins

    async def all(self, caller: Admitted) -> dict[str, str]:
        """Each preset's pipeline text, by name."""
        presets = dict(BUILT_IN_PRESETS)
        with contextlib.suppress(PipelineError, ChatError):
            presets[MODEL_PRESET] = self.from_model(caller).pipeline.text
        return presets | await self._saved.all(caller.location, "preset")

    def from_model(self, caller: Admitted) -> ParsedPreset:
        backend = self._settings.loaded_model(caller.settings)
        if not backend:
            raise ChatError(tr(NOT_STARTED))
        if not backend.info.has_logits:
            raise ChatError(
                tr("A remote server does not give out its model's generation_config.json.")
            )
        config = backend.info.generation_config
        return self._plugins.read_generation_config(config, _REMEDIES)

    async def from_file(self, caller: Admitted, name: str, data: bytes) -> ParsedPreset:
        may_save = caller.rank >= Rank.MANAGER
        return await self._plugins.read_preset_file(
            caller.person.id, name, data, _REMEDIES, may_save
        )

    async def pipeline_or_preset(self, caller: Admitted, text: str) -> ParsedPipeline:
        """Read pipeline text, a preset's name or `current`. A preset's name wins over a step's."""
        steps = self._plugins.catalog.steps
        named = {"current": caller.settings.pipeline} | await self.all(caller)
        name = _as_stored(plain_word(text), named)
        if name in named:
            return await self._plugins.parse_saved(caller.person.id, named[name])
        if re.fullmatch(r"[\w.-]+", name) and name not in steps:
            hint = did_you_mean(name, [*named, *steps])
            raise ChatError(
                tr("There is no preset or step called {name}.{hint}", name=clip(name), hint=hint)
            )
        return await self._plugins.parse(caller.person.id, text)


def find_item(items: Mapping[str, Any], kind: Kind, name: str) -> Any:
    """The item of that name, or a ChatError that suggests another."""
    name = _as_stored(name, items)
    if name not in items:
        hint = did_you_mean(name, items).strip() or tr("/{kind} list shows them.", kind=kind)
        raise ChatError(sentences(tr(_MISSING[kind], name=clip(name)), hint))
    return items[name]


def _as_stored(name: str, names: Collection[str]) -> str:
    """The stored name that a plain one stands for. Release 0.1.0 kept full-width forms in names."""
    return name if name in names else next((known for known in names if plain(known) == name), name)
