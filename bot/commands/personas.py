"""Personas: a named system prompt with its pipeline."""

from collections.abc import Mapping
from typing import Any

from ...strategies.errors import clip
from ..chat.caller import Rank
from . import shelf, values
from .changes import replace_pipeline, show_pipeline
from .command import Call, Choice, Option, Topic
from .result import Code, CommandResult
from .settings import check_system

topic = Topic("Personas")


async def _saved(call: Call) -> dict[str, Any]:
    return await call.service.storage.settings.saved(call.location, "persona")


async def _names(call: Call, typed: Mapping[str, str]) -> list[Choice]:
    return [Choice(name) for name in await _saved(call)]


_NAME = Option("name", "The persona", complete=_names)


@topic.command("persona list", "List this server's personas")
async def list_personas(call: Call) -> CommandResult:
    lines = [f"{name}: {clip(one['system'], 120)}" for name, one in (await _saved(call)).items()]
    return CommandResult(
        Code("\n".join(lines)) if lines else "None yet. /persona save NAME makes one."
    )


@topic.command(
    "persona save",
    "Save a system prompt with this channel's pipeline",
    Option("name", "A name for it"),
    Option("system", "The system prompt; else this channel's", required=False),
    rank=Rank.MANAGER,
)
async def save(call: Call, name: str, system: str = "") -> CommandResult:
    name = values.saved_name(name)
    system = values.system(system) if system else (await call.settings()).system
    persona = {"system": system, "pipeline": str(await call.pipeline())}
    verb = "Replaced" if await shelf.save(call, "persona", name, persona) else "Saved"
    return CommandResult(f"{verb} the persona {name}. Apply it with /persona use {name}.")


@topic.command("persona use", "Apply a persona to this channel", _NAME, rank=Rank.PLAYER)
async def use(call: Call, name: str) -> CommandResult:
    name, personas = values.saved_name(name), await _saved(call)
    if name not in personas:
        raise shelf.unknown("persona", name, personas)
    pipeline = call.service.parse_saved(personas[name]["pipeline"])
    await check_system(call, personas[name]["system"])
    await replace_pipeline(call, pipeline, system=personas[name]["system"])
    return await show_pipeline(
        call, pipeline, f"Using the persona {name}. The conversation goes on."
    )


@topic.command("persona delete", "Delete one of this server's personas", _NAME, rank=Rank.MANAGER)
async def delete(call: Call, name: str) -> CommandResult:
    name = values.saved_name(name)
    await shelf.delete(call, "persona", name)
    return CommandResult(f"Deleted the persona {name}. Channels that use it keep their settings.")
