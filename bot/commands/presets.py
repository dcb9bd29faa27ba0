"""Named pipelines: built in, saved per server, and in files."""

import asyncio
import contextlib
import itertools
import re
from collections.abc import Mapping
from pathlib import PurePath

from ...config.text import NotTextError, decode_text
from ...strategies import PipelineError
from ...strategies.errors import clip, did_you_mean
from ...strategies.pipeline.pipeline import Pipeline
from ...strategies.presets import (
    BUILT_IN_PRESETS,
    export_preset,
    from_generation_config,
    import_preset,
)
from ...strategies.presets.document import MAX_PRESET_BYTES
from ...strategies.presets.translation import Imported
from ..chat.caller import Rank
from ..chat.errors import ChatError
from . import shelf, values
from .changes import replace_pipeline, show_pipeline
from .command import Call, Choice, Option, Topic, Upload
from .result import Code, CommandResult, File

topic = Topic("Presets")

MODEL = "model"
_RESERVED = (*BUILT_IN_PRESETS, MODEL)
_REMEDIES = {"seed": "/setseed", "stop": "/setstop", "max_tokens": "/setmaxtokens"}


async def all_presets(call: Call) -> dict[str, str]:
    """Each preset's pipeline text, by name."""
    presets = dict(BUILT_IN_PRESETS)
    with contextlib.suppress(PipelineError, ChatError):
        presets[MODEL] = str((await _from_model(call)).pipeline)
    return presets | await call.service.storage.settings.saved(call.location, "preset")


async def _from_model(call: Call) -> Imported:
    backend = await call.loaded_model()
    if not backend:
        raise ChatError("This channel's model has not started yet. Send it a message first.")
    if not backend.info.has_logits:
        raise ChatError("A remote server does not give out its model's generation_config.json.")
    return from_generation_config(backend.info.generation_config, call.service.registry, _REMEDIES)


async def _find(call: Call, name: str) -> str:
    presets = await all_presets(call)
    if name not in presets:
        raise shelf.unknown("preset", name, presets)
    return presets[name]


async def pipeline_or_preset(call: Call, text: str) -> Pipeline:
    """Also takes `current`. A preset's name wins over a step's."""
    name, presets = text.strip().lower(), await all_presets(call)
    if name in presets:
        return call.service.parse_saved(presets[name])
    if name == "current":
        return await call.pipeline()
    if re.fullmatch(r"[\w.-]+", name) and name not in call.service.registry.steps:
        hint = did_you_mean(name, [*presets, *call.service.registry.steps, "current"])
        raise ChatError(f"There is no preset or step called {clip(name)}.{hint}")
    return call.service.registry.parse(text)


async def preset_names(call: Call, typed: Mapping[str, str]) -> list[Choice]:
    return [Choice(name) for name in await all_presets(call)]


async def _saved_names(call: Call, typed: Mapping[str, str]) -> list[Choice]:
    return [choice for choice in await preset_names(call, typed) if choice.value not in _RESERVED]


def _own_name(text: str) -> str:
    name = values.saved_name(text)
    if name in _RESERVED:
        raise ChatError(f"{name} is a built-in preset, and cannot be replaced or deleted.")
    return name


@topic.command("preset list", "List the built-in presets and this server's own")
async def list_presets(call: Call) -> CommandResult:
    lines = [f"{name}: {clip(text, 200)}" for name, text in (await all_presets(call)).items()]
    return CommandResult(
        Code("\n".join(lines)), f"{MODEL} is the model's own generation_config.json."
    )


@topic.command(
    "preset use",
    "Use a preset as this channel's pipeline",
    Option("name", "The preset", complete=preset_names),
    rank=Rank.PLAYER,
)
async def use(call: Call, name: str) -> CommandResult:
    name = values.saved_name(name)
    notes = (await _from_model(call)).notes if name == MODEL else ()
    pipeline = call.service.parse_saved(await _find(call, name))
    await replace_pipeline(call, pipeline)
    return await show_pipeline(call, pipeline, f"Using the preset {name}.", notes=notes)


@topic.command(
    "preset save",
    "Save this channel's pipeline for the whole server",
    Option("name", "A name for it"),
    rank=Rank.MANAGER,
)
async def save(call: Call, name: str) -> CommandResult:
    name, text = _own_name(name), str(await call.pipeline())
    old = (await all_presets(call)).get(name, text)
    await shelf.save(call, "preset", name, text)
    replaced = ["It replaces:", Code(old)] if old != text else []
    return CommandResult(f"Saved the preset {name}:", Code(text), *replaced)


@topic.command(
    "preset delete",
    "Delete one of this server's presets",
    Option("name", "The preset", complete=_saved_names),
    rank=Rank.MANAGER,
)
async def delete(call: Call, name: str) -> CommandResult:
    name = _own_name(name)
    text = await _find(call, name)
    await shelf.delete(call, "preset", name)
    return CommandResult(f"Deleted the preset {name}. It was:", Code(text))


@topic.command(
    "preset export",
    "Get a preset as a file",
    Option("name", "The preset; else this channel's pipeline", False, complete=preset_names),
    costly=True,
)
async def export(call: Call, name: str = "") -> CommandResult:
    text = await _find(call, values.saved_name(name)) if name else (await call.settings()).pipeline
    name = values.saved_name(name or "pipeline")
    return CommandResult(
        Code(text), files=[File(f"{name}.json", export_preset(name, text).encode())]
    )


@topic.command(
    "preset import",
    "Import a preset file and use it here",
    Option("file", "From samplecord, SillyTavern, text-generation-webui or a model", kind="file"),
    Option("name", "A name to save it under", required=False),
    rank=Rank.PLAYER,
    costly=True,
)
async def import_file(call: Call, file: Upload, name: str = "") -> CommandResult:
    name = _own_name(name) if name else ""
    imported = await asyncio.to_thread(
        import_preset, await _read(file), call.service.registry, _REMEDIES
    )
    await replace_pipeline(call, imported.pipeline)
    lead = f"Imported {clip(file.name, 60)} ({imported.program})."
    # In a playground anyone may try a file, but the server's shelf is for its managers.
    if call.rank >= Rank.MANAGER:
        text = str(imported.pipeline)
        name = name or await _free_name(call, imported.name or PurePath(file.name).stem, text)
        try:
            await shelf.save(call, "preset", name, text)
            lead += f" It is saved as the preset {name}."
        except ChatError as error:
            lead += f" It is not saved: {error}"
    return await show_pipeline(
        call, imported.pipeline, lead, "The pipeline is now:", notes=imported.notes
    )


async def _read(file: Upload) -> str:
    if file.size > MAX_PRESET_BYTES:
        raise ChatError(f"That file is too large: a preset may be {MAX_PRESET_BYTES // 1024} KiB.")
    try:
        return decode_text(await file.read())
    except NotTextError as error:
        raise ChatError(f"{clip(file.name, 60)} {error}.") from None


async def _free_name(call: Call, wanted: str, text: str) -> str:
    """A name under which saving replaces no other preset."""
    base = "-".join(re.findall(r"\w+", wanted[:100].lower()))[:32] or "imported"
    taken = await all_presets(call)
    names = itertools.chain([base], (f"{base}-{n}" for n in itertools.count(2)))
    return next(name for name in names if name not in _RESERVED and taken.get(name, text) == text)
