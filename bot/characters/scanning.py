"""Decides which entries of some lorebooks the latest messages trigger."""

import functools
import itertools
import math
import random
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from .keys import Haystack
from .lorebook import Entry, Logic, Lorebook
from .macros import Macros

# The tokenizer is in another process. English has over 4 bytes to a token, and Chinese about 3.
_BYTES_PER_TOKEN = 3.5
_SCAN_SECONDS = 2
_MOST_ROUNDS = 20


@dataclass(frozen=True)
class Triggered:
    """An entry that is to be in the prompt, unless it is over the budget."""

    entry: Entry
    # The key that was found. A constant entry has none.
    key: str = ""
    # Whether that was in another entry, and not in a message.
    is_recursive: bool = False


@dataclass(frozen=True)
class Scan:
    """The outcome of a scan."""

    # By rising insertion order.
    taken: Sequence[Triggered] = ()
    over_budget: Sequence[Triggered] = ()
    # The entries that were passed over, because looking for their keys took too long.
    too_slow: Sequence[Entry] = ()
    # Those that earlier messages triggered, and that are still in the prompt.
    kept: Sequence[Entry] = ()


def estimate_tokens(text: str) -> int:
    return math.ceil(len(text.encode()) / _BYTES_PER_TOKEN)


def scan(books: Sequence[Lorebook], messages: Sequence[str], macros: Macros, budget: int) -> Scan:
    """The triggered entries. Each book keeps to its own budget, and all together to this one."""
    scanner = _Scanner(messages, macros)
    taken: list[Triggered] = []
    over_budget: list[Triggered] = []
    for book in books:
        kept, dropped = scanner.scan(book, min(book.token_budget or budget, budget))
        taken += kept
        over_budget += dropped
    kept, dropped = _within(taken, budget)
    kept.sort(key=lambda found: found.entry.insertion_order)
    return Scan(kept, over_budget + dropped, scanner.too_slow)


def _within(found: Sequence[Triggered], budget: float) -> tuple[list[Triggered], list[Triggered]]:
    """Those that fit the budget, in their order, and those that are dropped."""

    def rank(index: int) -> tuple[bool, float, float]:
        entry = found[index].entry
        return entry.is_permanent, entry.priority, entry.insertion_order

    sizes = [estimate_tokens(each.entry.content) for each in found]
    # One that could never fit does not push the others out.
    ranked = sorted((i for i, size in enumerate(sizes) if size <= budget), key=rank, reverse=True)
    totals = itertools.accumulate(sizes[index] for index in ranked)
    fitting = {index for index, total in zip(ranked, totals, strict=True) if total <= budget}
    return (
        [each for index, each in enumerate(found) if index in fitting],
        [each for index, each in enumerate(found) if index not in fitting],
    )


class _Scanner:
    """One scan of the latest messages, with one time limit for all books."""

    def __init__(self, messages: Sequence[str], macros: Macros) -> None:
        self.too_slow: list[Entry] = []
        self._messages = messages
        self._macros = macros
        self._deadline = time.thread_time() + _SCAN_SECONDS

    def scan(self, book: Lorebook, budget: float) -> tuple[list[Triggered], list[Triggered]]:
        """The book's entries that are taken, and those that are over the budget."""
        waiting = [entry for entry in book.entries if entry.is_on and self._is_lucky(entry)]
        taken: list[Triggered] = []
        over_budget: list[Triggered] = []
        lore: list[str] = []
        for _ in range(_MOST_ROUNDS if book.recursive_scanning else 1):
            found, waiting = self._round(book, waiting, lore)
            taken, dropped = _within(taken + found, budget)
            over_budget += dropped
            earlier = lore
            sources = (each.entry for each in taken if not each.entry.prevent_recursion)
            lore = [self._macros.fill(entry.content) for entry in sources]
            if lore == earlier:
                break
            waiting = [entry for entry in waiting if not entry.exclude_recursion]
        return taken, over_budget

    def _round(
        self, book: Lorebook, entries: Iterable[Entry], lore: Sequence[str]
    ) -> tuple[list[Triggered], list[Entry]]:
        """The entries that the messages and this lore trigger, and those that are still waiting."""

        @functools.lru_cache(8)
        def haystack(depth: int) -> Haystack:
            latest = self._messages[-depth:] if depth else ()
            return Haystack("\n".join([*latest, *lore]), self._deadline)

        found, waiting = [], []
        for entry in entries:
            depth = book.scan_depth if entry.scan_depth is None else entry.scan_depth
            has = functools.partial(self._has, haystack(min(depth, len(self._messages))), entry)
            try:
                key = "" if entry.constant else _matching_key(entry, has)
            except TimeoutError:
                self.too_slow.append(entry)
                continue
            if key is None:
                waiting.append(entry)
            else:
                found.append(Triggered(entry, key, is_recursive=bool(lore)))
        return found, waiting

    def _has(self, haystack: Haystack, entry: Entry, key: str) -> bool:
        haystack.require_time()
        # A name must not become a pattern, or a part of one.
        if not key.startswith("/") and (key := self._macros.fill(key)).startswith("/"):
            return False
        return haystack.has(key, entry.case_sensitive, entry.whole_words)

    def _is_lucky(self, entry: Entry) -> bool:
        if entry.chance >= 1:
            return True
        return random.Random(f"{self._macros.seed} {entry.digest}").random() < entry.chance


def _matching_key(entry: Entry, has: Callable[[str], bool]) -> str | None:
    key = next(filter(has, entry.keys), None)
    if key is None or not (entry.selective and entry.secondary_keys):
        return key
    present = list(map(has, entry.secondary_keys))
    is_met = {
        Logic.ANY: any(present),
        Logic.NOT_ALL: not all(present),
        Logic.NONE: not any(present),
        Logic.ALL: all(present),
    }
    return key if is_met[entry.logic] else None
