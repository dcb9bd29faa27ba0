"""Keeps what the model has read, so that the next prompt that starts the same can skip it."""

import bisect
from collections import OrderedDict
from collections.abc import Iterable

from ..forward.runner import Slot

# A look-up compares the prompt with every entry.
MOST_ENTRIES = 256


class PrefixCache:
    """The last slot of each conversation. The least recently used go first."""

    def __init__(self, limit_bytes: int) -> None:
        self._limit = limit_bytes
        self._slots: OrderedDict[str, Slot] = OrderedDict()

    @property
    def nbytes(self) -> int:
        """Memory that slots share counts once for each, so the real figure can only be lower."""
        return sum(slot.nbytes for slot in self._slots.values())

    def resume(self, tokens: list[int], running: Iterable[Slot] = ()) -> Slot | None:
        """A new slot that has read as long a start of `tokens` as any cached or running one."""
        slots = [*self._slots.values(), *running]
        matches = [(_shared_length(slot.tokens, tokens), slot) for slot in slots]
        length, best = max(matches, key=lambda match: match[0], default=(0, None))
        return best.fork(length) if best and length else None

    def keep(self, conversation: str, slot: Slot) -> None:
        """Take the slot over."""
        if previous := self._slots.pop(conversation, None):
            if previous.tokens[: len(slot.tokens)] == slot.tokens:
                previous, slot = slot, previous
            previous.release()
        while slot.nbytes > self._limit:
            # The start of a conversation that is too long is still worth having.
            whole, slot = slot, slot.fork(len(slot.tokens) * self._limit // slot.nbytes)
            whole.release()
        if not slot.tokens:
            slot.release()
            return
        self._slots[conversation] = slot
        while len(self._slots) > MOST_ENTRIES or self.nbytes > self._limit:
            self._slots.popitem(last=False)[1].release()


def _shared_length(one: list[int], other: list[int]) -> int:
    # Comparing slices runs in C, which beats a loop over the tokens.
    lengths = range(1, min(len(one), len(other)) + 1)
    return bisect.bisect_left(lengths, True, key=lambda length: one[:length] != other[:length])
