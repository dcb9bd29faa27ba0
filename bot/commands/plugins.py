"""Commands about the available steps, and the plugins that supply them."""

import dataclasses
from collections.abc import Collection
from dataclasses import dataclass

from ...config.language import marked, sentences, tr
from ...config.schema import LiveConfig
from ...model.pool import ModelPool
from ...strategies.errors import clip
from ...strategies.pipeline.fullwidth import plain_word
from ..chat.caller import Admitted
from ..chat.plugins import Plugins
from ..sandbox.catalog import Catalog, PluginInfo, StepInfo
from .command import Choice, CommandGroup, Option, Typed, command
from .result import Code, CommandResult


@dataclass
class PluginCommands(CommandGroup):
    """/steps and /plugins."""

    title = "Steps and plugins"
    plugins: Plugins
    models: ModelPool
    config: LiveConfig

    async def _step_names(self, caller: Admitted, typed: Typed) -> list[Choice]:
        return [Choice(name) for name in self.plugins.catalog.steps]

    _NAME = Option("name", "A step", required=False, complete=_step_names)

    @command("steps", "List the steps, or explain one", _NAME, private=True)
    async def steps(self, caller: Admitted, name: str = "") -> CommandResult:
        off = self.models.switched_off
        if name:
            step = self.plugins.catalog.find(plain_word(name).partition("(")[0])
            return CommandResult(*describe_step(step, off))
        blocks: list[str | Code] = []
        for plugin in self.plugins.catalog.plugins:
            steps = map(self.plugins.catalog.find, plugin.steps)
            lines = [f"{_title(step, off)}: {clip(tr(step.summary), 120)}" for step in steps]
            if lines:
                blocks += [_heading(plugin.source.name), Code("\n".join(lines))]
        closing = tr("/steps NAME explains one, and /pipeline add puts it to use.")
        return CommandResult(*blocks, closing)

    # Its name in release 0.1.0.
    strategies = dataclasses.replace(
        steps, name="strategies", summary=marked("Another name for /steps")
    )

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
        lead = tr("Reloaded, with failures:") if self.plugins.catalog.failures else tr("Reloaded:")
        return CommandResult(lead, Code(plugin_report(self.plugins.catalog)))


def describe_step(step: StepInfo, switched_off: Collection[str] = ()) -> list[str | Code]:
    parameters = [
        sentences(
            tr("{name}: {allowed}.", name=parameter.name, allowed=parameter.allowed),
            tr(parameter.description),
        )
        for parameter in step.parameters
    ]
    return [
        f"{_title(step, switched_off)}: {tr(step.summary)}",
        *map(tr, step.details),
        Code("\n".join([step.signature, *parameters])),
        tr("Example: {command}", command=f"/pipeline add {step.example}"),
        _origin(step.plugin),
        tr("Credit: {credit}.", credit=step.credit) if step.credit else "",
    ]


def plugin_report(catalog: Catalog, switched_off: Collection[str] = ()) -> str:
    loaded = [
        tr("loaded {name}: {contents}", name=plugin.source.name, contents=_contents(plugin))
        for plugin in catalog.plugins
    ]
    failed = [
        tr("failed {name}: {problem}", name=name, problem=problem)
        for name, problem in catalog.failures
    ]
    replaced = [
        tr(
            "note: {name} of {plugin} takes the place of the built-in {name}",
            name=name,
            plugin=catalog.find(name).plugin,
        )
        for name in catalog.replaced
    ]
    off = [tr("switched off: {name}", name=name) for name in switched_off]
    return "\n".join([*loaded, *replaced, *failed, *off])


def _contents(plugin: PluginInfo) -> str:
    metrics = [tr("{name} (metric)", name=name) for name in plugin.metrics]
    return ", ".join([*plugin.steps, *metrics])


def _title(step: StepInfo, switched_off: Collection[str]) -> str:
    title = tr("{step} (picker)", step=step.name) if step.is_picker else step.name
    return tr("{step} (switched off)", step=title) if step.name in switched_off else title


def _heading(plugin: str) -> str:
    if plugin == "built-in":
        return tr("From the built-in plugin:")
    return tr("From the plugin {plugin}:", plugin=plugin)


def _origin(plugin: str) -> str:
    if plugin == "built-in":
        return tr("From the built-in plugin.")
    return tr("From the plugin {plugin}.", plugin=plugin)
