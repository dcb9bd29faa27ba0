"""Steps that remove tokens by their probability."""

import functools
import math

import numpy
import torch
from pydantic import Field
from torch import Tensor

from ..candidates import Candidates
from ..context import Context
from ..step import Step, StepFacts

# float32 logits cannot hold ln 0.3 exactly. Without this slack, 50% and 30% would not reach 80%.
_MASS_SLACK = 1e-7
_FLOOR_SLACK = 1e-6

_HEWITT = "Hewitt, Manning and Liang, Truncation Sampling as Language Model Desmoothing (2022)"

_cut_facts = functools.partial(StepFacts, stage="cut", cuts=True, keeps_top_token=True)


class TopK(Step):
    """Keep the k most likely tokens."""

    name = "top_k"
    credit = "Fan, Lewis and Dauphin, Hierarchical Neural Story Generation (2018)"
    k: int = Field(ge=0, le=10**9, description="Tokens kept; 0 keeps all", examples=[50, 10, 0])

    def step_facts(self) -> StepFacts:
        return _cut_facts(is_noop=self.k == 0, leaves_one_token=self.k == 1)

    def apply(self, candidates: Candidates, context: Context) -> Candidates:
        return candidates.top(self.k) if self.k else candidates


class TopP(Step):
    """Keep the fewest most likely tokens whose probabilities add up to p."""

    name = "top_p"
    credit = "Holtzman et al., The Curious Case of Neural Text Degeneration (2019)"
    p: float = Field(
        ge=0, le=1, description="Mass kept; 1 keeps all, 0 keeps one", examples=[0.9, 0.5, 1.0]
    )

    def step_facts(self) -> StepFacts:
        return _cut_facts(is_noop=self.p == 1, leaves_one_token=self.p == 0)

    def apply(self, candidates: Candidates, context: Context) -> Candidates:
        if self.p == 1:
            return candidates
        probs = candidates.exact_probs()
        # The tokens below this floor add up to less than 1 - p, and so need no sorting.
        leading = probs[probs >= (1 - self.p) / (2 * len(probs))]
        leading.sort()
        return candidates.top(_count_to_reach(leading[::-1], self.p))


class MinP(Step):
    """Keep tokens that are at least p times as likely as the best one."""

    name = "min_p"
    credit = "Nguyen et al., Turning Up the Heat: Min-p Sampling (2024)"
    p: float = Field(ge=0, le=1, description="Share of the top probability", examples=[0.05, 0.1])

    def step_facts(self) -> StepFacts:
        # Even min_p(1) can leave several tokens: all that tie with the best.
        return _cut_facts(is_noop=self.p == 0)

    def apply(self, candidates: Candidates, context: Context) -> Candidates:
        probs = candidates.probs
        return candidates.keep(_at_least(probs, self.p * float(probs.max())))


class Typical(Step):
    """Keep the tokens whose surprise is nearest to the expected surprise, up to mass p.

    Tokens are ranked by the distance of -ln p from H. The most likely one may be removed.
    """

    name = "typical"
    credit = "Meister et al., Locally Typical Sampling (2022)"
    p: float = Field(ge=0, le=1, description="Mass kept; 1 keeps all", examples=[0.9])

    def step_facts(self) -> StepFacts:
        return _cut_facts(is_noop=self.p == 1, leaves_one_token=self.p == 0, keeps_top_token=False)

    def apply(self, candidates: Candidates, context: Context) -> Candidates:
        if self.p == 1:
            return candidates
        log_probs = candidates.logits.double().log_softmax(0)
        probs = log_probs.exp()
        order = (log_probs + entropy(probs)).abs().argsort(stable=True)
        kept = order[: _count_to_reach(probs[order].numpy(), self.p)]
        return candidates.keep(torch.zeros_like(probs, dtype=torch.bool).index_fill_(0, kept, True))


class TopA(Step):
    """Keep tokens whose probability is at least a times the square of the best one's."""

    name = "top_a"
    credit = "BlinkDL, in RWKV-LM"
    a: float = Field(ge=0, le=1, description="0 is off", examples=[0.2])

    def step_facts(self) -> StepFacts:
        return _cut_facts(is_noop=self.a == 0)

    def apply(self, candidates: Candidates, context: Context) -> Candidates:
        probs = candidates.probs
        return candidates.keep(_at_least(probs, self.a * float(probs.max()) ** 2))


class TailFree(Step):
    """Cut the tail where the curve of sorted probabilities flattens out.

    The absolute second differences of the sorted probabilities are normalised to sum to 1. If m
    of their running sums are at most z, m + 1 tokens are kept. A straight curve keeps all.
    """

    name = "tail_free"
    credit = "Trenton Bricken, Tail Free Sampling (2019)"
    z: float = Field(ge=0, le=1, description="Share of the curvature; 1 is off", examples=[0.95])

    def step_facts(self) -> StepFacts:
        return _cut_facts(is_noop=self.z == 1)

    def apply(self, candidates: Candidates, context: Context) -> Candidates:
        if self.z == 1 or len(candidates) < 3:
            return candidates
        probs = numpy.sort(candidates.exact_probs())[::-1]
        bends = numpy.abs(numpy.diff(probs, n=2))
        if bends.sum() <= _FLOOR_SLACK * probs[0]:
            return candidates
        return candidates.top(int((bends.cumsum(0) / bends.sum() <= self.z).sum()) + 1)


class Epsilon(Step):
    """Keep tokens whose probability is at least the cutoff."""

    name = "epsilon"
    credit = _HEWITT
    cutoff: float = Field(ge=0, le=1, description="Lowest probability kept", examples=[0.0003])

    def step_facts(self) -> StepFacts:
        return _cut_facts(is_noop=self.cutoff == 0)

    def apply(self, candidates: Candidates, context: Context) -> Candidates:
        return candidates.keep(_at_least(candidates.probs, self.cutoff))


class Eta(Step):
    """Like epsilon, with a floor that drops when the model is unsure.

    The floor is min(cutoff, sqrt(cutoff) * exp(-H)).
    """

    name = "eta"
    credit = _HEWITT
    cutoff: float = Field(ge=0, le=1, description="Highest floor", examples=[0.0009])

    def step_facts(self) -> StepFacts:
        return _cut_facts(is_noop=self.cutoff == 0)

    def apply(self, candidates: Candidates, context: Context) -> Candidates:
        probs = candidates.probs
        floor = min(self.cutoff, math.sqrt(self.cutoff) * math.exp(-entropy(probs)))
        return candidates.keep(_at_least(probs, floor))


class TopNSigma(Step):
    """Keep tokens whose logit is within n standard deviations of the best one."""

    name = "top_n_sigma"
    credit = "Tang et al., Top-nσ: Not All Logits Are You Need (2024)"
    n: float = Field(ge=0, le=100, description="Standard deviations; 0 is off", examples=[1.0])

    def step_facts(self) -> StepFacts:
        return _cut_facts(is_noop=self.n == 0)

    def apply(self, candidates: Candidates, context: Context) -> Candidates:
        if self.n == 0:
            return candidates
        logits = candidates.logits.double()
        return candidates.keep(logits >= logits.max() - self.n * logits.std(correction=0))


class TopH(Step):
    """Keep the leading tokens that hold a share h of the entropy.

    The top 100 are renormalised, and kept while their running sum of -p ln p is at most h times
    their entropy.
    """

    name = "top_h"
    credit = "Baghaei Potraghloo et al., Top-H Decoding (2025)"
    h: float = Field(ge=0, le=1, description="Share of the entropy", examples=[0.4])

    def step_facts(self) -> StepFacts:
        return _cut_facts()

    def apply(self, candidates: Candidates, context: Context) -> Candidates:
        leading = candidates.top(100)
        probs = leading.logits.double().softmax(0).sort(descending=True).values
        running = torch.special.entr(probs).cumsum(0)
        return leading.top(int((running <= self.h * running[-1]).sum()))


class PLess(Step):
    """Keep tokens at least as likely as the sum of the squared probabilities."""

    name = "p_less"
    credit = "Tan, Wu and Howard, p-less Sampling (2025)"

    def step_facts(self) -> StepFacts:
        return _cut_facts()

    def apply(self, candidates: Candidates, context: Context) -> Candidates:
        probs = candidates.logits.double().softmax(0)
        return candidates.keep(_at_least(probs, float(probs.square().sum())))


class Xtc(Step):
    """Now and then, remove the top choices except for the least likely of them.

    The top choices are the tokens at or above the threshold. An end token is never removed.
    """

    name = "xtc"
    credit = "Philipp Emanuel Weidmann (p-e-w), Exclude Top Choices, in text-generation-webui"
    probability: float = Field(ge=0, le=1, description="Chance of acting", examples=[0.5])
    threshold: float = Field(0.1, ge=0, le=1, description="Lowest probability of a top choice")

    def step_facts(self) -> StepFacts:
        return _cut_facts(is_noop=self.probability == 0, keeps_top_token=False)

    def apply(self, candidates: Candidates, context: Context) -> Candidates:
        if context.rng.random() >= self.probability:
            return candidates
        top = _at_least(candidates.probs, self.threshold)
        if top.sum() < 2:
            return candidates
        top[candidates.logits.where(top, math.inf).argmin()] = False
        top[candidates.locate(list(context.vocabulary.end_ids))[0]] = False
        return candidates.keep(~top)


def entropy(probs: Tensor) -> float:
    """H = -sum p ln p, in nats."""
    return float(torch.special.entr(probs).sum())


def _at_least(probs: Tensor, floor: float) -> Tensor:
    # NumPy compares seven times as fast as torch.
    return torch.from_numpy(probs.numpy() >= floor * (1 - _FLOOR_SLACK))


def _count_to_reach(probs: numpy.ndarray, mass: float) -> int:
    return int(probs.cumsum().searchsorted(mass - _MASS_SLACK)) + 1
