"""What the bot knows of the plugins and their steps, as plain data that runs none of their code."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, get_args

from ...config.language import LANGUAGES, Language, current_language, speaking, tr
from ...strategies import Picker, Registry, Step, reference
from ...strategies.errors import clip, did_you_mean, raise_if_interrupt
from ...strategies.pipeline.parameters import (
    Parameter,
    example_call,
    parameters_of,
    schema_of,
    show_value,
)
from ...strategies.plugins.loader import Source
from ...strategies.plugins.registry import UnknownStepError
from ...strategies.references import NamedKind


@dataclass(frozen=True)
class ParameterInfo:
    """One parameter of a step, in words."""

    name: str
    description: str
    # One catalog serves people of every language.
    allowed_by_language: dict[Language, str]
    # Values worth offering in completion, as they are typed.
    examples: list[str]
    # What an @name stands for here. None if it is only text.
    named_kind: NamedKind | None
    # Its type in a JSON schema, such as "number". Empty if it may have several.
    json_type: str
    # The default and the only values that are allowed, as they are typed, where it has them.
    default: str | None
    choices: list[str]
    minimum: float | None
    maximum: float | None

    @property
    def allowed(self) -> str:
        return self.allowed_by_language[current_language()]


@dataclass(frozen=True)
class StepInfo:
    """One kind of step, as help and completion show it."""

    name: str
    plugin: str
    # The version of the plugin's code. Empty for a built-in step.
    fingerprint: str
    is_picker: bool
    # "constraint", "rewinder", "population", "picker", or nothing for an ordinary step.
    role: str
    summary: str
    details: list[str]
    signature: str
    example: str
    credit: str
    parameters: list[ParameterInfo]


@dataclass(frozen=True)
class PluginInfo:
    """A plugin that loaded, and the names of its steps and metrics."""

    source: Source
    steps: list[str]
    metrics: list[str]


@dataclass(frozen=True)
class Catalog:
    """A description of a registry."""

    plugins: list[PluginInfo]
    steps: dict[str, StepInfo]
    # The name of each plugin that did not load, and why.
    failures: list[tuple[str, str]]
    # The names of the built-in steps that a plugin's step has taken the place of.
    replaced: list[str]

    @classmethod
    def of(cls, registry: Registry) -> "Catalog":
        plugins = [
            PluginInfo(
                plugin.source,
                [kind.name for kind in plugin.steps if registry.find(kind.name) is kind],
                [kind.name for kind in plugin.metrics],
            )
            for plugin in registry.plugins
        ]
        steps = {name: _describe(kind, registry) for name, kind in registry.steps.items()}
        return cls(plugins, steps, registry.failures, registry.replaced)

    @property
    def sources(self) -> list[Source]:
        """What another process needs in order to load the same code."""
        return [plugin.source for plugin in self.plugins]

    def find(self, name: str) -> StepInfo:
        if name not in self.steps:
            hint = did_you_mean(name, self.steps)
            raise UnknownStepError(
                tr("There is no step called {name}.{hint}", name=clip(name), hint=hint), name
            )
        return self.steps[name]

    def fingerprints(self, names: Iterable[str]) -> dict[str, str]:
        """For each of these steps that a loaded plugin supplies, the version of its code."""
        found = (self.steps[name] for name in names if name in self.steps)
        return {step.name: step.fingerprint for step in found if step.fingerprint}


def _describe(kind: type[Step], registry: Registry) -> StepInfo:
    plugin = registry.suppliers[kind.name]
    try:
        signature, example = reference.signature(kind), example_call(kind)
    except BaseException as fault:
        raise_if_interrupt(fault)
        # A default or an example that is not JSON must not cost the step, which works without it.
        signature = example = kind.name
    return StepInfo(
        name=kind.name,
        plugin=plugin.source.name,
        fingerprint=plugin.fingerprint,
        is_picker=issubclass(kind, Picker),
        role=reference.role(kind),
        summary=reference.summary(kind),
        details=reference.details(kind),
        signature=signature,
        example=example,
        credit=str(kind.credit or ""),
        parameters=[_describe_parameter(kind, known) for known in parameters_of(kind)],
    )


def _describe_parameter(kind: type[Step], parameter: Parameter) -> ParameterInfo:
    schema = schema_of(kind, parameter.name)
    default = [] if parameter.required else _as_typed([parameter.default])
    return ParameterInfo(
        name=parameter.name,
        description=str(parameter.description),
        allowed_by_language={
            language: _allowed(kind, parameter.name, language) for language in LANGUAGES
        },
        examples=_as_typed(parameter.examples),
        named_kind=_named_kind(schema),
        json_type=str(schema.get("type", "")),
        default=default[0] if default else None,
        choices=_as_typed(schema.get("enum", [])),
        minimum=_bound(schema.get("minimum", schema.get("exclusiveMinimum"))),
        maximum=_bound(schema.get("maximum", schema.get("exclusiveMaximum"))),
    )


def _allowed(kind: type[Step], name: str, language: Language) -> str:
    with speaking(language):
        return next(known.allowed for known in parameters_of(kind) if known.name == name)


def _bound(value: object) -> float | None:
    return value if isinstance(value, int | float) and abs(value) < 1e300 else None


def _named_kind(schema: Mapping[str, Any]) -> NamedKind | None:
    formats = [option.get("format") for option in schema.get("anyOf", [schema])]
    return next((kind for kind in get_args(NamedKind) if kind in formats), None)


def _as_typed(values: Iterable[object]) -> list[str]:
    try:
        return [show_value(value) for value in values]
    except BaseException as fault:
        raise_if_interrupt(fault)
        return []
