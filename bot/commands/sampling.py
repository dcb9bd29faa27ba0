"""The shortcuts for the default pipeline's steps."""

from ...strategies import Step
from ...strategies.pipeline import editing
from ...strategies.pipeline.parameters import parameters_of
from ...strategies.steps.cuts import TopK, TopP
from ...strategies.steps.penalties import RepetitionPenalty
from ...strategies.steps.temperature import Temperature
from ..chat.caller import Rank
from . import values
from .changes import edit_pipeline, show_pipeline
from .command import Call, Option, Topic, offer
from .result import CommandResult

topic = Topic("Sampling")


def _value_option(kind: type[Step], meaning: str = "") -> Option:
    parameter = parameters_of(kind)[0]
    description = f"{parameter.allowed.capitalize()}. {meaning or parameter.description}"
    return Option("value", description, complete=offer(*parameter.examples))


async def _set_value(call: Call, kind: type[Step], text: str) -> CommandResult:
    value = values.number(text)
    _, after = await edit_pipeline(call, lambda pipeline: editing.set_value(pipeline, kind, value))
    return await show_pipeline(call, after, f"Set {kind.name} to {value}.")


@topic.command(
    "settemp",
    "Set the temperature: lower is steadier, higher is wilder",
    _value_option(Temperature, "0 is greedy"),
    rank=Rank.PLAYER,
)
async def set_temperature(call: Call, value: str) -> CommandResult:
    number = values.number(value)
    before, after = await edit_pipeline(call, lambda old: editing.set_temperature(old, number))
    if editing.is_greedy(after):
        return await show_pipeline(call, after, "Temperature 0 means greedy, so greedy is now on.")
    switched = " Greedy is now off." if editing.is_greedy(before) else ""
    return await show_pipeline(call, after, f"Set temperature to {number}.{switched}")


@topic.command(
    "settopk", "Keep only the k most likely tokens", _value_option(TopK), rank=Rank.PLAYER
)
async def set_top_k(call: Call, value: str) -> CommandResult:
    return await _set_value(call, TopK, value)


@topic.command(
    "settopp",
    "Keep only the most likely tokens, up to a total probability",
    _value_option(TopP),
    rank=Rank.PLAYER,
)
async def set_top_p(call: Call, value: str) -> CommandResult:
    return await _set_value(call, TopP, value)


@topic.command(
    "setpenalty", "Set the repetition penalty", _value_option(RepetitionPenalty), rank=Rank.PLAYER
)
async def set_penalty(call: Call, value: str) -> CommandResult:
    return await _set_value(call, RepetitionPenalty, value)


@topic.command(
    "setgreedy",
    "Always take the most likely token, or go back to drawing",
    Option("value", "true or false", kind="flag"),
    rank=Rank.PLAYER,
)
async def set_greedy(call: Call, value: str) -> CommandResult:
    greedy = values.flag(value)
    _, after = await edit_pipeline(call, lambda pipeline: editing.set_greedy(pipeline, greedy))
    return await show_pipeline(call, after, f"Greedy is {'on' if greedy else 'off'}.")
