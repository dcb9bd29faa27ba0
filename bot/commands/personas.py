"""Commands for personas: a named system prompt with its pipeline."""

from collections.abc import Mapping
from dataclasses import dataclass

from ...config.language import sentences, tr
from ...strategies.errors import clip
from ..chat.caller import Admitted, Rank
from ..chat.saved_items import SavedItems, find_item
from . import values
from .command import Choice, Option, Typed, command
from .pipeline import PipelineGroup
from .result import Code, CommandResult


@dataclass
class PersonaCommands(PipelineGroup):
    """/persona."""

    title = "Personas"
    saved: SavedItems

    async def _names(self, caller: Admitted, typed: Typed) -> list[Choice]:
        return [Choice(name) for name in await self.saved.all(caller.location, "persona")]

    _NAME = Option("name", "The persona", complete=_names)

    @command("persona list", "List this server's personas")
    async def list_personas(self, caller: Admitted) -> CommandResult:
        if not (personas := await self.saved.all(caller.location, "persona")):
            return CommandResult(tr("None yet. /persona save NAME makes one."))
        lines = [f"{name}: {clip(persona['system'], 120)}" for name, persona in personas.items()]
        return CommandResult(Code("\n".join(lines)))

    @command(
        "persona save",
        "Save a system prompt with this channel's pipeline",
        Option("name", "A name for it"),
        Option("system", "The system prompt; else this channel's", required=False),
        rank=Rank.MANAGER,
    )
    async def save(self, caller: Admitted, name: str, system: str = "") -> CommandResult:
        name = values.saved_name(name)
        system = values.system(system) if system else caller.settings.system
        persona = {"system": system, "pipeline": (await self.settings.pipeline(caller)).text}
        old = await self.saved.save(caller.location, "persona", name, persona)
        saved = (
            tr("Replaced the persona {name}.", name=name)
            if old
            else tr("Saved the persona {name}.", name=name)
        )
        lead = sentences(saved, tr("Apply it with /persona use {name}.", name=name))
        if old and old != persona:
            return CommandResult(lead, *it_had(old))
        return CommandResult(lead)

    @command("persona use", "Apply a persona to this channel", _NAME, rank=Rank.TUNER)
    async def use(self, caller: Admitted, name: str) -> CommandResult:
        name = values.saved_name(name)
        persona = find_item(await self.saved.all(caller.location, "persona"), "persona", name)
        pipeline = await self.plugins.parse_saved(caller.person.id, persona["pipeline"])
        await self.settings.check_system(caller, persona["system"])
        changes = {"system": persona["system"]}
        if caller.settings.character:
            # Its card would stand in the persona's way.
            changes["character"] = ""
        await self.settings.replace_pipeline(caller, pipeline, **changes)
        lead = tr("Using the persona {name}. The conversation goes on.", name=name)
        return self.show_pipeline(caller, pipeline, lead)

    @command(
        "persona delete",
        "Delete one of this server's personas",
        _NAME,
        rank=Rank.MANAGER,
        deletes=True,
    )
    async def delete(self, caller: Admitted, name: str) -> CommandResult:
        name = values.saved_name(name)
        old = find_item(await self.saved.all(caller.location, "persona"), "persona", name)
        await self.saved.delete(caller.location, "persona", name)
        return CommandResult(
            tr("Deleted the persona {name}. Channels that use it keep their settings.", name=name),
            *it_had(old),
        )


def it_had(persona: Mapping[str, str]) -> list[str | Code]:
    """All that is needed to save a persona again that was replaced or deleted."""
    system = Code(persona["system"] or "none")
    return [
        tr("Its system prompt was:"),
        system,
        tr("Its pipeline was:"),
        Code(persona["pipeline"]),
    ]
