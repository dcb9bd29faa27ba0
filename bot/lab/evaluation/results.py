"""From the replies of an evaluation to each metric's estimates and paired differences."""

import math
import numbers
import string
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from ....strategies import Metric, Sample, Step
from ....strategies.errors import describe_fault, raise_if_interrupt
from .intervals import Estimate, mean_interval, share_difference_interval, share_interval
from .metrics import STEADY_RANGES

LETTERS = string.ascii_uppercase

# By pipeline, then by prompt, then by seed.
Samples = Sequence[Sequence[Sequence[Sample]]]


@dataclass(frozen=True)
class Measured:
    """One metric's results. The maps are by a pipeline's letter, and lack one without scores."""

    name: str
    is_share: bool
    estimates: Mapping[str, Estimate]
    # Each later pipeline's value less the first's, over the prompts that both have a value for.
    differences: Mapping[str, Estimate]
    # By pipeline, prompt and seed. A metric of whole prompts gives each reply its prompt's value.
    scores: Sequence[Sequence[Sequence[float | None]]]


@dataclass(frozen=True)
class Results:
    """What an evaluation found."""

    model: str
    prompts: int
    seeds: int
    max_tokens: int
    # The text of each pipeline, by its letter.
    pipelines: Mapping[str, str]
    # A preset's name or nothing, by the same letters.
    names: Mapping[str, str]
    metrics: Sequence[Measured]


def measure_all(
    kinds: Iterable[type[Metric]],
    samples: Samples,
    steps: Sequence[Step],
    secrets: Mapping[str, str],
) -> tuple[list[Measured], list[tuple[str, str]]]:
    """The metrics that apply to these replies, and the name and fault of each that failed."""
    measured: dict[str, Measured] = {}
    failures = []
    for kind in kinds:
        try:
            if kind.name in measured:
                raise ValueError("another metric has this name")
            metric = kind()
            metric.prepare(steps, secrets)
            measured[kind.name] = measure(metric, samples)
        except BaseException as fault:
            raise_if_interrupt(fault)
            failures.append((kind.name, describe_fault(fault)))
    return [result for result in measured.values() if result.estimates], failures


def measure(metric: Metric, samples: Samples) -> Measured:
    """Score the replies, and estimate each pipeline's mean and its difference from the first."""
    scored = [[_score(metric, replies) for replies in pipeline] for pipeline in samples]
    first = [value for value, _ in scored[0]]
    estimates, differences = {}, {}
    for letter, prompts in zip(LETTERS, scored, strict=False):
        values = [value for value, _ in prompts]
        if known := [value for value in values if value is not None]:
            estimates[letter] = _estimate(metric, known)
        pairs = zip(values, first, strict=True)
        paired = [value - base for value, base in pairs if value is not None and base is not None]
        if paired and letter != LETTERS[0]:
            differences[letter] = _difference(metric, paired)
    scores = [[each for _, each in prompts] for prompts in scored]
    return Measured(metric.name, metric.is_share, estimates, differences, scores)


def _score(metric: Metric, replies: Sequence[Sample]) -> tuple[float | None, list[float | None]]:
    """The prompt's value, and each reply's."""
    if type(metric).score_prompt is not Metric.score_prompt:
        value = _checked(metric, metric.score_prompt(replies))
        return value, [value] * len(replies)
    scores = [_checked(metric, metric.score(reply)) for reply in replies]
    known = [score for score in scores if score is not None]
    return (math.fsum(known) / len(known) if known else None), scores


def _checked(metric: Metric, score: object) -> float | None:
    if score is None:
        return None
    if not isinstance(score, numbers.Real) or not abs(float(score)) < 1e100:
        raise ValueError(f"a score must be a finite number, and not {score!r:.40}")
    if metric.is_share and not 0 <= float(score) <= 1:
        raise ValueError(f"a share must be from 0 to 1, and not {score}")
    return float(score)


def _estimate(metric: Metric, values: Sequence[float]) -> Estimate:
    if bounds := STEADY_RANGES.get(type(metric)):
        return mean_interval(values, *bounds)
    return share_interval(values) if metric.is_share else mean_interval(values)


def _difference(metric: Metric, differences: Sequence[float]) -> Estimate:
    if metric.is_share and type(metric) not in STEADY_RANGES:
        return share_difference_interval(differences)
    return mean_interval(differences)
