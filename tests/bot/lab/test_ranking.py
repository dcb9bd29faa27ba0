import itertools
import math
import random

import pytest
import torch

from benchmarks.votes import TRUTH, simulate, simulate_duel
from samplecord.bot.lab.ranking import POINTS, Outcome, rank


def scores(table):
    return {row.contender: row.score for row in table.standings}


def test_two_contenders_differ_by_the_log_odds_with_a_win_added_to_each():
    (table,) = rank([Outcome("x", "y", 1)] * 6 + [Outcome("y", "x", 1)] * 2)
    half = 400 * math.log10(7 / 3) / 2
    assert scores(table) == pytest.approx({"x": half, "y": -half})
    assert [row.duels for row in table.standings] == [8, 8]


def test_with_many_single_votes_the_interval_is_the_textbook_one_for_log_odds():
    (table,) = rank([Outcome("x", "y", 1)] * 700 + [Outcome("x", "y", 0)] * 300)
    first = table.standings[0]
    margin = 1.96 * math.sqrt(1 / 700 + 1 / 300) * POINTS / 2
    assert first.high - first.score == pytest.approx(margin, rel=0.01)
    assert table.has_clear_leader


def test_the_scores_are_where_torch_finds_no_slope_in_the_likelihood():
    chance = random.Random(1)
    duels = [simulate_duel(TRUTH, 5, chance) for _ in range(60)]
    found = scores(rank(duels)[0])
    strengths = {name: torch.tensor(found[name] / POINTS, requires_grad=True) for name in found}
    prior = [(Outcome(a, b, 1), 1 / 3) for a in found for b in found if a != b]
    sum(
        weight
        * torch.binary_cross_entropy_with_logits(
            strengths[duel.first] - strengths[duel.second], torch.tensor(float(duel.share))
        )
        for duel, weight in [(duel, 1) for duel in duels] + prior
    ).backward()
    assert [strength.grad.item() for strength in strengths.values()] == pytest.approx(
        [0] * 4, abs=1e-4
    )


@pytest.mark.parametrize("most_voters", [1, 10])
def test_the_intervals_cover_the_truth_about_95_times_in_100(most_voters):
    assert 0.93 <= simulate(TRUTH, 150, most_voters, channels=300).coverage <= 0.975


def test_the_ranking_recovers_the_voters_tastes():
    found = simulate(TRUTH, 600, most_voters=5, channels=40)
    assert found.in_order == 1 and found.error < 15


def test_equal_pipelines_seldom_get_a_clear_leader():
    assert simulate({"x": 0, "y": 0}, 40, most_voters=10, channels=400).with_leader < 0.07


def test_one_duel_or_only_ties_decide_nothing():
    for duels in ([Outcome("x", "y", 1)], [Outcome("x", "y", 0.5)] * 5):
        (table,) = rank(duels)
        assert not table.has_clear_leader
        assert all(row.low < 0 < row.high for row in table.standings)


def test_a_chain_of_unbeaten_contenders_has_finite_scores_in_order():
    names = "abcdefgh"
    (table,) = rank([Outcome(a, b, 1) for a, b in itertools.pairwise(names)] * 2000)
    assert list(scores(table)) == list(names)
    assert all(math.isfinite(row.high) for row in table.standings)


def test_contenders_that_never_met_are_ranked_apart():
    duels = [Outcome("a", "b", 1), Outcome("c", "b", 0), Outcome("x", "y", 0)]
    assert [list(scores(table)) for table in rank(duels)] == [["y", "x"], ["a", "b", "c"]]
    assert rank([]) == []
