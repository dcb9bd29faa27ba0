"""The paged KV cache: one pool of pages, allocated once, and a block table for each sequence."""

from collections.abc import Sequence

from torch import Tensor

from ...config.options import ModelOptions
from .runner import MOST_CACHED_STATES, ForwardChunk

PAGE = 32


def pages_for(tokens: int) -> int:
    return (tokens + PAGE - 1) // PAGE


def pool_size(options: ModelOptions, window: int, page_bytes: int) -> int:
    """Pages for a full cache beside every reply at full length, so that none ever waits for one."""
    cached = min(options.cache_bytes // page_bytes, MOST_CACHED_STATES * pages_for(window))
    return options.parallel_replies * pages_for(window) + cached


class PagePool:
    """The KV cache's pages, with a count of the states that use each."""

    def __init__(self, memory: Tensor, window: int) -> None:
        """`memory` is [pages, ...]. What a page holds is the forward pass's business."""
        self.memory = memory
        self.window = window
        self.page_bytes = memory[0].nbytes
        self._users = [0] * len(memory)
        # A stack, so that the system need not provide more pages than were ever in use at once.
        self._free = list(reversed(range(len(memory))))

    @property
    def used_bytes(self) -> int:
        return (len(self._users) - len(self._free)) * self.page_bytes

    def take(self) -> int:
        if not self._free:
            raise MemoryError("The pool of keys and values is full.")
        page = self._free.pop()
        self._users[page] = 1
        return page

    def share(self, pages: list[int]) -> list[int]:
        for page in pages:
            self._users[page] += 1
        return pages

    def give_back(self, pages: list[int]) -> None:
        for page in pages:
            self._users[page] -= 1
            if not self._users[page]:
                self._free.append(page)

    def writable(self, page: int) -> int:
        if self._users[page] == 1:
            return page
        copy = self.take()
        self.memory[copy] = self.memory[page]
        self.give_back([page])
        return copy


class PagedKVState:
    """A KV state in pages. Forks share pages until they write (copy on write)."""

    def __init__(self, pool: PagePool) -> None:
        self.tokens: list[int] = []
        # The block table: the pool's page for each run of PAGE tokens.
        self.pages: list[int] = []
        self._pool = pool

    @property
    def nbytes(self) -> int:
        return len(self.pages) * self._pool.page_bytes

    def fork(self, length: int) -> "PagedKVState":
        fork = PagedKVState(self._pool)
        fork.tokens = self.tokens[:length]
        fork.pages = self._pool.share(self.pages[: pages_for(length)])
        return fork

    def rewind(self, length: int) -> None:
        self._pool.give_back(self.pages[pages_for(length) :])
        del self.tokens[length:], self.pages[pages_for(length) :]

    def release(self) -> None:
        self.rewind(0)

    def reserve(self, count: int) -> None:
        """Make room to write `count` more tokens."""
        length = len(self.tokens) + count
        if length > self._pool.window:
            raise ValueError(f"{length} tokens do not fit in a context of {self._pool.window}")
        for index in range(len(self.tokens) // PAGE, len(self.pages)):
            self.pages[index] = self._pool.writable(self.pages[index])
        while len(self.pages) < pages_for(length):
            self.pages.append(self._pool.take())


class Rows:
    """A step's chunks laid end to end, one row for each token, with room reserved for them."""

    def __init__(self, chunks: Sequence[ForwardChunk], vocab: int) -> None:
        self._chunks = chunks
        self.tokens: list[int] = []
        self.positions: list[int] = []
        # The rows that need logits.
        self.outputs: list[int] = []
        for chunk in chunks:
            # The kernel would read out of bounds, and a GPU would be left unusable.
            if min(chunk.tokens) < 0 or max(chunk.tokens) >= vocab:
                raise ValueError("a token is outside the model's vocabulary")
            if not 0 <= chunk.outputs <= len(chunk.tokens):
                raise ValueError("more logits were asked for than there are tokens")
            chunk.state.reserve(len(chunk.tokens))
            start = len(chunk.state.tokens)
            self.tokens += chunk.tokens
            self.positions += range(start, start + len(chunk.tokens))
            self.outputs += range(len(self.tokens) - chunk.outputs, len(self.tokens))

    def commit(self) -> None:
        for chunk in self._chunks:
            chunk.state.tokens += chunk.tokens
