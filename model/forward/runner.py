"""What the engine needs from a forward pass. The implementations are in `forward/`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self

from torch import Tensor


class Slot(Protocol):
    """What the model remembers of one sequence."""

    # The tokens read so far.
    tokens: list[int]

    @property
    def nbytes(self) -> int: ...

    def fork(self, length: int) -> Self:
        """An independent slot that has read the first `length` of these tokens."""
        ...

    def rewind(self, length: int) -> None:
        """Forget all but the first `length` tokens."""

    def release(self) -> None:
        """Give the memory back."""


@dataclass(frozen=True)
class Read:
    """More tokens for one slot."""

    slot: Any
    tokens: Sequence[int]
    # How many of the last tokens need logits. None do in the middle of a prompt.
    outputs: int = 1


class Runner(Protocol):
    name: str
    # Whether slots can fork, rewind and read a prompt in chunks. A recurrent state cannot.
    resumable: bool
    # Whether reads share one pass. If so, a `forward` that fails leaves its slots as they were.
    batches: bool
    # A step with this many tokens costs little more than a step with one.
    cheap_tokens: int

    def new_slot(self) -> Slot: ...

    def forward(self, reads: Sequence[Read]) -> Tensor:
        """The logits [outputs of all reads, vocab], in order, on the model's device."""
        ...
