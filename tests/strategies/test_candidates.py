"""The methods that spare the sampler a look at every logit, and what they may not hide from it."""

import math

import numpy
import pytest
import torch

from samplecord.strategies import Candidates, Step, StepError, Vocabulary
from samplecord.strategies.pipeline.pipeline import Pipeline

HUGE = torch.finfo(torch.float32).max


def doing(*actions):
    """A sampler with a step for each function of the candidates."""

    def step_for(action):
        class Custom(Step):
            name = "custom"

            def apply(self, candidates, context):
                return action(candidates)

        return Custom()

    return Pipeline(list(map(step_for, actions))).start(seed=0)


def test_logits_are_divided_and_changed_without_touching_the_originals():
    candidates = Candidates(torch.tensor([9, 2, 5]), torch.tensor([1.0, 3, -4]))
    held = candidates.logits
    assert candidates.divided_by(2).logits.tolist() == [1.5, -2, 0.5]
    changed = candidates.change_logits([9, 4, 9, 5], lambda logits: logits * 10)
    assert changed.logits.tolist() == [3, -40, 10]
    assert held.tolist() == [3, -4, 1]


@pytest.mark.parametrize("divisor", [0, -1, math.nan, 1e-50])
def test_a_divisor_must_be_above_zero(divisor):
    with pytest.raises(StepError, match="above 0"):
        doing(lambda candidates: candidates.divided_by(divisor)).sample(torch.zeros(3))


@pytest.mark.parametrize(
    ("logits", "expected"), [([0, 0, -1e35], [0.5, 0.5, 0]), ([1e35, 1e35, 0], [1, 0, 0])]
)
def test_a_division_that_overflows_leaves_only_finite_logits(logits, expected):
    def require_finite(candidates):
        assert candidates.logits.isfinite().all()
        return candidates

    sampler = doing(*[lambda candidates: candidates.divided_by(0.01)] * 2, require_finite)
    assert sampler.probabilities(torch.tensor(logits)).tolist() == expected


def test_a_change_that_overflows_is_clamped():
    candidates = Candidates(torch.arange(2), torch.tensor([1e30, -1e30]))
    assert candidates.change_logits([0, 1], lambda z: z * 1e30).logits.tolist() == [HUGE, -HUGE]


def spoil(candidates):
    candidates.logits[0] = math.nan
    return candidates


@pytest.mark.parametrize(
    "action",
    [
        lambda candidates: spoil(candidates.divided_by(2)),
        lambda candidates: spoil(candidates).divided_by(2),
        lambda candidates: spoil(candidates).change_logits([1], lambda z: z + 1),
        lambda candidates: spoil(candidates).keep(torch.tensor([True, True, False])),
        lambda candidates: candidates.change_logits([0, 1], lambda z: z * [1, math.nan]),
    ],
)
def test_a_nan_is_found_whichever_way_it_came(action):
    with pytest.raises(StepError, match="NaN"):
        doing(action).sample(torch.zeros(3))


def test_a_tensor_that_a_step_holds_is_not_changed_by_later_steps_or_tokens(registry):
    held = []

    class Hoarder(Step):
        name = "hoarder"

        def apply(self, candidates, context):
            held.append((candidates.logits, candidates.logits.clone()))
            return candidates

    built_in = registry.parse("temperature(0.7) -> repetition_penalty(1.5) -> top_k(3)").steps
    steps = [step for own in built_in for step in (Hoarder(), own)]
    sampler, logits = Pipeline(steps).start(prompt=[1, 2], seed=0), torch.arange(5.0)
    for _ in range(3):
        sampler.sample(logits.add_(1))
    assert len(held) == 12 and all(torch.equal(tensor, copy) for tensor, copy in held)


def test_the_mask_of_special_ids_takes_ids_beyond_the_vocabulary():
    ids = numpy.arange(-3, 9)
    mask = Vocabulary("abcd", special_ids=[0], end_ids=[3]).special_mask(ids)
    assert ids[mask].tolist() == [0, 3]
