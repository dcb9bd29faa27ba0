"""An evaluation's figures as text, and what they show in sentences."""

import math

from ....config.language import listed, marked, sentences, tr, trn
from ..evaluation.intervals import Estimate
from ..evaluation.results import LETTERS, Measured, Results

_TITLES = {
    "accuracy": marked("accuracy"),
    "repetition": marked("repetition"),
    "loops": marked("loops"),
    "diversity": marked("diversity"),
    "log_probability": marked("log-probability"),
    "length": marked("length"),
    "speed": marked("speed"),
}
_UNITS = {
    "log_probability": marked("nats a token"),
    "length": marked("tokens"),
    "speed": marked("tokens a second"),
}


def heading(results: Results) -> str:
    return sentences(
        trn("{count} prompt.", "{count:,} prompts.", results.prompts),
        trn("{count} seed for each.", "{count:,} seeds for each.", results.seeds),
        trn("Up to {count} token.", "Up to {count:,} tokens.", results.max_tokens),
    )


def legend(results: Results, letter: str) -> str:
    name, pipeline = results.names[letter], results.pipelines[letter]
    return f"{name}: {pipeline}" if name else pipeline


def title(metric: Measured) -> str:
    return tr(_TITLES.get(metric.name, metric.name))


def unit(metric: Measured) -> str:
    return "%" if metric.is_share else tr(_UNITS.get(metric.name, ""))


def figure(metric: Measured, number: float, signed: bool = False) -> str:
    """A share in percent. Other figures have as many decimals as their metric's size calls for."""
    if metric.is_share:
        number, decimals = 100 * number, 1
    else:
        largest = max(abs(estimate.mean) for estimate in metric.estimates.values()) or 1
        decimals = min(max(2 - math.floor(math.log10(largest)), 1), 9)
    return f"{number:{'+' if signed else ''}z.{decimals}f}"


def interval(metric: Measured, estimate: Estimate, signed: bool = False) -> str:
    if estimate.low is None or estimate.high is None:
        return tr("unknown")
    low, high = (figure(metric, end, signed) for end in (estimate.low, estimate.high))
    return tr("{low} to {high}", low=low, high=high)


def direction(difference: Estimate) -> str:
    if not difference.excludes_zero:
        return tr("not shown")
    return tr("higher") if difference.mean > 0 else tr("lower")


def verdicts(results: Results) -> list[str]:
    """A paragraph for each later pipeline, and then how to read them."""
    paragraphs = [_verdict(results, letter) for letter in list(results.pipelines)[1:]]
    differences = [found for metric in results.metrics for found in metric.differences.values()]
    if not all(difference.excludes_zero for difference in differences):
        paragraphs.append(
            tr(
                "A difference is not shown when its interval includes 0. That does not mean that "
                "the pipelines are equal: more prompts may show one."
            )
        )
    speeds = [metric.differences for metric in results.metrics if metric.name == "speed"]
    if any(difference.excludes_zero for found in speeds for difference in found.values()):
        paragraphs.append(tr("Speed also follows the machine's load, which its interval omits."))
    return paragraphs


def _verdict(results: Results, letter: str) -> str:
    higher, lower, not_shown = [], [], []
    for metric in results.metrics:
        if difference := metric.differences.get(letter):
            shown = higher if difference.mean > 0 else lower
            (shown if difference.excludes_zero else not_shown).append(title(metric))
    groups = [
        (marked("{letter} is higher than {first} in: {metrics}."), higher),
        (marked("{letter} is lower than {first} in: {metrics}."), lower),
        (marked("No difference between {letter} and {first} is shown in: {metrics}."), not_shown),
    ]
    return sentences(
        *(
            tr(sentence, letter=letter, first=LETTERS[0], metrics=listed(titles))
            for sentence, titles in groups
            if titles
        )
    )
