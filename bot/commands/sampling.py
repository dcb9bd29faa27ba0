"""Commands that set one value of the default pipeline's steps."""

from dataclasses import dataclass

from ...config.language import ENGLISH, sentences, speaking, tr
from ...strategies import Step
from ...strategies.pipeline import editing
from ...strategies.pipeline.parameters import parameters_of
from ...strategies.steps.cuts import TopK, TopP
from ...strategies.steps.penalties import RepetitionPenalty
from ...strategies.steps.pickers import Greedy
from ...strategies.steps.temperature import Temperature
from ..chat.caller import Admitted, Rank
from . import values
from .command import Option, command, offer
from .pipeline import PipelineGroup
from .result import CommandResult


def _value_option(kind: type[Step], meaning: str = "") -> Option:
    # A declaration is in English, whatever the language while it is imported.
    with speaking(ENGLISH):
        parameter = parameters_of(kind)[0]
    description = f"{parameter.allowed.capitalize()}. {meaning or parameter.description}"
    return Option("value", description, complete=offer(*parameter.examples))


@dataclass
class SamplingCommands(PipelineGroup):
    """/settemp and the other shortcuts."""

    title = "Sampling"

    @command(
        "settemp",
        "Set the temperature: lower is steadier, higher is wilder",
        _value_option(Temperature, "0 is greedy"),
        step=Temperature.name,
        rank=Rank.TUNER,
    )
    async def set_temperature(self, caller: Admitted, value: str) -> CommandResult:
        number = values.number(value)
        before, after = await self.settings.edit_pipeline(caller, editing.set_temperature, number)
        lead = tr("Set {name} to {value}.", name="temperature", value=number)
        if after.is_greedy:
            lead = tr("Temperature 0 means greedy, so greedy is now on.")
        elif before.is_greedy:
            lead = sentences(lead, tr("Greedy is now off."))
        return self.show_pipeline(caller, after, lead)

    @command(
        "settopk",
        "Keep only the k most likely tokens",
        _value_option(TopK),
        step=TopK.name,
        rank=Rank.TUNER,
    )
    async def set_top_k(self, caller: Admitted, value: str) -> CommandResult:
        return await self._set_value(caller, TopK, value)

    @command(
        "settopp",
        "Keep only the most likely tokens, up to a total probability",
        _value_option(TopP),
        step=TopP.name,
        rank=Rank.TUNER,
    )
    async def set_top_p(self, caller: Admitted, value: str) -> CommandResult:
        return await self._set_value(caller, TopP, value)

    @command(
        "setpenalty",
        "Set the repetition penalty",
        _value_option(RepetitionPenalty),
        step=RepetitionPenalty.name,
        rank=Rank.TUNER,
    )
    async def set_penalty(self, caller: Admitted, value: str) -> CommandResult:
        return await self._set_value(caller, RepetitionPenalty, value)

    @command(
        "setgreedy",
        "Always take the most likely token, or go back to drawing",
        Option("value", "true or false", kind="flag"),
        step=Greedy.name,
        rank=Rank.TUNER,
    )
    async def set_greedy(self, caller: Admitted, value: str) -> CommandResult:
        greedy = values.flag(value)
        _, after = await self.settings.edit_pipeline(caller, editing.set_greedy, greedy)
        return self.show_pipeline(
            caller, after, tr("Greedy is on.") if greedy else tr("Greedy is off.")
        )

    async def _set_value(self, caller: Admitted, kind: type[Step], text: str) -> CommandResult:
        value = values.number(text)
        _, after = await self.settings.edit_pipeline(caller, editing.set_value, kind, value)
        return self.show_pipeline(
            caller, after, tr("Set {name} to {value}.", name=kind.name, value=value)
        )
