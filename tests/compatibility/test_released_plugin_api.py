"""Each release's plugin, seeded draws and preset file, as record_release.py recorded them."""

import functools
import json
import warnings
from pathlib import Path

import pytest
from compatibility.record_release import record

from samplecord.strategies import Registry, StepError, StepFacts, check_step
from samplecord.strategies.pipeline import editing
from samplecord.strategies.pipeline.lint import advise
from samplecord.strategies.presets import import_preset

FIRST = Path(__file__).with_name("release_0_1_0")
RELEASES = sorted(path.parent for path in FIRST.parent.glob("*/draws.json"))

# The plugin imports transformers' processors, which takes seconds.
pytestmark = pytest.mark.slow


@functools.cache
def registry_of(release):
    return Registry.discover(files=[release / "plugin.py"])


def records_of(release):
    return json.loads((release / "draws.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
def test_a_released_plugin_loads_with_no_warning(release):
    registry_of(release)  # So that a library's warnings on its first import are not counted.
    with warnings.catch_warnings(action="error"):
        assert Registry.discover(files=[release / "plugin.py"]).failures == []


@pytest.mark.parametrize(
    ("release", "recorded"),
    [
        pytest.param(release, recorded, id=f"{release.name} {recorded['text']}")
        for release in RELEASES
        for recorded in records_of(release)
    ],
)
def test_a_pipeline_prints_and_draws_as_it_did(release, recorded):
    assert record(registry_of(release), recorded["text"]) == recorded


def test_the_first_record_has_every_step_and_each_changes_the_draws():
    registry, records = registry_of(FIRST), records_of(FIRST)
    names = {step.name for entry in records for step in registry.parse(entry["text"]).steps}
    assert len(names) == 26 + 5
    assert len({str(entry["draws"]) for entry in records}) == len(records)


@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
def test_an_exported_preset_imports(release):
    text = (release / "preset.json").read_text(encoding="utf-8")
    imported, saved = import_preset(text, registry_of(release)), json.loads(text)
    assert (imported.name, str(imported.pipeline)) == (saved["name"], saved["pipeline"])


def test_a_plugins_own_names_are_not_read_as_facts():
    registry = registry_of(FIRST)
    (step,) = registry.build_steps('cooldown(stage="first")')
    assert step.step_facts() == StepFacts()
    added = editing.add(registry.parse("temperature(2) -> top_k(5)"), step)
    assert [step.name for step in added.steps[:3]] == ["temperature", "cooldown", "top_k"]
    assert advise(registry.parse('cooldown -> ban(["a"]) -> cooldown -> greedy')) == []


def test_a_released_step_can_still_refuse_and_be_checked():
    registry = registry_of(FIRST)
    with pytest.raises(StepError, match="cannot start: the stage is empty"):
        registry.parse('cooldown(stage="")').start()
    check_step(registry.steps["cooldown"])
