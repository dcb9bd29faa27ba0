"""The steps that are available, and the plugins that supply them."""

from collections.abc import Collection, Mapping

from ...strategies import Picker, Registry, Step, reference
from ...strategies.errors import clip
from ...strategies.pipeline.parameters import example_call, parameters_of
from .command import Call, Choice, Option, Topic
from .result import Code, CommandResult

topic = Topic("Steps and plugins")


async def _step_names(call: Call, typed: Mapping[str, str]) -> list[Choice]:
    return [Choice(name) for name in call.service.registry.steps]


@topic.command(
    "strategies",
    "List the sampling steps, or explain one",
    Option("name", "A step", required=False, complete=_step_names),
    private=True,
)
async def strategies(call: Call, name: str = "") -> CommandResult:
    registry = call.service.registry
    if name:
        return _explain(call, registry.find(name.strip().lower().partition("(")[0]))
    blocks: list[str | Code] = []
    for plugin in registry.plugins:
        lines = [
            f"{_title(call, kind)}: {clip(reference.summary(kind), 120)}" for kind in plugin.steps
        ]
        blocks += [f"{_supplier(plugin.source.name)}:", Code("\n".join(lines))]
    return CommandResult(
        *blocks, "/strategies NAME explains one, and /pipeline add puts it to use."
    )


@topic.command(
    "plugins list", "List the plugins that loaded or failed", owner_only=True, private=True
)
async def list_plugins(call: Call) -> CommandResult:
    return CommandResult(
        Code(plugin_report(call.service.registry, call.service.models.switched_off))
    )


@topic.command(
    "plugins reload",
    "Load the plugins' code again, without a restart",
    owner_only=True,
    private=True,
)
async def reload(call: Call) -> CommandResult:
    await call.service.reload_plugins()
    lead = "Reloaded, with failures:" if call.service.registry.failures else "Reloaded:"
    return CommandResult(lead, *(await list_plugins(call)).blocks)


def plugin_report(registry: Registry, switched_off: Collection[str] = ()) -> str:
    loaded = [
        f"loaded {plugin.source.name}: {', '.join(kind.name for kind in plugin.steps)}"
        for plugin in registry.plugins
    ]
    failed = [f"failed {name}: {problem}" for name, problem in registry.failures]
    return "\n".join([*loaded, *failed, *(f"switched off: {name}" for name in switched_off)])


def _explain(call: Call, kind: type[Step]) -> CommandResult:
    parameters = [
        f"{one.name}: {one.allowed}. {one.description}".strip() for one in parameters_of(kind)
    ]
    return CommandResult(
        f"{_title(call, kind)}: {reference.summary(kind)}",
        *reference.details(kind),
        Code("\n".join([reference.signature(kind), *parameters])),
        f"Example: /pipeline add {example_call(kind)}",
        f"{_supplier(call.service.registry.suppliers[kind.name].source.name)}.",
        kind.credit and f"Credit: {kind.credit}.",
    )


def _supplier(plugin: str) -> str:
    return "From the built-in plugin" if plugin == "built-in" else f"From the plugin {plugin}"


def _title(call: Call, kind: type[Step]) -> str:
    picker = " (picker)" if issubclass(kind, Picker) else ""
    off = " (switched off)" if kind.name in call.service.models.switched_off else ""
    return kind.name + picker + off
