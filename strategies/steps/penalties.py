"""Steps that make tokens less likely for having been used."""

import numpy
import torch
from pydantic import Field

from ..candidates import Candidates
from ..context import Context
from ..step import StepFacts
from .lookback import LookBack, Scope, scope_field, window_field


class RepetitionPenalty(LookBack):
    """Make every token that has been seen less likely.

    A positive logit is divided by the penalty and a negative one is multiplied by it, once
    however often the token was seen.
    """

    name = "repetition_penalty"
    credit = "Keskar et al., CTRL: A Conditional Transformer Language Model (2019)"
    penalty: float = Field(
        ge=0.01, le=100, description="1 is off; below 1 rewards repeats", examples=[1.1, 1.0, 1.3]
    )
    window: int = window_field(kw_only=False)
    scope: Scope = scope_field("context", kw_only=False)

    def step_facts(self) -> StepFacts:
        return StepFacts(stage="penalty", is_noop=self.penalty == 1)

    def apply(self, candidates: Candidates, context: Context) -> Candidates:
        if self.penalty == 1:
            return candidates
        return candidates.change_logits(self._seen(context), self._lowered)

    def _lowered(self, logits: numpy.ndarray) -> numpy.ndarray:
        return numpy.where(logits > 0, logits / self.penalty, logits * self.penalty)


class FrequencyPenalty(LookBack):
    """Lower a token's logit by the penalty for each time it has been seen."""

    name = "frequency_penalty"
    credit = "OpenAI's completions API"
    penalty: float = Field(
        ge=-100, le=100, description="0 is off; below 0 rewards repeats", examples=[0.3]
    )
    scope: Scope = scope_field("reply")

    def step_facts(self) -> StepFacts:
        return StepFacts(stage="penalty", is_noop=self.penalty == 0)

    def apply(self, candidates: Candidates, context: Context) -> Candidates:
        tokens, counts = self._seen(context).unique(return_counts=True)
        return candidates.add_to_logits(tokens, -self.penalty * counts)


class PresencePenalty(LookBack):
    """Lower a token's logit by the penalty if it has been seen at all."""

    name = "presence_penalty"
    credit = "OpenAI's completions API"
    penalty: float = Field(
        ge=-100, le=100, description="0 is off; below 0 rewards repeats", examples=[0.5]
    )
    scope: Scope = scope_field("reply")

    def step_facts(self) -> StepFacts:
        return StepFacts(stage="penalty", is_noop=self.penalty == 0)

    def apply(self, candidates: Candidates, context: Context) -> Candidates:
        tokens = self._seen(context).unique()
        return candidates.add_to_logits(tokens, torch.full(tokens.shape, -self.penalty))
