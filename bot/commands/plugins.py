"""Commands about the available steps, and the plugins that supply them."""

from collections.abc import Collection
from dataclasses import dataclass

from ...config.language import tr
from ...config.schema import LiveConfig
from ...model.pool import ModelPool
from ...strategies.errors import clip
from ..chat.caller import Admitted
from ..chat.plugins import Plugins
from ..sandbox.catalog import Catalog, PluginInfo, StepInfo
from .command import Choice, CommandGroup, Option, Typed, command
from .result import Code, CommandResult


@dataclass
class PluginCommands(CommandGroup):
    """/strategies and /plugins."""

    title = "Steps and plugins"
    plugins: Plugins
    models: ModelPool
    config: LiveConfig

    async def _step_names(self, caller: Admitted, typed: Typed) -> list[Choice]:
        return [Choice(name) for name in self.plugins.catalog.steps]

    @command(
        "strategies",
        "List the sampling steps, or explain one",
        Option("name", "A step", required=False, complete=_step_names),
        private=True,
    )
    async def strategies(self, caller: Admitted, name: str = "") -> CommandResult:
        if name:
            return self._explain(self.plugins.catalog.find(name.strip().lower().partition("(")[0]))
        blocks: list[str | Code] = []
        for plugin in self.plugins.catalog.plugins:
            steps = map(self.plugins.catalog.find, plugin.steps)
            lines = [f"{self._title(step)}: {clip(step.summary, 120)}" for step in steps]
            if lines:
                blocks += [f"{_supplier(plugin.source.name)}:", Code("\n".join(lines))]
        closing = "/strategies NAME explains one, and /pipeline add puts it to use."
        return CommandResult(*blocks, closing)

    @command(
        "plugins list", "List the plugins that loaded or failed", owner_only=True, private=True
    )
    async def list_plugins(self, caller: Admitted) -> CommandResult:
        return CommandResult(Code(plugin_report(self.plugins.catalog, self.models.switched_off)))

    @command(
        "plugins reload",
        "Load the plugins' code again, without a restart",
        owner_only=True,
        private=True,
    )
    async def reload(self, caller: Admitted) -> CommandResult:
        await self.plugins.reload(self.config.current)
        lead = "Reloaded, with failures:" if self.plugins.catalog.failures else "Reloaded:"
        return CommandResult(lead, Code(plugin_report(self.plugins.catalog)))

    def _explain(self, step: StepInfo) -> CommandResult:
        parameters = [
            f"{parameter.name}: {parameter.allowed}. {parameter.description}".strip()
            for parameter in step.parameters
        ]
        return CommandResult(
            f"{self._title(step)}: {step.summary}",
            *step.details,
            Code("\n".join([step.signature, *parameters])),
            f"Example: /pipeline add {step.example}",
            f"{_supplier(step.plugin)}.",
            f"Credit: {step.credit}." if step.credit else "",
        )

    def _title(self, step: StepInfo) -> str:
        picker = " (picker)" if step.is_picker else ""
        off = " (switched off)" if step.name in self.models.switched_off else ""
        return step.name + picker + off


def plugin_report(catalog: Catalog, switched_off: Collection[str] = ()) -> str:
    loaded = [f"loaded {plugin.source.name}: {_contents(plugin)}" for plugin in catalog.plugins]
    failed = [f"failed {name}: {problem}" for name, problem in catalog.failures]
    replaced = [
        f"note: {name} of {catalog.find(name).plugin} takes the place of the built-in {name}"
        for name in catalog.replaced
    ]
    off = [f"switched off: {name}" for name in switched_off]
    return "\n".join([*loaded, *replaced, *failed, *off])


def _contents(plugin: PluginInfo) -> str:
    metrics = [tr("{name} (metric)", name=name) for name in plugin.metrics]
    return ", ".join([*plugin.steps, *metrics])


def _supplier(plugin: str) -> str:
    return "From the built-in plugin" if plugin == "built-in" else f"From the plugin {plugin}"
