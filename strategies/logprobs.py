"""The model's own log-probabilities at one token, before any step."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor

    from .vocabulary import Vocabulary

# What OpenAI's API gives in place of -inf, which JSON cannot carry.
_NEVER = -9999.0


@dataclass(frozen=True)
class Logprob:
    """A token and its log-probability. The first token of a prompt has none."""

    token: int
    # Its bytes, in hexadecimal: a token may be part of a character.
    spelling: str
    logprob: float | None

    @property
    def data(self) -> bytes:
        return bytes.fromhex(self.spelling)

    @property
    def text(self) -> str:
        return self.data.decode(errors="replace")


@dataclass(frozen=True)
class TokenLogprobs:
    """One token of a text, and the tokens that were most likely in its place, best first."""

    taken: Logprob
    top: tuple[Logprob, ...] = ()


def token_logprobs(
    log_probs: "Tensor", token: int, count: int, vocabulary: "Vocabulary"
) -> TokenLogprobs:
    """The entry for a token with `count` alternatives, from the log-probabilities of every id."""
    ids = [token, *log_probs.topk(min(count, len(log_probs))).indices.tolist()]
    values = log_probs[ids].nan_to_num(_NEVER, neginf=_NEVER).tolist()
    taken, *top = (
        Logprob(id_, vocabulary.bytes_of(id_).hex(), value)
        for id_, value in zip(ids, values, strict=True)
    )
    return TokenLogprobs(taken, tuple(top))
