"""Which model answers, and how the bot is doing."""

from collections.abc import Mapping

from ..chat.caller import Rank
from .command import Call, Choice, Option, Topic
from .result import Code, CommandResult
from .settings import change_setting

topic = Topic("Models")


async def _names(call: Call, typed: Mapping[str, str]) -> list[Choice]:
    return [Choice(name, _describe(call, name)) for name in call.service.models.entries]


@topic.command(
    "model",
    "List the models, or choose this channel's",
    Option("name", "One of the operator's models, or default", required=False, complete=_names),
)
async def model(call: Call, name: str = "") -> CommandResult:
    if not name:
        current = (await call.settings()).model or call.service.models.default
        names = call.service.models.entries
        lines = [f"{'*' if one == current else ' '} {_describe(call, one)}" for one in names]
        return CommandResult(Code("\n".join(lines)), "/model NAME chooses one for this channel.")
    call.require(Rank.PLAYER)
    answer = await change_setting(call, call.location, "model", name)
    loading = "" if await call.loaded_model() else " The model starts with the next message."
    return CommandResult(*answer.blocks, f"The conversation goes on.{loading}")


@topic.command("status", "Show the queue, speed and failures", rank=Rank.MANAGER, private=True)
async def status(call: Call) -> CommandResult:
    models = [f"model {_describe(call, name)}" for name in call.service.models.entries]
    return CommandResult(
        "Since the bot started:", Code("\n".join(call.service.metrics.summary() + models))
    )


def _describe(call: Call, name: str) -> str:
    listing, state = call.service.models.entries[name], call.service.models.state(name)
    return f"{name}: {listing.model} ({listing.kind}, {state})"
