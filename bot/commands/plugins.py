"""Commands about the available steps, and the plugins that supply them."""

from collections.abc import Collection
from dataclasses import dataclass

from ...config.schema import LiveConfig
from ...model.pool import ModelPool
from ...strategies import Picker, Registry, Step, reference
from ...strategies.errors import clip
from ...strategies.pipeline.parameters import example_call, parameters_of
from ..chat.caller import Admitted
from ..chat.plugins import Plugins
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
        return [Choice(name) for name in self.plugins.registry.steps]

    @command(
        "strategies",
        "List the sampling steps, or explain one",
        Option("name", "A step", required=False, complete=_step_names),
        private=True,
    )
    async def strategies(self, caller: Admitted, name: str = "") -> CommandResult:
        if name:
            return self._explain(self.plugins.registry.find(name.strip().lower().partition("(")[0]))
        blocks: list[str | Code] = []
        for plugin in self.plugins.registry.plugins:
            lines = [
                f"{self._title(kind)}: {clip(reference.summary(kind), 120)}"
                for kind in plugin.steps
            ]
            blocks += [f"{_supplier(plugin.source.name)}:", Code("\n".join(lines))]
        closing = "/strategies NAME explains one, and /pipeline add puts it to use."
        return CommandResult(*blocks, closing)

    @command(
        "plugins list", "List the plugins that loaded or failed", owner_only=True, private=True
    )
    async def list_plugins(self, caller: Admitted) -> CommandResult:
        return CommandResult(Code(plugin_report(self.plugins.registry, self.models.switched_off)))

    @command(
        "plugins reload",
        "Load the plugins' code again, without a restart",
        owner_only=True,
        private=True,
    )
    async def reload(self, caller: Admitted) -> CommandResult:
        await self.plugins.reload(self.config.current)
        lead = "Reloaded, with failures:" if self.plugins.registry.failures else "Reloaded:"
        return CommandResult(lead, Code(plugin_report(self.plugins.registry)))

    def _explain(self, kind: type[Step]) -> CommandResult:
        parameters = [
            f"{parameter.name}: {parameter.allowed}. {parameter.description}".strip()
            for parameter in parameters_of(kind)
        ]
        return CommandResult(
            f"{self._title(kind)}: {reference.summary(kind)}",
            *reference.details(kind),
            Code("\n".join([reference.signature(kind), *parameters])),
            f"Example: /pipeline add {example_call(kind)}",
            f"{_supplier(self.plugins.registry.suppliers[kind.name].source.name)}.",
            f"Credit: {kind.credit}." if kind.credit else "",
        )

    def _title(self, kind: type[Step]) -> str:
        picker = " (picker)" if issubclass(kind, Picker) else ""
        off = " (switched off)" if kind.name in self.models.switched_off else ""
        return kind.name + picker + off


def plugin_report(registry: Registry, switched_off: Collection[str] = ()) -> str:
    loaded = [
        f"loaded {plugin.source.name}: {', '.join(kind.name for kind in plugin.steps)}"
        for plugin in registry.plugins
    ]
    failed = [f"failed {name}: {problem}" for name, problem in registry.failures]
    return "\n".join([*loaded, *failed, *(f"switched off: {name}" for name in switched_off)])


def _supplier(plugin: str) -> str:
    return "From the built-in plugin" if plugin == "built-in" else f"From the plugin {plugin}"
