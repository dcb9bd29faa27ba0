import random
import re
import signal
import threading
import time
from pathlib import Path
from typing import ClassVar

import pytest
import torch
from pydantic import Field

from samplecord.strategies import (
    Candidates,
    Constraint,
    FileName,
    Hold,
    Picker,
    Population,
    Registry,
    Rewind,
    Rewinder,
    Secret,
    Step,
    check_step,
    contract,
)
from samplecord.strategies.contract import examine
from samplecord.strategies.contract.values import example_step
from samplecord.strategies.steps import BUILT_IN_STEPS

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[3]
SEEN = []


class Named(Step):
    name = "broken"


class SecondBest(Named):
    def apply(self, candidates, context):
        return candidates.keep(candidates.logits >= candidates.logits.topk(2).values[1])


class IndexForId(Named, Picker):
    def pick(self, candidates, context):
        return int(candidates.logits.argmax())


class AssumesOneBest(Named):
    def apply(self, candidates, context):
        best = candidates.ids[candidates.logits == candidates.logits.max()].item()
        return candidates.keep(candidates.ids != best)


class OwnSoftmax(Named):
    def apply(self, candidates, context):
        weights = candidates.logits.exp()
        return candidates.with_logits((weights / weights.sum()).log())


class DividesByItsBound(Named):
    value: float = Field(1, ge=0, le=2)

    def apply(self, candidates, context):
        return candidates.with_logits(candidates.logits / self.value)


class Unbounded(Named):
    count: int = 1

    def apply(self, candidates, context):
        return candidates.keep(candidates.logits >= candidates.logits.topk(self.count).values[-1])


class GlobalRandom(Named):
    def apply(self, candidates, context):
        return candidates.with_logits(candidates.logits * random.uniform(0.5, 1))


class TorchRandom(Named, Picker):
    def pick(self, candidates, context):
        return int(candidates.ids[torch.multinomial(candidates.probs, 1)])


class ModuleState(Named):
    def apply(self, candidates, context):
        return candidates.keep(~torch.isin(candidates.ids, torch.tensor(SEEN)))

    def accept(self, token, context):
        SEEN.append(token)


class ClassStateThatIsReset(Named):
    seen: ClassVar[list] = []

    def prepare(self, context):
        self.seen.clear()

    def apply(self, candidates, context):
        return candidates.keep(~torch.isin(candidates.ids, torch.tensor(self.seen)))

    def accept(self, token, context):
        self.seen.append(token)


class CountsInApply(Named):
    _calls: int = 0

    def apply(self, candidates, context):
        self._calls += 1
        return candidates.with_logits(candidates.logits / self._calls)


class Slow(Named):
    def apply(self, candidates, context):
        time.sleep(0.21 * (len(candidates) > 100_000))
        return candidates


class ReturnsNothing(Named):
    def apply(self, candidates, context):
        candidates.keep(candidates.probs > 0.1)


class InventsIds(Named):
    def apply(self, candidates, context):
        return Candidates(candidates.ids + 1, candidates.logits)


class KeepsALockWithItsState(Named):
    _state: dict

    def prepare(self, context):
        self._state = {"lock": threading.Lock(), "seen": []}

    def apply(self, candidates, context):
        return candidates.without(self._state["seen"])

    def accept(self, token, context):
        self._state["seen"].append(token)


class KeepsStateInAClosure(Named):
    def prepare(self, context):
        seen = []
        self._remember = lambda *tokens: seen.extend(tokens) or seen

    def apply(self, candidates, context):
        return candidates.without(self._remember())

    def accept(self, token, context):
        self._remember(token)


class CatchesUpInApply(Named):
    _seen: list = []

    def apply(self, candidates, context):
        self._seen += context.reply[len(self._seen) :]
        return candidates.without(self._seen)


class CountsInReview(Named, Rewinder):
    _reviews: int = 0

    def review(self, context):
        self._reviews += 1
        return Hold(self._reviews // 2)


class ForcesWhatItForbids(Named, Constraint):
    def forced(self, context):
        return [100]

    def allowed(self, candidates, context):
        return candidates.ids != 100


class EndsWhileInvalid(Named, Constraint):
    def is_satisfied(self, context):
        return context.text.endswith(".")


class GivesWay(Named, Constraint):
    def allowed(self, candidates, context):
        return candidates.ids < 0

    def apply(self, candidates, context):
        return candidates.keep(self.allowed(candidates, context))


class NeverHolds(Named, Rewinder):
    phrase: str = "purple prose"

    def review(self, context):
        if self.phrase and self.phrase in context.text:
            return Rewind(context.token_at(context.text.index(self.phrase)))
        return None


class NeverContent(Named, Rewinder):
    def review(self, context):
        return Rewind(0)


class ForgetsItsCompanion(Named):
    def apply(self, candidates, context):
        return candidates.with_logits(context.companion_log_probs[candidates.ids])


class CompanionByIndex(Named):
    def prepare(self, context):
        context.add_companion(system="")

    def apply(self, candidates, context):
        return candidates.with_logits(candidates.logits - context.companion_log_probs)


class Pair(Named, Population):
    def population_size(self):
        return 2


class Grows(Pair):
    def select(self, replies, context):
        return [reply.go_on() for reply in replies for _ in range(2)]


class ChoosesAtRandom(Pair):
    def choose(self, replies, context):
        return random.choice(replies)

    def population_size(self):
        return 8

    def select(self, replies, context):
        return [random.choice(replies).go_on() for _ in replies]


class AssumesNoneHasEnded(Pair):
    def select(self, replies, context):
        return [reply.go_on() for reply in replies if len(reply.candidates)]


class ReadsItsOwnFormat(Named):
    table: FileName
    key: Secret

    def prepare(self, context):
        assert context.read_secret(self.key)
        self._token = int(context.read_file(self.table))

    def apply(self, candidates, context):
        return candidates.without([self._token])


def failures(kind, file=None, **parameters):
    found = {
        finding.check: finding.detail
        for finding in examine(example_step(kind, parameters), file)
        if not finding.passed
    }
    if kind is not Slow:
        # A loaded machine must not fail a test.
        found = {check: why for check, why in found.items() if "holds up every" not in why}
    return found


@pytest.mark.parametrize("kind", BUILT_IN_STEPS, ids=lambda kind: kind.name)
def test_every_built_in_step_passes(kind):
    assert failures(kind) == {}


@pytest.mark.parametrize(
    ("kind", "check", "reason"),
    [
        (SecondBest, "one survivor", "out of range"),
        (IndexForId, "one survivor", "was not a candidate"),
        (AssumesOneBest, "ties", "All equal"),
        (OwnSoftmax, "extreme logits", "NaN"),
        (DividesByItsBound, "parameter bounds", "value=0"),
        (Unbounded, "parameter bounds", "count=-1000000000"),
        (GlobalRandom, "same seed twice", "context.rng"),
        (TorchRandom, "same seed twice", "context.rng"),
        (Slow, "time per token", "holds up every channel"),
        (ReturnsNothing, "ordinary logits", "returned nothing"),
        (InventsIds, "ordinary logits", "not candidates"),
        (ForcesWhatItForbids, "keeps its rule", "forced() names the id 100"),
        (EndsWhileInvalid, "keeps its rule", "is_satisfied() is false"),
        (GivesWay, "keeps its rule", "not apply()"),
        (NeverHolds, "holds text back", "purple prose"),
        (NeverContent, "ordinary logits", "found no way past token 1"),
        (ForgetsItsCompanion, "ordinary logits", "add_companion"),
        (CompanionByIndex, "one survivor", "one for each candidate"),
        (Grows, "ordinary logits", "kept over 2 unfinished"),
        (ChoosesAtRandom, "same seed twice", "context.rng"),
        (AssumesNoneHasEnded, "early endings", "NoneType"),
    ],
)
def test_a_broken_step_fails_for_its_own_reason_alone(kind, check, reason):
    found = failures(kind)
    assert list(found) == [check]
    assert reason in found[check]


@pytest.mark.parametrize(
    ("kind", "also", "culprit"),
    [
        (ModuleState, {"no shared state": "SEEN changed"}, "SEEN is in the class or the module"),
        (ClassStateThatIsReset, {"no shared state": "seen changed"}, "seen is in the class"),
        (KeepsALockWithItsState, {}, "_state cannot be copied"),
        (KeepsStateInAClosure, {}, "_remember cannot be copied"),
    ],
)
def test_state_that_does_not_follow_a_rewind_or_a_fork_is_named(kind, also, culprit):
    found = failures(kind)
    expected = also | {"under rewinds": culprit, "under forks": culprit}
    assert found.keys() == expected.keys()
    assert all(reason in found[check] for check, reason in expected.items()), found


@pytest.mark.parametrize(
    ("kind", "failed"),
    [(CatchesUpInApply, set()), (CountsInReview, set()), (CountsInApply, {"asked twice"})],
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
    assert "cannot start" in failures(ReadsItsOwnFormat)["ordinary logits"]
    assert failures(ReadsItsOwnFormat, "100") == {}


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
    class Hangs(Named):
        def apply(self, candidates, context):
            time.sleep(100)

    monkeypatch.setattr(contract, "_SECONDS", 0.2)
    assert "still running after 0.2 s" in failures(Hangs)["ordinary logits"]


def test_the_check_can_be_called_from_a_test():
    class Floor(Named):
        floor: float = Field(ge=0, le=1)

        def apply(self, candidates, context):
            return candidates.keep(candidates.probs >= self.floor)

    check_step(Floor)
    check_step(Floor, floor=0.01)
    with pytest.raises(AssertionError, match=r"broken\(0.5\) breaks the contract.\nparameter bo"):
        check_step(DividesByItsBound, value=0.5)
