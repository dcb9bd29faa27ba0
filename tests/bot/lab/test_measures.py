import pytest

from samplecord.bot.lab import measures


def test_repetition_is_the_share_of_runs_that_came_before():
    assert measures.repetition([1, 2, 3, 4, 5]) == 0
    assert measures.repetition([1, 2, 3, 4] * 2) == pytest.approx(1 / 5)


def test_diversity_is_the_share_of_distinct_pairs():
    assert measures.diversity([[1, 2, 3], [1, 2, 4]]) == 3 / 4


@pytest.mark.parametrize(("other", "index"), [("abc", None), ("ax", 1), ("ab", 2), ("", 0)])
def test_replies_differ_at_another_token_or_where_one_ends(other, index):
    assert measures.first_difference("abc", other) == index
