"""The interface between the engine and a forward pass. The implementations are beside it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self

from torch import Tensor

from ...config.pictures import Picture

# The most KV states that the prefix cache keeps. A look-up compares the prompt with each.
MOST_CACHED_STATES = 256


class KVState(Protocol):
    """One sequence's share of the KV cache."""

    # The tokens whose keys and values it holds.
    tokens: list[int]

    @property
    def nbytes(self) -> int: ...

    def fork(self, length: int) -> Self:
        """An independent state that holds the first `length` of these tokens.

        It may hold fewer if that is not all of them, and the model cannot go back to just there.
        """
        ...

    def rewind(self, length: int) -> None:
        """Forget all but the first `length` tokens."""

    def release(self) -> None:
        """Give the memory back."""


@dataclass(frozen=True)
class ForwardChunk:
    """One sequence's tokens in a forward pass: part of a prefill, or a token and its draft."""

    state: Any
    tokens: Sequence[int]
    # How many of the last tokens need logits. None do in the middle of a prefill.
    outputs: int = 1
    # The picture that all of the tokens stand for. They are then its cache keys, and no ids.
    picture: Picture | None = None


class Runner(Protocol):
    """An implementation of the model's forward pass."""

    name: str
    # Whether states can fork, rewind and prefill in chunks. A recurrent state cannot.
    resumable: bool
    # Whether chunks share one pass. If so, a `forward` that fails leaves its states as they were.
    batches: bool
    # The room for speculative decoding: a step with this many tokens costs
    # little more than a step with one.
    draft_budget: int

    def new_state(self) -> KVState: ...

    def forward(self, chunks: Sequence[ForwardChunk]) -> Tensor:
        """The logits [outputs of all chunks, vocab], in order, on the model's device."""
        ...
