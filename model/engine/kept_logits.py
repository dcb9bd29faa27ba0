"""Logits that are kept, so that other steps can run on them with no forward pass."""

from collections.abc import Sequence

from cachetools import LRUCache
from torch import Tensor

Prompts = Sequence[tuple[int, ...]]


class KeptLogits:
    """Rows of logits by the tokens that led to them. The least recently used go first.

    So replies that begin alike, such as a reply and its branches, share their first rows.
    """

    def __init__(self, limit_bytes: int) -> None:
        self.limit_bytes = limit_bytes
        self._rows = LRUCache[int, Tensor](limit_bytes, getsizeof=lambda row: row.nbytes)

    @property
    def nbytes(self) -> int:
        return int(self._rows.currsize)

    def keep(self, prompts: Prompts, reply: tuple[int, ...], rows: Sequence[Tensor]) -> None:
        """Keep the logits that follow a reply's tokens, in its own context and its companions'."""
        for prompt, row in zip(prompts, rows, strict=True):
            if row.nbytes <= self.limit_bytes:
                # A copy, because a view would keep the logits of its whole batch alive.
                self._rows[hash(prompt + reply)] = row.clone()

    def find(self, prompts: Prompts, reply: tuple[int, ...]) -> list[Tensor] | None:
        """What `keep` was given, unless any of it is gone."""
        try:
            return [self._rows[hash(prompt + reply)] for prompt in prompts]
        except KeyError:
            return None
