"""Values for a step's parameters: a usual one for each, and those at its limits."""

import math
from collections.abc import Mapping
from typing import Any

from ..errors import PipelineError
from ..pipeline.parameters import build_step, parameters_of, schema_of
from ..step import Step

# What someone in a channel can type where a number has no bound.
_FAR = 10**9


def example_step(kind: type[Step], given: Mapping[str, Any]) -> Step:
    """The step with the given values, and a usual one for each other required parameter."""
    values = dict(given)
    guessed = []
    for parameter in parameters_of(kind):
        if parameter.required and parameter.name not in values:
            options = parameter.examples or [_usual(schema_of(kind, parameter.name))]
            values[parameter.name] = options[0]
            if not parameter.examples:
                guessed.append(parameter.name)
    try:
        return build_step(kind, values)
    except PipelineError as error:
        hint = f" Give {', '.join(guessed)} a default, or examples=[...]." if guessed else ""
        raise PipelineError(f"{error}{hint}") from None


def limits(kind: type[Step], name: str) -> list[Any]:
    """The values at the edges of what a parameter allows."""
    schema = schema_of(kind, name)
    return [value for option in schema.get("anyOf", [schema]) for value in _limits(option)]


def _limits(schema: Mapping[str, Any]) -> list[Any]:
    if "enum" in schema:
        return schema["enum"]
    if schema.get("type") not in ("number", "integer"):
        plain = {"boolean": [False, True], "string": [""], "array": [[]], "object": [{}]}
        return plain.get(schema.get("type", ""), [None])
    low, high = _range(schema)
    return [low, high, 0] if low < 0 < high else list(dict.fromkeys([low, high]))


def _range(schema: Mapping[str, Any]) -> tuple[float, float]:
    def inside(bound: float, direction: int) -> float:
        if schema["type"] == "integer":
            return bound + direction
        return bound + direction * max(abs(bound), 1) * 1e-6

    low, high = schema.get("minimum", -_FAR), schema.get("maximum", _FAR)
    if "exclusiveMinimum" in schema:
        low = inside(schema["exclusiveMinimum"], 1)
    if "exclusiveMaximum" in schema:
        high = inside(schema["exclusiveMaximum"], -1)
    return low, high


def _usual(schema: Mapping[str, Any]) -> Any:
    if schema.get("type") not in ("number", "integer"):
        return {"string": "e", "array": [], "object": {}}.get(schema.get("type", ""))
    low, high = _range(schema)
    middle = (low + high) / 2 if high - low <= 10 else min(max(2, low), high)
    return math.ceil(middle) if schema["type"] == "integer" else middle
