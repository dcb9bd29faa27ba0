import random
import signal
import time
from typing import ClassVar

import pytest
import torch
from pydantic import Field

from samplecord.strategies import Candidates, Picker, Step, check_step, contract
from samplecord.strategies.contract import examine
from samplecord.strategies.contract.values import example_step
from samplecord.strategies.steps import BUILT_IN_STEPS

pytestmark = pytest.mark.slow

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


def failures(kind):
    found = {
        finding.check: finding.detail
        for finding in examine(example_step(kind, {}))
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
        (ModuleState, "no shared state", "SEEN changed"),
        (ClassStateThatIsReset, "no shared state", "seen changed"),
        (CountsInApply, "asked twice", "accept()"),
        (Slow, "time per token", "holds up every channel"),
        (ReturnsNothing, "ordinary logits", "returned nothing"),
        (InventsIds, "ordinary logits", "not candidates"),
    ],
)
def test_a_broken_step_fails_for_its_own_reason_alone(kind, check, reason):
    found = failures(kind)
    assert list(found) == [check]
    assert reason in found[check]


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
