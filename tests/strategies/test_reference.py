from pathlib import Path

import pytest

from samplecord.strategies.pipeline.parameters import example_call, parameters_of
from samplecord.strategies.reference import step_reference
from samplecord.strategies.steps import BUILT_IN_STEPS


@pytest.mark.parametrize("kind", BUILT_IN_STEPS)
def test_every_step_is_described_bounded_and_credited(registry, kind):
    assert kind.__doc__ and kind.credit
    assert kind.name in str(registry.parse(example_call(kind)))
    for parameter in parameters_of(kind):
        assert parameter.description
        assert "number" not in parameter.allowed or " from " in parameter.allowed


def test_the_step_reference_is_fresh():
    page = Path(__file__).parents[2] / "docs" / "steps.md"
    assert page.read_text(encoding="utf-8") == step_reference(), "run: make docs"
