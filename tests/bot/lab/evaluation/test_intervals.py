"""The intervals against outside values, and against a known truth in a seeded simulation."""

import itertools
import statistics

import mpmath
import numpy
import pytest

from samplecord.bot.lab.evaluation.intervals import (
    mean_interval,
    share_difference_interval,
    share_interval,
    t_quantile,
)

RUNS = 400
ACCURACIES = (0.01, 0.05, 0.2, 0.5, 0.95, 0.99)
SEEDS = (1, 4, 16)
# The sum of a beta distribution's parameters. At 0.1 most prompts are always right or always
# wrong, so that replies to one prompt go together. At 5 the prompts are much alike.
LIKENESS = (0.1, 5)


def chances(rng, accuracy, likeness, prompts):
    """For each simulated evaluation, each prompt's chance of a right answer."""
    return rng.beta(accuracy * likeness, (1 - accuracy) * likeness, (RUNS, prompts))


def coverage(interval, evaluations, truth):
    estimates = map(interval, evaluations.tolist())
    return statistics.fmean(low <= truth <= high for _, low, high in estimates)


def accuracy_coverage(prompts, interval=share_interval):
    rng, found = numpy.random.default_rng(prompts), []
    for accuracy, likeness, seeds in itertools.product(ACCURACIES, LIKENESS, SEEDS):
        right = rng.binomial(seeds, chances(rng, accuracy, likeness, prompts)) / seeds
        found.append(coverage(interval, right, accuracy))
    return found


def difference_coverage(prompts):
    rng, found = numpy.random.default_rng(prompts), []
    cases = itertools.product((0.02, 0.5, 0.9), LIKENESS, (1, 4), (0, 0.3))
    for accuracy, likeness, seeds, mended in cases:
        first = chances(rng, accuracy, likeness, prompts)
        second = first + mended * (1 - first)
        gains = (rng.binomial(seeds, second) - rng.binomial(seeds, first)) / seeds
        found.append(coverage(share_difference_interval, gains, mended * (1 - accuracy)))
    return found


def mean_coverage(prompts):
    """For values that are normal, and for skewed ones such as lengths."""
    rng = numpy.random.default_rng(prompts)
    normal, skewed = rng.normal(-1, 2, (5 * RUNS, prompts)), rng.gamma(3, 10, (5 * RUNS, prompts))
    return [coverage(mean_interval, normal, -1), coverage(mean_interval, skewed, 30)]


@pytest.mark.parametrize("prompts", [5, 10, 30, 100])
def test_accuracy_is_covered_also_near_0_and_1(prompts):
    found = accuracy_coverage(prompts)
    assert 0.94 < statistics.fmean(found) < 0.97 and min(found) > 0.85


def test_the_simulation_catches_an_interval_that_is_too_narrow():
    assert statistics.fmean(accuracy_coverage(5, mean_interval)) < 0.7


@pytest.mark.parametrize("prompts", [5, 10, 30, 100])
def test_a_paired_difference_of_accuracy_is_covered(prompts):
    assert min(difference_coverage(prompts)) > 0.92


@pytest.mark.parametrize("prompts", [5, 10, 30, 100])
def test_a_mean_is_covered(prompts):
    normal, skewed = mean_coverage(prompts)
    assert 0.935 < normal < 0.965 and 0.91 < skewed < 0.965


def test_a_gain_of_ten_points_is_mostly_shown_by_100_prompts():
    rng = numpy.random.default_rng(0)
    first = chances(rng, 0.5, 1, 100)
    gains = (rng.binomial(4, first + 0.2 * (1 - first)) - rng.binomial(4, first)) / 4
    shown = [share_difference_interval(gain).excludes_zero for gain in gains.tolist()]
    assert statistics.fmean(shown) > 0.85


@pytest.mark.parametrize("degrees", [1, 2, 3, 4, 5, 6, 10, 99, 100_000])
def test_t_quantiles_match_the_incomplete_beta_function(degrees):
    point = degrees / (degrees + t_quantile(degrees) ** 2)
    tails = mpmath.betainc(degrees / 2, 0.5, 0, point, regularized=True)
    assert float(tails) == pytest.approx(0.05, abs=1e-4)


def test_one_reply_to_each_prompt_gives_wilsons_interval():
    # By hand: (8 + 1.92) / (10 + 3.84) is 0.7167, and the margin is 0.2266.
    assert share_interval([1] * 8 + [0] * 2) == pytest.approx((0.8, 0.4902, 0.9433), abs=1e-4)


def test_all_right_leaves_doubt_and_one_prompt_shows_nothing():
    assert share_interval([1.0] * 10) == pytest.approx((1, 0.722, 1), abs=1e-3)
    assert share_difference_interval([1.0]) == (1, -1, 1)
    assert mean_interval([3.0]) == (3, None, None) and not mean_interval([3.0]).excludes_zero
