"""Steps that bound how long a reply or its reasoning is."""

import codecs
from collections.abc import Sequence

import torch
from pydantic import Field
from torch import Tensor

from ..candidates import Candidates
from ..context import Context
from ..primitives import Constraint
from ..step import StepFacts


class MinLength(Constraint):
    """Remove the end tokens until the reply has this many tokens."""

    name = "min_length"
    credit = "transformers' min_new_tokens"
    tokens: int = Field(ge=0, le=10**6, description="The shortest reply; 0 is off", examples=[50])

    def step_facts(self) -> StepFacts:
        return StepFacts(stage="first", is_noop=self.tokens == 0)

    def allowed(self, candidates: Candidates, context: Context) -> Tensor | None:
        if len(context.reply) >= self.tokens:
            return None
        ends, _ = candidates.locate(sorted(context.vocabulary.end_ids))
        return torch.ones(len(candidates), dtype=torch.bool).index_fill_(0, ends, False)


class ThinkingBudget(Constraint):
    """End the model's reasoning after this many tokens, so that it answers.

    Tokens count from the mark that opens the thought. At the budget, the current character is
    finished and the closing mark is forced. With a model that does not reason, it does nothing.
    """

    name = "thinking_budget"
    credit = "Muennighoff et al., s1: Simple Test-Time Scaling (2025)"
    tokens: int = Field(ge=0, le=10**6, description="The longest thought", examples=[256])
    # How many tokens of the closing mark are in the reply.
    _written: int = 0
    _closing: tuple[int, ...] = ()

    def step_facts(self) -> StepFacts:
        return StepFacts(stage="first")

    def prepare(self, context: Context) -> None:
        if context.thought_marks:
            self._closing = tuple(context.vocabulary.encode(context.thought_marks[1]))

    def forced(self, context: Context) -> Sequence[int]:
        if not self._is_spent(context.thought_length) or _unfinished(context):
            return ()
        return self._closing[self._written :]

    def allowed(self, candidates: Candidates, context: Context) -> Tensor | None:
        if not self._is_spent(context.thought_length) or not (begun := _unfinished(context)):
            return super().allowed(candidates, context)
        # Only a token that is part of a character can finish one.
        parts = context.vocabulary.matching("[\ufffd\udc80-\udcff]").tolist()
        finishing = [
            token
            for token in parts
            if _stays_in_character(begun + context.vocabulary.bytes_of(token))
        ]
        return torch.isin(candidates.ids, torch.tensor(finishing, dtype=torch.long))

    def accept(self, token: int, context: Context) -> None:
        length = context.thought_length
        was_spent = length is not None and self._is_spent(length - 1)
        if was_spent and self._closing[self._written : self._written + 1] == (token,):
            self._written += 1

    def _is_spent(self, length: int | None) -> bool:
        return length is not None and length >= self.tokens


def _unfinished(context: Context) -> bytes:
    """The start of a character with which the reply ends."""
    tail = b"".join(map(context.vocabulary.bytes_of, context.reply[-3:]))
    return tail[codecs.utf_8_decode(tail, "ignore", False)[1] :]


def _stays_in_character(data: bytes) -> bool:
    """Whether the bytes are one character, or the start of one."""
    try:
        text, used = codecs.utf_8_decode(data, "strict", False)
    except UnicodeDecodeError:
        return False
    return not text or (len(text) == 1 and used == len(data))
