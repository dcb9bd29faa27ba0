"""95% confidence intervals for a mean over prompts.

Each function takes one value for each prompt, since replies to one prompt are not independent.
"""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

_Z = statistics.NormalDist().inv_cdf(0.975)
# Student's t for the degrees of freedom at which its series is too far off.
_FIRST_T = {1: 12.7062, 2: 4.3027, 3: 3.1824, 4: 2.7764}


class Estimate(NamedTuple):
    """A mean with its interval. An end is None if there are too few prompts to place it."""

    mean: float
    low: float | None
    high: float | None

    @property
    def excludes_zero(self) -> bool:
        return self.low is not None and self.high is not None and not self.low <= 0 <= self.high


def mean_interval(
    values: Sequence[float], least: float = -math.inf, most: float = math.inf
) -> Estimate:
    """Student's t interval, within the range that the values can have."""
    mean, count = statistics.fmean(values), len(values)
    if count < 2:
        return Estimate(mean, None, None)
    margin = t_quantile(count - 1) * statistics.stdev(values) / math.sqrt(count)
    return _within(values, mean, margin, least, most)


def share_interval(values: Sequence[float]) -> Estimate:
    """Wilson's interval for values from 0 to 1, at their effective sample size.

    That size is the number of prompts if each value is 0 or 1, and larger if they vary less.
    """
    centre, variance = _padded_moments(values, 0, 1)
    size = len(values) * centre * (1 - centre) / variance
    share = statistics.fmean(values)
    centre = (share * size + _Z**2 / 2) / (size + _Z**2)
    margin = _Z * math.sqrt(share * (1 - share) * size + _Z**2 / 4) / (size + _Z**2)
    return _within(values, centre, margin, 0, 1)


def share_difference_interval(differences: Sequence[float]) -> Estimate:
    """Student's t interval for differences of shares, with half a prompt added at -1 and at 1."""
    count = len(differences)
    centre, variance = _padded_moments(differences, -1, 1)
    margin = t_quantile(count - 1) * math.sqrt(variance / (count + 1)) if count > 1 else math.inf
    return _within(differences, centre, margin, -1, 1)


def t_quantile(degrees: int) -> float:
    """The 97.5% quantile of Student's t, by the Cornish-Fisher series."""
    if degrees in _FIRST_T:
        return _FIRST_T[degrees]
    terms = [
        _Z,
        (_Z**3 + _Z) / 4,
        (5 * _Z**5 + 16 * _Z**3 + 3 * _Z) / 96,
        (3 * _Z**7 + 19 * _Z**5 + 17 * _Z**3 - 15 * _Z) / 384,
        (79 * _Z**9 + 776 * _Z**7 + 1482 * _Z**5 - 1920 * _Z**3 - 945 * _Z) / 92160,
    ]
    return sum(term / degrees**power for power, term in enumerate(terms))


def _padded_moments(values: Sequence[float], least: float, most: float) -> tuple[float, float]:
    """The mean and the variance, with half a prompt added at each bound.

    Without those, ten right answers out of ten would have no variance, and so no doubt.
    """
    padded, weights = [*values, least, most], [1.0] * len(values) + [0.5, 0.5]
    mean = statistics.fmean(padded, weights)
    return mean, statistics.fmean([(value - mean) ** 2 for value in padded], weights)


def _within(
    values: Sequence[float], centre: float, margin: float, least: float, most: float
) -> Estimate:
    """The values' mean, and an interval around `centre` that holds it and keeps to the bounds."""
    mean = statistics.fmean(values)
    low, high = min(mean, centre - margin), max(mean, centre + margin)
    return Estimate(mean, max(float(least), low), min(float(most), high))
