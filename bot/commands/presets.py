"""Commands for presets: pipelines that are built in, saved for a server, or in a file."""

import contextlib
import itertools
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

from ...config.language import sentences, tr
from ...strategies.errors import clip
from ...strategies.presets import BUILT_IN_PRESETS, export_preset, note_on_references
from ...strategies.presets.document import MAX_PRESET_BYTES
from ..chat.caller import Admitted, Rank
from ..chat.errors import ChatError
from ..chat.saved_items import MODEL_PRESET, Presets, SavedItems, find_item
from ..sandbox.functions import ParsedPreset
from . import values
from .command import Choice, Option, Typed, Upload, command
from .pipeline import PipelineGroup
from .result import Code, CommandResult, File

_RESERVED = (*BUILT_IN_PRESETS, MODEL_PRESET)


async def preset_names(group: Any, caller: Admitted, typed: Typed) -> list[Choice]:
    """A completer for any group that has `presets`."""
    return [Choice(name) for name in await group.presets.all(caller)]


@dataclass
class PresetCommands(PipelineGroup):
    """/preset."""

    title = "Presets"
    presets: Presets
    saved: SavedItems

    async def _saved_names(self, caller: Admitted, typed: Typed) -> list[Choice]:
        return [Choice(name) for name in await self.saved.all(caller.location, "preset")]

    @command("preset list", "List the built-in presets and this server's own")
    async def list_presets(self, caller: Admitted) -> CommandResult:
        presets = await self.presets.all(caller)
        lines = [f"{name}: {clip(text, 200)}" for name, text in presets.items()]
        closing = tr(
            "{model_preset} is the model's own generation_config.json.", model_preset=MODEL_PRESET
        )
        return CommandResult(Code("\n".join(lines)), closing)

    @command(
        "preset use",
        "Use a preset as this channel's pipeline",
        Option("name", "The preset", complete=preset_names),
        rank=Rank.TUNER,
    )
    async def use(self, caller: Admitted, name: str) -> CommandResult:
        name = values.saved_name(name)
        notes = self.presets.from_model(caller).notes if name == MODEL_PRESET else ()
        pipeline = await self.plugins.parse_saved(
            caller.person.id, await self._text_of(caller, name)
        )
        await self.settings.replace_pipeline(caller, pipeline)
        return self.show_pipeline(
            caller, pipeline, tr("Using the preset {name}.", name=name), notes=notes
        )

    @command(
        "preset save",
        "Save this channel's pipeline for the whole server",
        Option("name", "A name for it"),
        rank=Rank.MANAGER,
    )
    async def save(self, caller: Admitted, name: str) -> CommandResult:
        name = _own_name(name)
        text = (await self.settings.pipeline(caller)).text
        replaced = await self._save(caller, name, text)
        return CommandResult(tr("Saved the preset {name}:", name=name), Code(text), *replaced)

    @command(
        "preset delete",
        "Delete one of this server's presets",
        Option("name", "The preset", complete=_saved_names),
        rank=Rank.MANAGER,
        deletes=True,
    )
    async def delete(self, caller: Admitted, name: str) -> CommandResult:
        name = _own_name(name)
        text = await self._text_of(caller, name)
        await self.saved.delete(caller.location, "preset", name)
        return CommandResult(tr("Deleted the preset {name}. It was:", name=name), Code(text))

    @command(
        "preset export",
        "Get a preset as a file",
        Option("name", "The preset; else this channel's pipeline", False, complete=preset_names),
        costly=True,
    )
    async def export(self, caller: Admitted, name: str = "") -> CommandResult:
        stem = values.saved_name(name or "pipeline")
        text = await self._text_of(caller, stem) if name else caller.settings.pipeline
        file = File(f"{stem}.json", export_preset(stem, text).encode())
        note = note_on_references(text)
        return CommandResult(Code(text), *([note] if note else []), files=[file])

    @command(
        "preset import",
        "Import a preset file and use it here",
        Option(
            "file",
            "From samplecord, SillyTavern, text-generation-webui, Ollama, llama.cpp or a model",
            kind="file",
        ),
        Option("name", "A name to save it under", required=False),
        rank=Rank.TUNER,
        costly=True,
    )
    async def import_file(self, caller: Admitted, file: Upload, name: str = "") -> CommandResult:
        name = _own_name(name) if name else ""
        imported = await self.presets.from_file(caller, file.name, await _read(file))
        await self._use_imported(caller, imported)
        lead = tr(
            "Imported {name} ({program}).", name=clip(file.name, 60), program=imported.program
        )
        for stored in imported.files:
            lead = sentences(
                lead,
                tr(
                    "A part that does not fit in a pipeline is saved as the file @{name}.",
                    name=stored,
                ),
            )
        replaced: list[str | Code] = []
        # In a playground anyone may try a file, but only managers may save for the server.
        if caller.rank >= Rank.MANAGER:
            text, wanted = imported.pipeline.text, imported.name or PurePath(file.name).stem
            name = name or _free_name(wanted, text, await self.presets.all(caller))
            try:
                replaced = await self._save(caller, name, text)
                lead = sentences(lead, tr("It is saved as the preset {name}.", name=name))
            except ChatError as error:
                lead = sentences(lead, tr("It is not saved: {error}", error=error))
        return self.show_pipeline(
            caller,
            imported.pipeline,
            lead,
            *replaced,
            tr("The pipeline is now:"),
            notes=imported.notes,
        )

    async def _use_imported(self, caller: Admitted, imported: ParsedPreset) -> None:
        """Save the files that the pipeline names, and set it. If that fails, no new file stays."""
        async with contextlib.AsyncExitStack() as undo:
            for name, text in imported.files.items():
                if await self.saved.save(caller.location, "file", name, text) is None:
                    undo.push_async_callback(self.saved.delete, caller.location, "file", name)
            await self.settings.replace_pipeline(caller, imported.pipeline)
            undo.pop_all()

    async def _save(self, caller: Admitted, name: str, text: str) -> list[str | Code]:
        """Save a preset. Returns what to say of another that it replaces."""
        old = await self.saved.save(caller.location, "preset", name, text)
        return [tr("It replaces:"), Code(old)] if old not in (None, text) else []

    async def _text_of(self, caller: Admitted, name: str) -> str:
        return find_item(await self.presets.all(caller), "preset", name)


def _own_name(text: str) -> str:
    name = values.saved_name(text)
    if name in _RESERVED:
        raise ChatError(
            tr("{name} is a built-in preset, and cannot be replaced or deleted.", name=name)
        )
    return name


async def _read(file: Upload) -> bytes:
    if file.size > MAX_PRESET_BYTES:
        raise ChatError(
            tr(
                "That file is too large: a preset may be {limit} MiB.",
                limit=MAX_PRESET_BYTES // 2**20,
            )
        )
    return await file.read()


def _free_name(wanted: str, text: str, taken: Mapping[str, str]) -> str:
    """A name like `wanted` under which saving `text` replaces no other preset."""
    base = "-".join(re.findall(r"\w+", wanted[:100].lower()))[:32] or "imported"
    names = itertools.chain([base], (f"{base}-{number}" for number in itertools.count(2)))
    return next(name for name in names if name not in _RESERVED and taken.get(name, text) == text)
