"""What the lab keeps in memory for a while, so that its controls answer at once."""

import time
from collections import OrderedDict
from collections.abc import Hashable
from typing import Generic, TypeVar

Value = TypeVar("Value")


class Memo(Generic[Value]):
    """Bounded by its entries' total size, and forgets each entry after some seconds."""

    def __init__(self, capacity: int, seconds: float) -> None:
        self._capacity = capacity
        self._seconds = seconds
        # The oldest first, each with its size and the time at which it goes.
        self._entries: OrderedDict[Hashable, tuple[Value, int, float]] = OrderedDict()

    def get(self, key: Hashable) -> Value | None:
        self.prune()
        return self._entries[key][0] if key in self._entries else None

    def put(self, key: Hashable, value: Value, size: int = 1) -> None:
        self.forget(key)
        self._entries[key] = value, size, time.monotonic() + self._seconds
        self.prune()

    def forget(self, key: Hashable) -> None:
        self._entries.pop(key, None)

    def prune(self) -> None:
        total, now = sum(size for _, size, _ in self._entries.values()), time.monotonic()
        for key, (_, size, expiry) in list(self._entries.items()):
            if total <= self._capacity and now < expiry:
                break
            del self._entries[key]
            total -= size
