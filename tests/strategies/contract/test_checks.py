import re
import signal
import time
from pathlib import Path

import pytest
from pydantic import Field

from samplecord.strategies import (
    Registry,
    check_step,
    contract,
)
from samplecord.strategies.contract import examine
from samplecord.strategies.contract.values import example_step
from samplecord.strategies.steps import BUILT_IN_STEPS
from support import broken_steps as broken

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[3]


def failures(kind, file=None, **parameters):
    found = {
        finding.check: finding.detail
        for finding in examine(example_step(kind, parameters), file)
        if not finding.passed
    }
    if kind is not broken.Slow:
        # A loaded machine must not fail a test.
        found = {check: why for check, why in found.items() if "holds up every" not in why}
    return found


@pytest.mark.parametrize("kind", BUILT_IN_STEPS, ids=lambda kind: kind.name)
def test_every_built_in_step_passes(kind):
    assert failures(kind) == {}


@pytest.mark.parametrize(
    ("kind", "check", "reason"),
    [
        (broken.SecondBest, "one survivor", "out of range"),
        (broken.IndexForId, "one survivor", "was not a candidate"),
        (broken.AssumesOneBest, "ties", "All equal"),
        (broken.OwnSoftmax, "extreme logits", "NaN"),
        (broken.DividesByItsBound, "parameter bounds", "value=0"),
        (broken.Unbounded, "parameter bounds", "count=-1000000000"),
        (broken.GlobalRandom, "same seed twice", "context.rng"),
        (broken.TorchRandom, "same seed twice", "context.rng"),
        (broken.Slow, "time per token", "holds up every channel"),
        (broken.ReturnsNothing, "ordinary logits", "returned nothing"),
        (broken.InventsIds, "ordinary logits", "not candidates"),
        (broken.ForcesWhatItForbids, "keeps its rule", "forced() names the id 100"),
        (broken.EndsWhileInvalid, "keeps its rule", "is_satisfied() is false"),
        (broken.GivesWay, "keeps its rule", "not apply()"),
        (broken.NeverHolds, "holds text back", "purple prose"),
        (broken.NeverContent, "ordinary logits", "found no way past token 1"),
        (broken.ForgetsItsCompanion, "ordinary logits", "add_companion"),
        (broken.CompanionByIndex, "one survivor", "one for each candidate"),
        (broken.Grows, "ordinary logits", "kept over 2 unfinished"),
        (broken.ChoosesAtRandom, "same seed twice", "context.rng"),
        (broken.AssumesNoneHasEnded, "early endings", "NoneType"),
    ],
)
def test_a_broken_step_fails_for_its_own_reason_alone(kind, check, reason):
    found = failures(kind)
    assert list(found) == [check]
    assert reason in found[check]


@pytest.mark.parametrize(
    ("kind", "also", "culprit"),
    [
        (
            broken.ModuleState,
            {"no shared state": "SEEN changed"},
            "SEEN is in the class or the module",
        ),
        (broken.ClassStateThatIsReset, {"no shared state": "seen changed"}, "seen is in the class"),
        (broken.KeepsALockWithItsState, {}, "_state cannot be copied"),
        (broken.KeepsStateInAClosure, {}, "_remember cannot be copied"),
    ],
)
def test_state_that_does_not_follow_a_rewind_or_a_fork_is_named(kind, also, culprit):
    found = failures(kind)
    expected = also | {"under rewinds": culprit, "under forks": culprit}
    assert found.keys() == expected.keys()
    assert all(reason in found[check] for check, reason in expected.items()), found


@pytest.mark.parametrize(
    ("kind", "failed"),
    [
        (broken.CatchesUpInApply, set()),
        (broken.CountsInReview, set()),
        (broken.CountsInApply, {"asked twice"}),
    ],
)
def test_state_that_changes_outside_accept_follows_a_rewind_and_a_fork(kind, failed):
    assert failures(kind).keys() == failed


@pytest.mark.parametrize(
    ("name", "parameter"),
    [
        ("ban_phrases", "phrases"),
        ("choice", "options"),
        ("json_schema", "schema"),
        ("grammar", "text"),
    ],
)
def test_a_step_that_names_a_file_gets_a_stand_in_that_suits_it(registry, name, parameter):
    assert failures(registry.steps[name], **{parameter: "@mine"}) == {}


def test_a_file_in_another_format_can_be_given():
    assert "cannot start" in failures(broken.ReadsItsOwnFormat)["ordinary logits"]
    assert failures(broken.ReadsItsOwnFormat, "100") == {}


def test_a_dead_end_fails_no_check_and_is_mentioned(registry):
    findings = list(examine(registry.build_steps('choice(["ñ"])')[0]))
    assert all(finding.passed for finding in findings)
    assert "dead end" in findings[0].detail


@pytest.mark.parametrize(
    "file",
    ["examples/wordplay/samplecord_wordplay.py", "tests/compatibility/release_0_1_0/plugin.py"],
)
def test_the_example_and_a_plugin_of_the_first_release_pass(file):
    kinds = Registry.discover([ROOT / file]).plugins[-1].steps
    assert len(kinds) >= 4
    assert [failures(kind) for kind in kinds] == [{}] * len(kinds)


def test_the_guides_plugins_pass(tmp_path):
    page = (ROOT / "docs" / "primitives.md").read_text(encoding="utf-8")
    for index, listing in enumerate(re.findall(r"```python\n(.*?)```", page, re.DOTALL)[:-1]):
        (tmp_path / f"listing_{index}.py").write_text(listing, encoding="utf-8")
    steps = Registry.discover(folder=tmp_path).steps
    for name in ("one_sentence", "fresh_words", "second_opinion", "knockout"):
        assert failures(steps[name]) == {}


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer signal")
def test_a_step_that_hangs_is_interrupted(monkeypatch):
    class Hangs(broken.Named):
        def apply(self, candidates, context):
            time.sleep(100)

    monkeypatch.setattr(contract, "_SECONDS", 0.2)
    assert "still running after 0.2 s" in failures(Hangs)["ordinary logits"]


def test_the_check_can_be_called_from_a_test():
    class Floor(broken.Named):
        floor: float = Field(ge=0, le=1)

        def apply(self, candidates, context):
            return candidates.keep(candidates.probs >= self.floor)

    check_step(Floor)
    check_step(Floor, floor=0.01)
    with pytest.raises(AssertionError, match=r"broken\(0.5\) breaks the contract.\nparameter bo"):
        check_step(broken.DividesByItsBound, value=0.5)
