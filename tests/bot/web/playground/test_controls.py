from typing import Literal

import pytest
from pydantic import Field

from samplecord.bot.sandbox.catalog import Catalog, _describe_parameter
from samplecord.bot.web.playground.controls import _control, describe_step
from samplecord.strategies import Registry, Step
from samplecord.strategies.pipeline.parameters import parameters_of

BUILT_IN = Registry.discover()
STEPS = {name: describe_step(step) for name, step in Catalog.of(BUILT_IN).steps.items()}


def control_for(annotation, field):
    kind = type("Odd", (Step,), {"__annotations__": {"x": annotation}, "x": field, "name": "odd"})
    return _control(_describe_parameter(kind, parameters_of(kind)[0]))


@pytest.mark.parametrize("name", STEPS)
def test_a_step_parses_as_it_is_added_and_its_sliders_hold_those_values(name):
    controls = STEPS[name]["controls"]
    values = ", ".join(f"{control['name']}={control['start']}" for control in controls)
    BUILT_IN.parse(f"{name}({values})")
    for control in controls:
        if control["kind"] == "slider":
            assert control["low"] <= float(control["start"]) <= control["high"]
            assert 3 <= (control["high"] - control["low"]) / control["step"] <= 500


@pytest.mark.parametrize(
    ("name", "low", "high", "step"),
    [
        ("temperature", 0, 3, 0.01),
        ("top_k", 0, 100, 1),
        ("min_p", 0, 1, 0.01),
        ("epsilon", 0, 0.0006, 0.00001),
        ("frequency_penalty", -0.6, 0.6, 0.01),
    ],
)
def test_a_slider_covers_the_values_that_are_of_use(name, low, high, step):
    control = STEPS[name]["controls"][0]
    assert (control["low"], control["high"], control["step"]) == pytest.approx((low, high, step))


@pytest.mark.parametrize(
    ("annotation", "field", "expected"),
    [
        (bool, Field(), {"kind": "flag", "start": "true"}),
        (Literal["a", "b"], Field(), {"kind": "choice", "choices": ['"a"', '"b"']}),
        (str, Field("x"), {"kind": "text", "start": '"x"', "default": '"x"'}),
        (list[int], Field(), {"kind": "value", "start": "[]"}),
        (float | None, Field(None), {"kind": "value", "start": "null"}),
        (int, Field(), {"low": 0, "high": 100, "step": 1, "start": "50"}),
        (int, Field(ge=500), {"low": 500, "high": 1000, "start": "750"}),
        (float, Field(gt=0, lt=1), {"low": 0, "high": 1, "start": "0.5"}),
        (float, Field(-3, le=-1), {"low": -6, "high": -1}),
        (float, Field(float("inf")), {"kind": "slider", "low": 0, "high": 1}),
    ],
)
def test_a_plugins_field_of_any_kind_gets_a_control(annotation, field, expected):
    assert control_for(annotation, field).items() >= expected.items()
