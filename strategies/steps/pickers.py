"""The steps that choose the token."""

import math

import torch
from pydantic import Field

from ..candidates import Candidates
from ..context import Context
from ..step import Picker, StepFacts


class Multinomial(Picker):
    """Draw a token at random, in proportion to its probability."""

    name = "multinomial"
    credit = "Shannon, A Mathematical Theory of Communication (1948)"

    def step_facts(self) -> StepFacts:
        return StepFacts(is_noop=True)


class Greedy(Picker):
    """Always take the most likely token. A tie goes to the lower id."""

    name = "greedy"
    credit = "Standard practice; the default of transformers' generate()"

    def step_facts(self) -> StepFacts:
        return StepFacts(leaves_one_token=True, keeps_top_token=True)

    def apply(self, candidates: Candidates, context: Context) -> Candidates:
        return candidates.top(1)


class _Feedback(Picker):
    """A picker that learns from the probability of each token that it draws."""

    _offered: Candidates | None = None

    def accept(self, token: int, context: Context) -> None:
        offered, self._offered = self._offered, None
        if offered is not None:
            indices, _ = offered.locate([token])
            if len(indices):
                self._learn(float(offered.probs[indices[0]]))

    def _learn(self, probability: float) -> None:
        raise NotImplementedError


class Mirostat(_Feedback):
    """Draw while steering the reply's surprise toward a target (version 2).

    Tokens less likely than 2^-mu are dropped. mu starts at 2 * tau, and after each draw falls by
    eta * (-log2 p - tau), where p is the drawn token's share of the tokens kept.
    """

    name = "mirostat"
    credit = "Basu et al., Mirostat: A Neural Text Decoding Algorithm (2020)"
    tau: float = Field(5, ge=0, le=30, description="Target surprise, in bits")
    eta: float = Field(0.1, ge=0, le=1, description="Learning rate")
    _mu: float

    def prepare(self, context: Context) -> None:
        self._mu = 2 * self.tau

    def apply(self, candidates: Candidates, context: Context) -> Candidates:
        self._offered = candidates.keep(candidates.probs >= 2 ** -max(self._mu, 0))
        return self._offered

    def _learn(self, probability: float) -> None:
        surprise = -math.log2(max(probability, torch.finfo(torch.float32).tiny))
        self._mu -= self.eta * (surprise - self.tau)


class AdaptiveP(_Feedback):
    """Prefer tokens whose probability is near a target, correcting for recent draws.

    With aim = clamp(2 * target - average, 0, 1) and d = |p - aim| / 0.3, a logit becomes
    5 - 10 * d^2 / (1 + d). The average follows the drawn tokens' original probabilities. Put a
    cut such as min_p before it, or the long tail takes over.
    """

    name = "adaptive_p"
    credit = "MrJackSpade, in llama.cpp"
    target: float = Field(ge=0, le=1, description="Probability aimed at", examples=[0.5])
    decay: float = Field(0.9, ge=0, le=1, description="Weight of the past in the average")
    _average: float

    def prepare(self, context: Context) -> None:
        self._average = self.target

    def apply(self, candidates: Candidates, context: Context) -> Candidates:
        self._offered = candidates
        aim = min(max(2 * self.target - self._average, 0), 1)
        distance = (candidates.probs - aim).abs() / 0.3
        return candidates.with_logits(5 - 10 * distance**2 / (1 + distance))

    def _learn(self, probability: float) -> None:
        self._average = self.decay * self._average + (1 - self.decay) * probability
