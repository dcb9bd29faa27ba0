"""A step's pydantic fields as parameters: their order, their ranges, and building a step."""

import functools
import inspect
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from ..errors import PLUGIN_FAULTS, PipelineError, clip, describe_fault, did_you_mean
from ..step import Step

AnyStep = TypeVar("AnyStep", bound=Step)

_KINDS = {
    "number": "a number",
    "integer": "a whole number",
    "boolean": "true or false",
    "string": "text",
    "array": "a list",
    "object": "a map",
    "null": "null",
}
_BOUNDS = {
    "minimum": "at least",
    "exclusiveMinimum": "above",
    "maximum": "at most",
    "exclusiveMaximum": "below",
}


@dataclass(frozen=True)
class Parameter:
    name: str
    description: str
    allowed: str
    required: bool
    keyword_only: bool
    default: Any
    # Values worth offering in completion, the most usual first.
    examples: tuple[Any, ...]


@functools.lru_cache(maxsize=512)
def parameters_of(kind: type[Step]) -> tuple[Parameter, ...]:
    """The step's parameters: the positional ones in order, then the keyword-only ones."""
    schema = kind.model_json_schema(by_alias=False)
    found = []
    for name in _declaration_order(kind):
        field = kind.model_fields[name]
        entry = _resolved(schema["properties"][name], schema)
        default = entry.get("default")
        if field.default_factory and not field.default_factory_takes_validated_data:
            default = field.get_default(call_default_factory=True)
        choices = [True, False] if entry.get("type") == "boolean" else entry.get("enum", [])
        found.append(
            Parameter(
                name=name,
                description=field.description or "",
                allowed=allowed_values(entry, schema),
                required=field.is_required(),
                keyword_only=bool(field.kw_only),
                default=default,
                examples=tuple(
                    field.examples or choices or ([] if field.is_required() else [default])
                ),
            )
        )
    return tuple(sorted(found, key=lambda parameter: parameter.keyword_only))


def schema_of(kind: type[Step], parameter: str) -> dict[str, Any]:
    schema = kind.model_json_schema(by_alias=False)
    return _resolved(schema["properties"][parameter], schema)


def values_of(step: Step) -> dict[str, Any]:
    return step.model_dump(mode="json", include=set(type(step).model_fields))


def fresh_copy(step: AnyStep) -> AnyStep:
    """The same parameters with new state. (`model_copy` would share the private attributes.)"""
    return _validate(type(step), values_of(step))


def build_step(kind: type[AnyStep], values: Mapping[str, Any]) -> AnyStep:
    """Validate the values, or raise a PipelineError that says what is allowed."""
    known = {parameter.name: parameter for parameter in parameters_of(kind)}
    for name in values:
        if name not in known:
            hint = did_you_mean(name, known) or f" It takes {', '.join(known) or 'none'}."
            raise PipelineError(f"{kind.name} has no parameter called {clip(name)}.{hint}")
    try:
        return _validate(kind, values)
    except ValidationError as error:
        raise PipelineError(_explain(kind, known, error.errors()[0])) from None
    except PLUGIN_FAULTS as fault:
        raise PipelineError(f"{kind.name} could not be set up: {describe_fault(fault)}") from fault


def show_value(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=list)


def example_call(kind: type[Step]) -> str:
    """The shortest text that uses the step, with a usual value for each required parameter."""
    shown = [
        ("" if not parameter.keyword_only else f"{parameter.name}=")
        + (show_value(parameter.examples[0]) if parameter.examples else parameter.name.upper())
        for parameter in parameters_of(kind)
        if parameter.required
    ]
    return f"{kind.name}({', '.join(shown)})" if shown else kind.name


def _validate(kind: type[AnyStep], values: Mapping[str, Any]) -> AnyStep:
    # Strict JSON takes 1 for a float and a list for a tuple, but not true or "1" for a number.
    return kind.model_validate_json(json.dumps(values), strict=True, by_name=True)


def _explain(kind: type[Step], known: Mapping[str, Parameter], error: ErrorDetails) -> str:
    reason = error["msg"].removeprefix("Value error, ")
    parameter = known.get(str(error["loc"][0])) if error["loc"] else None
    if parameter is None or error["type"] == "value_error":
        return f"{kind.name}: {reason}."
    if error["type"] == "missing":
        return (
            f"{kind.name} needs {parameter.name}, {parameter.allowed}, as in {example_call(kind)}."
        )
    given = clip(show_value(error["input"]))
    if len(error["loc"]) > 1 or error["type"].startswith(("too_", "string_too_")):
        return f"{kind.name}: {parameter.name} cannot hold {given}. {reason}."
    return f"{kind.name}: {parameter.name} must be {parameter.allowed}, not {given}."


def _declaration_order(kind: type[Step]) -> list[str]:
    """Inherited fields come first, except that a field declared again moves to its new place."""
    order: dict[str, None] = {}
    for base in reversed(kind.__mro__):
        for name in inspect.get_annotations(base):
            order.pop(name, None)
            order[name] = None
    return [name for name in order | dict.fromkeys(kind.model_fields) if name in kind.model_fields]


def _resolved(entry: dict[str, Any], schema: dict[str, Any]) -> dict[str, Any]:
    target = entry.get("$ref", "").rpartition("/")[2]
    return schema.get("$defs", {}).get(target, {}) | entry


def allowed_values(entry: dict[str, Any], schema: dict[str, Any]) -> str:
    if "anyOf" in entry:
        return " or ".join(allowed_values(_resolved(one, schema), schema) for one in entry["anyOf"])
    if "enum" in entry:
        return " or ".join(map(show_value, entry["enum"]))
    kind = _KINDS.get(entry.get("type", ""), "any value")
    if "minimum" in entry and "maximum" in entry:
        return f"{kind} from {entry['minimum']:.12g} to {entry['maximum']:.12g}"
    bounds = [f"{words} {entry[key]:.12g}" for key, words in _BOUNDS.items() if key in entry]
    return f"{kind} that is {' and '.join(bounds)}" if bounds else kind
