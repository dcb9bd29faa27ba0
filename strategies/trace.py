"""What each step did to the leading candidates, at one token."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from .candidates import Candidates
from .vocabulary import Vocabulary

# This many of the model's favourites are followed, and as many of the pipeline's.
_LEADING = 8
_MOST_CANDIDATES = 10
# In place of -inf, which JSON cannot carry.
_NEVER = -1e9


@dataclass(frozen=True)
class Contender:
    """One token that was in the running, and its probability at each stage."""

    token: int
    # Its bytes, in hexadecimal: a token may be part of a character.
    spelling: str
    # From the model, then after each step that it survived.
    probabilities: tuple[float, ...]

    @property
    def data(self) -> bytes:
        return bytes.fromhex(self.spelling)


@dataclass(frozen=True)
class TokenTrace:
    """How one token of a reply was chosen."""

    token: int
    # What the picker drew. It differs from `token` only where that was forced.
    drawn: int
    # The model's own, which stays exact where a probability would round to 0.
    log_probability: float
    # How many candidates the model gave, then how many each step left.
    survivors: tuple[int, ...]
    # In the model's order. `token` is always among them.
    contenders: tuple[Contender, ...]

    @property
    def taken(self) -> Contender:
        return next(entry for entry in self.contenders if entry.token == self.token)

    def final(self, contender: Contender) -> float:
        """The contender's chance in the draw."""
        survived = len(contender.probabilities) == len(self.survivors)
        return contender.probabilities[-1] if survived else 0.0


def trace_token(
    stages: Sequence[Candidates], token: int, drawn: int, vocabulary: Vocabulary
) -> TokenTrace:
    """The trace of one token. `stages` holds the model's candidates, then each step's."""
    # The two rankings take turns, so that both the model's best and the draw's best are there.
    pairs = itertools.zip_longest(_ranked(stages[-1]), _ranked(stages[0]))
    in_turns = [id_ for pair in pairs for id_ in pair if id_ is not None]
    followed = list(dict.fromkeys([token, drawn, *in_turns]))[:_MOST_CANDIDATES]
    columns = [_log_probabilities(stage, torch.tensor(followed)) for stage in stages]
    contenders = []
    for id_ in sorted(followed, key=lambda id_: (-columns[0].get(id_, -math.inf), id_)):
        probabilities = tuple(math.exp(column[id_]) for column in columns if id_ in column)
        data = vocabulary.bytes_of(id_) if id_ < len(vocabulary) else f"<unused {id_}>".encode()
        contenders.append(Contender(id_, data.hex(), probabilities))
    counts = tuple(map(len, stages))
    return TokenTrace(token, drawn, columns[0].get(token, _NEVER), counts, tuple(contenders))


def _ranked(candidates: Candidates) -> list[int]:
    best = candidates.top(_LEADING)
    return best.ids[best.logits.argsort(descending=True, stable=True)].tolist()


def _log_probabilities(candidates: Candidates, tokens: Tensor) -> dict[int, float]:
    indices, alive = candidates.locate(tokens)
    values = candidates.logits.log_softmax(0)[indices].clamp(min=_NEVER)
    return dict(zip(tokens[alive].tolist(), values.tolist(), strict=True))
