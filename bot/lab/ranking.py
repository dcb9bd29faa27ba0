"""Bradley-Terry scores with 95% intervals, from duels between pairs of contenders.

A contender with strength s beats one with strength t with probability 1 / (1 + exp(t - s)).
"""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

# Elo's scale, on which a lead of 400 points means odds of ten to one.
POINTS = 400 / math.log(10)
_Z = statistics.NormalDist().inv_cdf(0.975)
# Each contender gets this many imagined wins and as many losses, so that every score is finite.
_PRIOR_WINS = 1.0
_MOST_ROUNDS = 100
_TOLERANCE = 1e-9

Array = NDArray[np.floating]


@dataclass(frozen=True)
class Outcome:
    """One duel. It is one observation however many voted, since all saw the same two replies."""

    first: str
    second: str
    # The first contender's share of the votes. A tie is half a vote for each.
    share: float


@dataclass(frozen=True)
class Standing:
    """A contender's score and its interval, in points above its table's mean."""

    contender: str
    score: float
    low: float
    high: float
    duels: int


@dataclass(frozen=True)
class Table:
    """Contenders that have met each other, directly or through others. The best is first."""

    standings: Sequence[Standing]
    # Whether the 95% interval of the difference between the first two excludes zero.
    has_clear_leader: bool


def rank(outcomes: Sequence[Outcome]) -> list[Table]:
    """A table for each connected group, with the group of the latest duel first."""
    groups: dict[str, frozenset[str]] = {}
    for pair in {(outcome.first, outcome.second) for outcome in outcomes}:
        merged = frozenset(pair).union(*(groups.get(contender, ()) for contender in pair))
        groups |= dict.fromkeys(merged, merged)
    by_group: dict[frozenset[str], list[Outcome]] = {}
    for outcome in reversed(outcomes):
        by_group.setdefault(groups[outcome.first], []).append(outcome)
    return [_table(sorted(group), duels) for group, duels in by_group.items()]


def _table(contenders: Sequence[str], outcomes: Sequence[Outcome]) -> Table:
    count, index = len(contenders), {contender: i for i, contender in enumerate(contenders)}
    real = np.array([(index[duel.first], index[duel.second]) for duel in outcomes])
    # An imagined win for each ordered pair.
    imagined = np.argwhere(~np.eye(count, dtype=bool))
    duels = _Duels(
        count,
        *np.concatenate([real, imagined]).T,
        shares=np.array([duel.share for duel in outcomes] + [1.0] * len(imagined)),
        weights=np.array([1.0] * len(real) + [_PRIOR_WINS / (count - 1)] * len(imagined)),
    )
    strengths = duels.fit()
    scores, covariance = strengths * POINTS, duels.covariance(strengths) * POINTS**2
    margins, played = _Z * np.sqrt(covariance.diagonal()), np.bincount(real.ravel())
    order: list[int] = np.argsort(-scores, kind="stable").tolist()
    standings = [
        Standing(
            contenders[i], scores[i], scores[i] - margins[i], scores[i] + margins[i], int(played[i])
        )
        for i in order
    ]
    best, second = np.array(order[:2])
    lead_error = math.sqrt(_variance_of_difference(covariance, best, second))
    return Table(standings, bool(scores[best] - scores[second] > _Z * lead_error))


@dataclass(frozen=True)
class _Duels:
    """A logistic regression with a row for each duel: +1 for its first, and -1 for its second."""

    contenders: int
    first: NDArray[np.intp]
    second: NDArray[np.intp]
    shares: Array
    weights: Array

    def fit(self) -> Array:
        """The likeliest strengths, with a mean of zero, by Newton's method."""
        strengths = np.zeros(self.contenders)
        for _ in range(_MOST_ROUNDS):
            expected = self._expected(strengths)
            surprise = self.weights * (self.shares - expected)
            gradient = np.bincount(self.first, surprise) - np.bincount(self.second, surprise)
            step = self._inverse_information(expected) @ gradient
            # Far from the answer, a whole step can overshoot.
            strengths += step / max(1, np.abs(step).max())
            if np.abs(step).max() < _TOLERANCE:
                break
        return strengths

    def covariance(self, strengths: Array) -> Array:
        """The sandwich estimate (HC3), which learns from the duels how much a share varies."""
        expected = self._expected(strengths)
        bread = self._inverse_information(expected)
        spread = _variance_of_difference(bread, self.first, self.second)
        leverage = self.weights * expected * (1 - expected) * spread
        residuals = (self.shares - expected) / (1 - leverage)
        return bread @ self._outer_sum(self.weights * residuals**2) @ bread

    def _expected(self, strengths: Array) -> Array:
        return 1 / (1 + np.exp(strengths[self.second] - strengths[self.first]))

    def _inverse_information(self, expected: Array) -> Array:
        information = self._outer_sum(self.weights * expected * (1 - expected))
        # Only differences are known, so it is singular. This inverse keeps the mean at zero.
        return np.linalg.inv(information + 1 / self.contenders) - 1 / self.contenders

    def _outer_sum(self, values: Array) -> Array:
        """The sum over the duels of a value times the row's outer product with itself."""
        between = np.zeros((self.contenders, self.contenders))
        np.add.at(between, (self.first, self.second), values)
        between = between + between.T
        return np.diag(between.sum(axis=0)) - between


def _variance_of_difference(
    covariance: Array, first: NDArray[np.intp], second: NDArray[np.intp]
) -> Array:
    return covariance[first, first] + covariance[second, second] - 2 * covariance[first, second]
