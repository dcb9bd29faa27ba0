"""Showing and editing a channel's pipeline, with completion."""

import re
from collections.abc import Mapping

from ...strategies import Picker, Step
from ...strategies.errors import clip
from ...strategies.pipeline import editing
from ...strategies.pipeline.parameters import example_call, parameters_of, show_value, values_of
from ...strategies.pipeline.parser import read_value
from ...strategies.pipeline.pipeline import Pipeline, show_step
from ...strategies.presets import BUILT_IN_PRESETS
from ...strategies.reference import summary
from ..chat.caller import Rank
from ..chat.errors import ChatError
from . import values
from .changes import edit_pipeline, replace_pipeline, show_pipeline
from .command import Call, Choice, Option, Topic
from .result import Code, CommandResult, Form

topic = Topic("Pipeline")


async def _new_steps(call: Call, typed: Mapping[str, str]) -> list[Choice]:
    text = typed.get("step", "")
    return _keyword_choices(call, text) or [
        Choice(example_call(kind), f"{example_call(kind)}: {summary(kind)}")
        for kind in call.service.registry.steps.values()
    ]


async def _next_steps(call: Call, typed: Mapping[str, str]) -> list[Choice]:
    """The text so far, with its last step completed."""
    text = typed.get("text", "")
    head = text.removesuffix(text.rpartition("->")[2].lstrip())
    kinds = call.service.registry.steps.values()
    return _keyword_choices(call, text) or [Choice(head + example_call(kind)) for kind in kinds]


def _keyword_choices(call: Call, text: str) -> list[Choice]:
    """Inside an open bracket, the text so far with each of the step's parameters named."""
    found = re.search(r"(\w+)\((?:[^()]*,)?\s*(\w*)$", text[-200:])
    kind = call.service.registry.steps.get(found[1].lower()) if found else None
    if not (found and kind):
        return []
    head = text[: len(text) - len(found[2])]
    return [Choice(f"{head}{parameter.name}=") for parameter in parameters_of(kind)]


async def _present_steps(call: Call, typed: Mapping[str, str]) -> list[Choice]:
    """By name, or by position for a step's later appearances."""
    steps = (await call.pipeline()).steps
    names = [step.name for step in steps]
    return [
        Choice(
            step.name if names.index(step.name) == n else str(n + 1), f"{n + 1}: {show_step(step)}"
        )
        for n, step in enumerate(steps)
    ]


async def _insertion_points(call: Call, typed: Mapping[str, str]) -> list[Choice]:
    return _before_each((await call.pipeline()).steps)


async def _move_targets(call: Call, typed: Mapping[str, str]) -> list[Choice]:
    return _before_each(editing.remove(await call.pipeline(), typed.get("step", "")).steps)


def _before_each(steps: tuple[Step, ...]) -> list[Choice]:
    return [Choice(str(n), f"{n}: before {step.name}") for n, step in enumerate(steps, start=1)]


async def _chosen_step(call: Call, typed: Mapping[str, str]) -> Step:
    pipeline = await call.pipeline()
    return pipeline.steps[editing.find(pipeline, typed.get("step", ""))]


async def _parameter_names(call: Call, typed: Mapping[str, str]) -> list[Choice]:
    parameters = parameters_of(type(await _chosen_step(call, typed)))
    return [Choice(one.name, f"{one.name}: {one.description or one.allowed}") for one in parameters]


async def _parameter_values(call: Call, typed: Mapping[str, str]) -> list[Choice]:
    step, name = await _chosen_step(call, typed), _parameter_name(typed.get("name", ""))
    examples = [one.examples for one in parameters_of(type(step)) if one.name == name]
    offered = [values_of(step)[name], *examples[0]] if examples else []
    return [Choice(text) for text in dict.fromkeys(map(show_value, offered))]


def _parameter_name(text: str) -> str:
    return text.partition(":")[0].strip()


_STEP = Option("step", "A step's name or position", complete=_present_steps)


@topic.command("pipeline show", "Show this channel's sampling pipeline")
async def show(call: Call) -> CommandResult:
    text = (await call.settings()).pipeline
    try:
        return await show_pipeline(call, call.service.parse_saved(text))
    except ChatError as error:
        return CommandResult(Code(text), str(error))


@topic.command(
    "pipeline set",
    "Replace the whole pipeline",
    Option("text", f"Such as {BUILT_IN_PRESETS['creative']}", complete=_next_steps),
    rank=Rank.PLAYER,
)
async def set_text(call: Call, text: str) -> CommandResult:
    pipeline = call.service.registry.parse(text.strip().strip("`"))
    await replace_pipeline(call, pipeline)
    return await show_pipeline(call, pipeline, "The pipeline is now:")


@topic.command("pipeline edit", "Edit the pipeline as text", rank=Rank.PLAYER)
async def edit(call: Call) -> CommandResult:
    text = (await call.settings()).pipeline
    form = Form("Sampling pipeline", text, "pipeline set")
    return CommandResult("Change this text and give it to /pipeline set:", Code(text), form=form)


@topic.command(
    "pipeline add",
    "Add a step, or replace the picker",
    Option("step", "Such as min_p(0.05)", complete=_new_steps),
    Option("position", "From 1; else its default place", False, complete=_insertion_points),
    rank=Rank.PLAYER,
)
async def add(call: Call, step: str, position: str | None = None) -> CommandResult:
    # Discord sometimes submits a choice's label, which goes on with the step's summary.
    new, *more = call.service.registry.build_steps(re.sub(r'^([^"]*?): [A-Z].*', r"\1", step))
    if more or "->" in (position or ""):
        raise ChatError("Add one step at a time, or give the whole text to /pipeline set.")
    _, after = await edit_pipeline(call, lambda pipeline: editing.add(pipeline, new, position))
    done = f"The picker is now {new.name}." if isinstance(new, Picker) else f"Added {new.name}."
    return await show_pipeline(call, after, done)


@topic.command("pipeline remove", "Remove a step", _STEP, rank=Rank.PLAYER)
async def remove(call: Call, step: str) -> CommandResult:
    before, after = await edit_pipeline(call, lambda pipeline: editing.remove(pipeline, step))
    return await show_pipeline(
        call, after, f"Removed {before.steps[editing.find(before, step)].name}."
    )


@topic.command(
    "pipeline move",
    "Move a step",
    _STEP,
    Option("position", "Its new position, from 1", complete=_move_targets),
    rank=Rank.PLAYER,
)
async def move(call: Call, step: str, position: str) -> CommandResult:
    before, after = await edit_pipeline(call, lambda old: editing.move(old, step, position))
    return await show_pipeline(
        call, after, f"Moved {before.steps[editing.find(before, step)].name}."
    )


@topic.command(
    "pipeline param",
    "Change one parameter of a step",
    _STEP,
    Option("name", "The parameter", complete=_parameter_names),
    Option("value", "Its new value; lists and maps as in JSON", complete=_parameter_values),
    rank=Rank.PLAYER,
)
async def change_parameter(call: Call, step: str, name: str, value: str) -> CommandResult:
    name = _parameter_name(name)

    def change(pipeline: Pipeline) -> Pipeline:
        index = editing.find(pipeline, step)
        current = values_of(pipeline.steps[index])
        key = next((known for known in current if known.lower() == name.lower()), name)
        if isinstance(current.get(key), str) and not isinstance(read_value(value), str):
            return editing.change(pipeline, index, {key: value.strip()})
        return editing.change(pipeline, index, {key: values.number(value)})

    _, after = await edit_pipeline(call, change)
    return await show_pipeline(call, after, f"Set {name} to {clip(value)}.")


@topic.command("pipeline reset", "Go back to the inherited pipeline", rank=Rank.PLAYER)
async def reset(call: Call) -> CommandResult:
    async with call.service.locks[call.location.conversation]:
        await call.service.storage.settings.clear(call.location, "pipeline")
    return CommandResult("Back to the inherited pipeline:", *(await show(call)).blocks)


@topic.command("pipeline undo", "Undo the last change to the pipeline", rank=Rank.PLAYER)
async def undo(call: Call) -> CommandResult:
    async with call.service.locks[call.location.conversation]:
        if not await call.service.storage.settings.undo_pipeline(call.location):
            raise ChatError("There is no change to undo here.")
    return CommandResult("Undone. The pipeline is now:", *(await show(call)).blocks)
