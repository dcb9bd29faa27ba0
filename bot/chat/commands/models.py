"""Which model answers, and how the bot is doing."""

from collections.abc import Mapping

from ..answer import Answer, Code
from ..caller import Rank
from ..command import Call, Choice, Option, Topic
from .settings import change_setting

topic = Topic("Models")


async def _names(call: Call, typed: Mapping[str, str]) -> list[Choice]:
    return [Choice(name, _describe(call, name)) for name in call.service.models.listings]


@topic.command(
    "model",
    "List the models, or choose this channel's",
    Option("name", "One of the operator's models, or default", required=False, complete=_names),
)
async def model(call: Call, name: str = "") -> Answer:
    if not name:
        current = (await call.settings()).model or call.service.models.default
        names = call.service.models.listings
        lines = [f"{'*' if one == current else ' '} {_describe(call, one)}" for one in names]
        return Answer(Code("\n".join(lines)), "/model NAME chooses one for this channel.")
    call.require(Rank.PLAYER)
    answer = await change_setting(call, call.place, "model", name)
    loading = "" if await call.loaded_model() else " The model starts with the next message."
    return Answer(*answer.blocks, f"The conversation goes on.{loading}")


@topic.command("status", "Show the queue, speed and failures", rank=Rank.MANAGER, private=True)
async def status(call: Call) -> Answer:
    models = [f"model {_describe(call, name)}" for name in call.service.models.listings]
    return Answer(
        "Since the bot started:", Code("\n".join(call.service.metrics.summary() + models))
    )


def _describe(call: Call, name: str) -> str:
    listing, state = call.service.models.listings[name], call.service.models.state(name)
    return f"{name}: {listing.model} ({listing.kind}, {state})"
