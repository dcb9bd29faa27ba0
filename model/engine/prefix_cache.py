"""The prefix cache, which lets a prompt skip the prefill of a start that was seen before."""

import bisect
from collections import OrderedDict
from collections.abc import Iterable

from ..forward.runner import MOST_CACHED_STATES, KVState


class PrefixCache:
    """The last KV state of each conversation. The least recently used go first."""

    def __init__(self, limit_bytes: int) -> None:
        self._limit = limit_bytes
        self._states: OrderedDict[str, KVState] = OrderedDict()

    @property
    def nbytes(self) -> int:
        """Memory that states share counts once for each, so the real figure can only be lower."""
        return sum(state.nbytes for state in self._states.values())

    def resume(self, tokens: list[int], running: Iterable[KVState] = ()) -> KVState | None:
        """A new state that holds as long a start of `tokens` as any cached or running first."""
        states = [*self._states.values(), *running]
        matches = [(_shared_length(state.tokens, tokens), state) for state in states]
        length, best = max(matches, key=lambda match: match[0], default=(0, None))
        return best.fork(length) if best and length else None

    def keep(self, conversation: str, state: KVState) -> None:
        """Take the state over."""
        if previous := self._states.pop(conversation, None):
            if previous.tokens[: len(state.tokens)] == state.tokens:
                previous, state = state, previous
            previous.release()
        while state.nbytes > self._limit:
            # The start of a conversation that is too long is still worth having.
            whole, state = state, state.fork(len(state.tokens) * self._limit // state.nbytes)
            whole.release()
        if not state.tokens:
            state.release()
            return
        self._states[conversation] = state
        while len(self._states) > MOST_CACHED_STATES or self.nbytes > self._limit:
            self._states.popitem(last=False)[1].release()


def _shared_length(first: list[int], second: list[int]) -> int:
    # Comparing slices runs in C, which beats a loop over the tokens.
    lengths = range(1, min(len(first), len(second)) + 1)
    return bisect.bisect_left(lengths, True, key=lambda length: first[:length] != second[:length])
