"""Commands about which model answers, and how the bot is doing."""

from dataclasses import dataclass

from ...config.language import sentences, tr
from ...model.metrics import Metrics
from ..chat.caller import Admitted, Rank
from .command import Choice, Option, Typed, command, offer, require_rank
from .result import Code, CommandResult
from .settings import SettingGroup


@dataclass
class ModelCommands(SettingGroup):
    """/model, /setthinking and /status."""

    title = "Models"
    metrics: Metrics

    async def _names(self, caller: Admitted, typed: Typed) -> list[Choice]:
        return [Choice(name, self._describe(name)) for name in self.models.entries]

    @command(
        "model",
        "List the models, or choose this channel's",
        Option("name", "One of the operator's models, or default", required=False, complete=_names),
    )
    async def model(self, caller: Admitted, name: str = "") -> CommandResult:
        if not name:
            current = caller.settings.model or self.models.default
            lines = [
                f"{'*' if known == current else ' '} {self._describe(known)}"
                for known in self.models.entries
            ]
            return CommandResult(
                Code("\n".join(lines)), tr("/model NAME chooses one for this channel.")
            )
        require_rank(caller, Rank.TUNER)
        result = await self.change(caller, caller.location, "model", name)
        outlook = tr("The conversation goes on.")
        if not self.settings.loaded_model(await self.settings.resolve(caller.location)):
            outlook = sentences(outlook, tr("The model starts with the next message."))
        return CommandResult(*result.blocks, outlook)

    @command(
        "setthinking",
        "Set whether the model reasons before it answers",
        Option("value", "on, off or default", complete=offer("on", "off", "default")),
        rank=Rank.TUNER,
    )
    async def set_thinking(self, caller: Admitted, value: str) -> CommandResult:
        return await self.change(caller, caller.location, "thinking", value)

    @command("status", "Show the queue, speed and failures", rank=Rank.MANAGER, private=True)
    async def status(self, caller: Admitted) -> CommandResult:
        models = [
            tr("model {description}", description=self._describe(name))
            for name in self.models.entries
        ]
        return CommandResult(
            tr("Since the bot started:"), Code("\n".join(self.metrics.summary() + models))
        )

    def _describe(self, name: str) -> str:
        entry = self.models.entries[name]
        return f"{name}: {entry.model} ({entry.kind}, {tr(self.models.state(name))})"
