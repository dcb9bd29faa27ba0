"""Simulates voters with known tastes, and checks /ranking's scores and intervals against them.

python -m benchmarks.votes
"""

import math
import random
import statistics
from dataclasses import dataclass

from samplecord.bot.lab.ranking import POINTS, Outcome, rank

# Each pipeline's true score in points. Their mean is zero, as that of a table is.
TRUTH = {"best": 150, "good": 50, "fair": -50, "poor": -150}
# The chance that a voter follows the duel's common verdict. Voters see the same two replies.
AGREEMENT = 0.7


@dataclass(frozen=True)
class Figures:
    """Means over many simulated channels."""

    # The share of intervals that hold the true score.
    coverage: float
    # In points, between a score and the truth.
    error: float
    # The share of channels whose table is in the true order.
    in_order: float
    # The share of channels whose table has a clear leader.
    with_leader: float


def simulate_duel(truth: dict[str, int], most_voters: int, chance: random.Random) -> Outcome:
    first, second = chance.sample(list(truth), 2)
    wins = 1 / (1 + math.exp((truth[second] - truth[first]) / POINTS))
    verdict = chance.random() < wins
    votes = [
        verdict if chance.random() < AGREEMENT else chance.random() < wins
        for _ in range(chance.randint(1, most_voters))
    ]
    return Outcome(first, second, statistics.fmean(votes))


def simulate(truth: dict[str, int], duels: int, most_voters: int, channels: int) -> Figures:
    chance = random.Random(0)
    tables = [
        rank([simulate_duel(truth, most_voters, chance) for _ in range(duels)])[0]
        for _ in range(channels)
    ]
    rows = [(row, truth[row.contender]) for table in tables for row in table.standings]
    return Figures(
        statistics.fmean(row.low <= true <= row.high for row, true in rows),
        statistics.fmean(abs(row.score - true) for row, true in rows),
        statistics.fmean(
            [row.contender for row in table.standings] == list(truth) for table in tables
        ),
        statistics.fmean(table.has_clear_leader for table in tables),
    )


def main() -> None:
    print("| Duels | Voters in each | Intervals that hold the truth | Mean error | In order |")
    print("|---|---|---|---|---|")
    for duels in (20, 100, 500):
        for most_voters in (1, 10):
            found = simulate(TRUTH, duels, most_voters, channels=2000)
            voters = "1" if most_voters == 1 else f"1 to {most_voters}"
            print(
                f"| {duels} | {voters} | {found.coverage:.1%} | {found.error:.0f} points "
                f"| {found.in_order:.0%} |"
            )


if __name__ == "__main__":
    main()
