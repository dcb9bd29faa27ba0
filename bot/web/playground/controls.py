"""Describes a step's fields as the controls that the page shows for them."""

import json
import math
from typing import Any

from ....config.language import tr
from ...sandbox.catalog import ParameterInfo, StepInfo

_KINDS = {"boolean": "flag", "string": "text"}
# For a required parameter that has no example.
_BLANKS = {"array": "[]", "object": "{}"}


def describe_step(step: StepInfo) -> dict[str, Any]:
    return {
        "name": step.name,
        "plugin": step.plugin if step.fingerprint else "",
        "role": step.role,
        "is_picker": step.is_picker,
        "summary": tr(step.summary),
        "details": [tr(paragraph) for paragraph in step.details],
        "controls": [_control(parameter) for parameter in step.parameters],
    }


def _control(parameter: ParameterInfo) -> dict[str, Any]:
    """Values are given as they are typed. `start` is the value in a step that is newly added."""
    usual = [parameter.default] if parameter.default else []
    starts = [*usual, *parameter.examples, *parameter.choices]
    control: dict[str, Any] = {
        "name": parameter.name,
        "description": tr(parameter.description),
        "allowed": parameter.allowed,
        "default": parameter.default,
        "start": next(iter(starts), _BLANKS.get(parameter.json_type, '""')),
    }
    if parameter.choices:
        return control | {"kind": "choice", "choices": parameter.choices}
    if parameter.json_type in ("number", "integer"):
        low, high, step = _slider(parameter, [*usual, *parameter.examples])
        middle = round((low + high) / 2) if step >= 1 else (low + high) / 2
        start = next(iter(starts), str(middle))
        return control | {"kind": "slider", "low": low, "high": high, "step": step, "start": start}
    return control | {"kind": _KINDS.get(parameter.json_type, "value")}


def _slider(parameter: ParameterInfo, usual: list[str]) -> tuple[float, float, float]:
    """A slider's ends and step. A temperature may be 100, but only about 0 to 3 is of use.

    So it reaches twice as far as the examples, or to a bound that is not much further.
    """
    is_whole = parameter.json_type == "integer"
    minimum = -math.inf if parameter.minimum is None else parameter.minimum
    maximum = math.inf if parameter.maximum is None else parameter.maximum
    numbers = [value for value in map(json.loads, usual) if isinstance(value, int | float)]
    largest = max((abs(number) for number in numbers if abs(number) < 1e300), default=0)
    reach = _rounded_up(2 * largest) if largest else (100 if is_whole else 1)
    furthest = max(5 * reach, 1 if reach >= 0.02 else 0)
    high = maximum if maximum <= furthest else max(reach, 2 * minimum)
    low = minimum if minimum >= -furthest else min(-reach, 2 * high)
    if parameter.minimum is None and high > 0 and all(number >= 0 for number in numbers):
        low = 0
    step = 10 ** math.floor(math.log10(max(high - low, 1e-9) / 50))
    return low, min(high, maximum), max(step, 1) if is_whole else step


def _rounded_up(number: float) -> float:
    """To one significant digit."""
    exponent = math.floor(math.log10(number))
    return float(f"{math.ceil(round(number / 10**exponent, 9))}e{exponent}")
