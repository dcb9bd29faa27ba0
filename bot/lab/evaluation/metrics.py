"""The built-in metrics."""

import math
import statistics
import unicodedata
from collections.abc import Sequence

from ....strategies import Metric, Sample
from .. import measures


class Accuracy(Metric):
    """Whether the reply contains an expected answer, in any letter case."""

    name = "accuracy"
    is_share = True

    def score(self, sample: Sample) -> float | None:
        if not sample.expect:
            return None
        text = _folded(sample.text)
        return any(_folded(answer) in text for answer in sample.expect)


class Repetition(Metric):
    """The share of the reply's runs of four tokens that came earlier in it."""

    name = "repetition"
    is_share = True

    def score(self, sample: Sample) -> float:
        return measures.repetition(sample.token_ids)


class Loops(Metric):
    """Whether one run of ten tokens comes three times or more in the reply."""

    name = "loops"
    is_share = True

    def score(self, sample: Sample) -> float:
        return measures.loops(sample.token_ids)


class Diversity(Metric):
    """The share of distinct pairs of neighbouring tokens, among the replies to one prompt."""

    name = "diversity"
    is_share = True

    def score_prompt(self, samples: Sequence[Sample]) -> float | None:
        # It is 0 only if no reply has two tokens.
        return measures.diversity(sample.token_ids for sample in samples) or None


class LogProbability(Metric):
    """The mean over the reply's tokens, in nats, before any step."""

    name = "log_probability"

    def score(self, sample: Sample) -> float | None:
        return statistics.fmean(sample.log_probabilities) if sample.log_probabilities else None


class Length(Metric):
    """The reply's number of tokens."""

    name = "length"

    def score(self, sample: Sample) -> float:
        return len(sample.token_ids)


class Speed(Metric):
    """Tokens a second for one reply, while others of the same pipeline run beside it."""

    name = "speed"

    def score(self, sample: Sample) -> float | None:
        return len(sample.token_ids) / sample.seconds if sample.seconds else None


BUILT_IN_METRICS = (Accuracy, Repetition, Loops, Diversity, LogProbability, Length, Speed)
# The range of each metric that has no rare and extreme scores, and so gets a plain t interval.
STEADY_RANGES: dict[type[Metric], tuple[float, float]] = {
    Diversity: (0.0, 1.0),
    LogProbability: (-math.inf, 0.0),
    Length: (0.0, math.inf),
    Speed: (0.0, math.inf),
}


def _folded(text: str) -> str:
    """The text without what a reader cannot see or should not mind: case, and kinds of space."""
    return " ".join(unicodedata.normalize("NFC", text.casefold()).split())
