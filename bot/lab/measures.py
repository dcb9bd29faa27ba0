"""Figures that describe replies."""

import itertools
import statistics
from collections import Counter
from collections.abc import Iterable, Sequence

from ...strategies.trace import TokenTrace


def mean_log_probability(traces: Sequence[TokenTrace]) -> float:
    """The tokens' mean, in nats. It is the model's own, so that pipelines can be compared."""
    return statistics.fmean(trace.log_probability for trace in traces) if traces else 0.0


def repetition(tokens: Sequence[object]) -> float:
    """The share of a reply's runs of four tokens that came earlier in it."""
    runs = _runs(tokens, 4)
    return 1 - len(set(runs)) / len(runs) if runs else 0.0


def loops(tokens: Sequence[int]) -> bool:
    """Whether one run of ten tokens comes three times or more."""
    return max(Counter(_runs(tokens, 10)).values(), default=0) >= 3


def diversity(replies: Iterable[Sequence[int]]) -> float:
    """The share of distinct pairs of neighbouring tokens, among several replies to one prompt."""
    pairs = [pair for tokens in replies for pair in _runs(tokens, 2)]
    return len(set(pairs)) / len(pairs) if pairs else 0.0


def first_difference(*replies: Sequence[object]) -> int | None:
    """The first index at which they are not all the same, or None if they are equal."""
    for index, tokens in enumerate(itertools.zip_longest(*replies)):
        if len(set(tokens)) > 1:
            return index
    return None


def _runs(tokens: Sequence[object], length: int) -> list[tuple[object, ...]]:
    return [tuple(tokens[start : start + length]) for start in range(len(tokens) - length + 1)]
