"""Steps against repeating a whole sequence of tokens."""

import bisect
import math
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from ..candidates import Candidates
from ..context import Context
from ..step import StepFacts
from .lookback import LookBack, Scope, scope_field

_LARGEST_PENALTY = 1e30
_MOST_BYTES_PER_CHARACTER = 4


class _RepeatTracker(LookBack):
    """A step that knows, for each earlier token, how long a repeat it would continue."""

    # _matches[j]: how many tokens just before position j equal the tokens that end the history.
    # Choosing the token at position j next would continue a repeat of that length.
    _matches: Tensor

    def prepare(self, context: Context) -> None:
        self._matches = torch.tensor(_match_lengths(list(context.prompt)), dtype=torch.long)

    def _catch_up(self, context: Context) -> Tensor:
        """`_matches` for the tokens so far. With an `accept`, given tokens would need logits."""
        tokens, matches = context.tokens, self._matches
        for known in range(len(matches), len(tokens)):
            extended = (matches + 1).masked_fill_(tokens[:known] != tokens[known], 0)
            matches = torch.cat([torch.zeros(1, dtype=torch.long), extended])
        self._matches = matches
        return matches

    def _continuations(self, context: Context, shortest: int) -> tuple[Tensor, Tensor]:
        """The tokens that would continue a repeat of at least `shortest`, and its length."""
        start = self._start(context)
        tokens = context.tokens[start:]
        lengths = self._catch_up(context)[start:].minimum(torch.arange(len(tokens)))
        chosen = (lengths >= shortest) & self._unspared(tokens, context)
        return tokens[chosen], lengths[chosen]


class NoRepeatNgram(_RepeatTracker):
    """Remove any token that would repeat a sequence of this many tokens."""

    name = "no_repeat_ngram"
    credit = (
        "Paulus, Xiong and Socher, A Deep Reinforced Model for Abstractive Summarization (2017)"
    )
    size: int = Field(ge=0, le=1000, description="Tokens in the sequence; 0 is off", examples=[3])
    scope: Scope = scope_field("reply")

    def step_facts(self) -> StepFacts:
        return StepFacts(stage="bias", is_noop=self.size == 0, forbids_tokens=True)

    def apply(self, candidates: Candidates, context: Context) -> Candidates:
        if self.size == 0:
            return candidates
        return candidates.without(self._continuations(context, self.size - 1)[0])


class Dry(_RepeatTracker):
    """Penalise a token that continues a repeat, more steeply the longer the repeat is.

    If the last L tokens occurred earlier followed by this token, and L is at least
    allowed_length, its logit falls by multiplier * base^(L - allowed_length). A repeat does not
    reach back past the token in which a breaker ends. A token that contains a whole breaker is
    never penalised.
    """

    name = "dry"
    credit = "Philipp Emanuel Weidmann (p-e-w), in text-generation-webui"
    multiplier: float = Field(ge=0, le=100, description="Strength; 0 is off", examples=[0.8])
    base: float = Field(1.75, ge=1, le=10, description="Growth for each further token")
    allowed_length: int = Field(2, ge=1, le=1000, description="Shortest repeat that is penalised")
    breakers: list[Annotated[str, Field(min_length=1, max_length=100)]] = Field(
        default=["\n", ":", '"', "*"],
        max_length=100,
        kw_only=True,
        description="Texts that end a repeat",
    )
    _breaker_ids: Tensor
    # The breakers that several tokens may spell together.
    _long_breakers: list[str]

    def step_facts(self) -> StepFacts:
        return StepFacts(stage="penalty", is_noop=self.multiplier == 0)

    def prepare(self, context: Context) -> None:
        super().prepare(context)
        found = [context.vocabulary.containing(text) for text in self.breakers]
        self._breaker_ids = torch.cat([torch.empty(0, dtype=torch.long), *found]).unique()
        self._long_breakers = [
            text for text in self.breakers if len(text) > 1 or not text.isascii()
        ]

    def apply(self, candidates: Candidates, context: Context) -> Candidates:
        tokens, lengths = self._continuations(context, self.allowed_length)
        if self.multiplier == 0 or not len(tokens):
            return candidates
        lengths = lengths.clamp(max=self._tokens_since_breaker(context, int(lengths.max())))
        chosen = (lengths >= self.allowed_length) & ~torch.isin(tokens, self._breaker_ids)
        distinct, group = tokens[chosen].unique(return_inverse=True)
        longest = torch.zeros_like(distinct).scatter_reduce(0, group, lengths[chosen], "amax")
        exponent = (longest - self.allowed_length).double() * math.log(self.base)
        growth = exponent.clamp(max=math.log(_LARGEST_PENALTY)).exp()
        return candidates.add_to_logits(distinct, -self.multiplier * growth)

    def _tokens_since_breaker(self, context: Context, at_most: int) -> int:
        breakers = torch.isin(context.tokens[-at_most:], self._breaker_ids).nonzero()
        count = at_most - 1 - int(breakers[-1]) if len(breakers) else at_most
        return min(count, self._tokens_since_long_breaker(context, count))

    def _tokens_since_long_breaker(self, context: Context, at_most: int) -> int:
        if not self._long_breakers:
            return at_most
        # A breaker may begin before the repeat, and each of its bytes may be a token.
        lead = _MOST_BYTES_PER_CHARACTER * max(map(len, self._long_breakers))
        tail = context.tokens[-(at_most + lead) :].tolist()
        decode = context.vocabulary.decode
        text = decode(tail)
        ends = [text.rfind(found) + len(found) for found in self._long_breakers if found in text]
        if not ends:
            return at_most
        through_breaker = text[: max(ends)]
        return len(tail) - bisect.bisect_left(
            range(len(tail)), True, key=lambda size: decode(tail[:size]).startswith(through_breaker)
        )


def _match_lengths(tokens: list[int]) -> list[int]:
    """The starting value of `_matches`, in linear time: the Z-function of the reversed tokens."""
    backwards = tokens[::-1]
    count = len(tokens)
    z = [0] * (count + 1)
    left = right = 0
    for shift in range(1, count):
        length = max(0, min(right - shift, z[shift - left]))
        while shift + length < count and backwards[length] == backwards[shift + length]:
            length += 1
        z[shift] = length
        if shift + length > right:
            left, right = shift, shift + length
    return z[:0:-1]
