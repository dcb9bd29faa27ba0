"""Commands that show and edit a channel's pipeline, with their completion."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ...config.language import tr
from ...strategies.errors import clip
from ...strategies.pipeline import editing
from ...strategies.pipeline.fullwidth import plain
from ...strategies.presets import BUILT_IN_PRESETS
from ..chat.caller import Admitted, Rank
from ..chat.errors import ChatError
from ..chat.named_values import NameResolver
from ..chat.plugins import Plugins
from ..chat.settings import ChannelSettings
from ..sandbox.catalog import Catalog
from ..sandbox.functions import ParsedPipeline, with_parameter
from . import values
from .command import Choice, CommandGroup, Option, Typed, command
from .result import Code, CommandResult, Form


@dataclass
class PipelineGroup(CommandGroup):
    """The base of the groups whose commands change the pipeline."""

    settings: ChannelSettings
    plugins: Plugins

    def show_pipeline(
        self,
        caller: Admitted,
        pipeline: ParsedPipeline,
        *lead: str | Code,
        notes: Sequence[str] = (),
    ) -> CommandResult:
        """The pipeline's text, with advice on it and with what the channel's model leaves out."""
        advice = [
            tr("Note: {note}", note=note) for note in (*notes, *self.settings.advice(pipeline))
        ]
        limitations = self.settings.limitations(caller.settings, pipeline)
        return CommandResult(*lead, Code(pipeline.text), *advice, *limitations)


@dataclass
class PipelineCommands(PipelineGroup):
    """/pipeline."""

    title = "Pipeline"
    named: NameResolver

    async def _inside_brackets(self, caller: Admitted, text: str) -> list[Choice]:
        """Inside an open bracket, the text so far with each parameter's name, or each @name."""
        found = re.search(
            r"(\w+)\((?:[^()]*[,=](?=\s*@)|[^()]*,)?\s*(\w*|@[\w.-]*)$", plain(text[-200:])
        )
        if not (found and (step := self.plugins.catalog.steps.get(found[1].lower()))):
            return []
        head = text[: len(text) - len(found[2])]
        keywords = [Choice(f"{head}{parameter.name}=") for parameter in step.parameters]
        names = [
            Choice(f"{head}@{name})")
            for parameter in step.parameters
            if parameter.named_kind
            for name in await self.named.names(caller.location, parameter.named_kind)
        ]
        return keywords + names

    async def _new_steps(self, caller: Admitted, typed: Typed) -> list[Choice]:
        catalog = self.plugins.catalog
        return await self._inside_brackets(caller, typed.get("step", "")) or [
            Choice(step.example, f"{step.example}: {tr(step.summary)}")
            for step in catalog.steps.values()
        ]

    async def _next_steps(self, caller: Admitted, typed: Typed) -> list[Choice]:
        """The text so far, with its last step completed."""
        catalog, text = self.plugins.catalog, typed.get("text", "")
        head = text[: len(text) - len(plain(text).rpartition("->")[2].lstrip())]
        steps = [Choice(head + step.example) for step in catalog.steps.values()]
        return await self._inside_brackets(caller, text) or steps

    async def _present_steps(self, caller: Admitted, typed: Typed) -> list[Choice]:
        """The pipeline's steps by name, or by position where a name comes again."""
        pipeline = await self.settings.pipeline(caller)
        choices: dict[str, Choice] = {}
        for position, step in enumerate(pipeline.steps, start=1):
            value = str(position) if step.name in choices else step.name
            choices[value] = Choice(value, f"{position}: {step.text}")
        return list(choices.values())

    async def _insertion_points(self, caller: Admitted, typed: Typed) -> list[Choice]:
        return _before_each((await self.settings.pipeline(caller)).names)

    async def _move_targets(self, caller: Admitted, typed: Typed) -> list[Choice]:
        names = (await self.settings.pipeline(caller)).names
        del names[editing.find_among(names, typed.get("step", ""))]
        return _before_each(names)

    async def _parameter_names(self, caller: Admitted, typed: Typed) -> list[Choice]:
        step = (await self.settings.pipeline(caller)).find(typed.get("step", ""))
        return [
            Choice(
                parameter.name,
                f"{parameter.name}: {tr(parameter.description) or parameter.allowed}",
            )
            for parameter in self.plugins.catalog.find(step.name).parameters
        ]

    async def _parameter_values(self, caller: Admitted, typed: Typed) -> list[Choice]:
        step = (await self.settings.pipeline(caller)).find(typed.get("step", ""))
        for parameter in self.plugins.catalog.find(step.name).parameters:
            if parameter.name == values.unlabelled(typed.get("name", "")):
                offered = [step.values[parameter.name], *parameter.examples]
                if parameter.named_kind:
                    names = await self.named.names(caller.location, parameter.named_kind)
                    offered += [f'"@{name}"' for name in names]
                return [Choice(text) for text in dict.fromkeys(offered)]
        return []

    _STEP = Option("step", "A step's name or position", complete=_present_steps)

    @command("pipeline show", "Show this channel's sampling pipeline")
    async def show(self, caller: Admitted) -> CommandResult:
        return await self._show_saved(caller)

    @command(
        "pipeline set",
        "Replace the whole pipeline",
        Option("text", f"Such as {BUILT_IN_PRESETS['creative']}", complete=_next_steps),
        rank=Rank.TUNER,
    )
    async def set_text(self, caller: Admitted, text: str) -> CommandResult:
        pipeline = await self.plugins.parse(caller.person.id, text.strip().strip("`｀"))
        await self.settings.replace_pipeline(caller, pipeline)
        return self.show_pipeline(caller, pipeline, tr("The pipeline is now:"))

    @command("pipeline edit", "Edit the pipeline as text", rank=Rank.TUNER)
    async def edit(self, caller: Admitted) -> CommandResult:
        text = caller.settings.pipeline
        form = Form(tr("Sampling pipeline"), text, "pipeline set")
        return CommandResult(
            tr("Change this text and give it to /pipeline set:"), Code(text), form=form
        )

    @command(
        "pipeline add",
        "Add a step, or replace the picker",
        Option("step", "Such as min_p(0.05)", complete=_new_steps),
        Option("position", "From 1; else its default position", False, complete=_insertion_points),
        rank=Rank.TUNER,
    )
    async def add(self, caller: Admitted, step: str, position: str = "") -> CommandResult:
        text = _without_summary(self.plugins.catalog, step)
        if _is_value(self.plugins.catalog, text, position):
            # Reading the two as one gives the refusal that has the right spelling.
            text = f"{text} {position}"
        new, *more = await self.plugins.parse_steps(caller.person.id, text)
        if more or "->" in plain(position):
            raise ChatError(tr("Add one step at a time, or give the whole text to /pipeline set."))
        _, after = await self.settings.edit_pipeline(caller, editing.add, new, position)
        done = (
            tr("The picker is now {name}.", name=new.name)
            if new.is_picker
            else tr("Added {name}.", name=new.name)
        )
        return self.show_pipeline(caller, after, done)

    @command("pipeline remove", "Remove a step", _STEP, rank=Rank.TUNER, deletes=True)
    async def remove(self, caller: Admitted, step: str) -> CommandResult:
        before, after = await self.settings.edit_pipeline(caller, editing.remove, step)
        return self.show_pipeline(caller, after, tr("Removed {name}.", name=before.find(step).name))

    @command(
        "pipeline move",
        "Move a step",
        _STEP,
        Option("position", "Its new position, from 1", complete=_move_targets),
        rank=Rank.TUNER,
    )
    async def move(self, caller: Admitted, step: str, position: str) -> CommandResult:
        before, after = await self.settings.edit_pipeline(caller, editing.move, step, position)
        return self.show_pipeline(caller, after, tr("Moved {name}.", name=before.find(step).name))

    @command(
        "pipeline param",
        "Change one parameter of a step",
        _STEP,
        Option("name", "The parameter", complete=_parameter_names),
        Option("value", "Its new value; lists and maps as in JSON", complete=_parameter_values),
        rank=Rank.TUNER,
    )
    async def set_parameter(
        self, caller: Admitted, step: str, name: str, value: str
    ) -> CommandResult:
        name = values.unlabelled(name)
        _, after = await self.settings.edit_pipeline(
            caller, with_parameter, step, name, value, values.number(value)
        )
        return self.show_pipeline(
            caller, after, tr("Set {name} to {value}.", name=name, value=clip(value))
        )

    @command("pipeline reset", "Go back to the inherited pipeline", rank=Rank.TUNER, deletes=True)
    async def reset(self, caller: Admitted) -> CommandResult:
        await self.settings.clear(caller.location, "pipeline")
        return await self._show_saved(caller, tr("Back to the inherited pipeline:"))

    @command("pipeline undo", "Undo the last change to the pipeline", rank=Rank.TUNER, deletes=True)
    async def undo(self, caller: Admitted) -> CommandResult:
        await self.settings.undo_pipeline(caller.location)
        return await self._show_saved(caller, tr("Undone. The pipeline is now:"))

    async def _show_saved(self, caller: Admitted, lead: str = "") -> CommandResult:
        """The pipeline as it is stored now, even if it no longer parses."""
        text = (await self.settings.resolve(caller.location)).pipeline
        try:
            pipeline = await self.plugins.parse_saved(caller.person.id, text)
            await self.named.resolve(caller.location, text)
            return self.show_pipeline(caller, pipeline, lead)
        except ChatError as error:
            return CommandResult(lead, Code(text), str(error))


def _without_summary(catalog: Catalog, text: str) -> str:
    """The step in a completion's label, which goes on with a summary and may be submitted whole."""
    for step in catalog.steps.values():
        if text.startswith(f"{step.example}: "):
            return step.example
    return re.sub(r'^([^"]*?): [A-Z\u4e00-\u9fff].*', r"\1", text)


def _is_value(catalog: Catalog, step: str, position: str) -> bool:
    """Whether the position is the step's value, as in "/pipeline add temperature 0.8"."""
    name, number = plain(step).strip().lower(), plain(position).strip()
    if not (re.fullmatch(r"[\w-]+", name) and re.fullmatch(r"=?\s*-?[.,]?\d[\d.,\s]*", number)):
        return False
    known = catalog.steps.get(name)
    needs_value = not known or any(parameter.default is None for parameter in known.parameters)
    return needs_value or not number.isdecimal()


def _before_each(names: Sequence[str]) -> list[Choice]:
    numbered = enumerate(names, start=1)
    return [
        Choice(str(position), tr("{position}: before {name}", position=position, name=name))
        for position, name in numbered
    ]
