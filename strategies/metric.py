"""The figures that `samplecord eval` reports, to which a plugin can add."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

from .step import Step


@dataclass(frozen=True, kw_only=True)
class Sample:
    """One reply of an evaluation, with the prompt that it answers."""

    prompt: str = ""
    # The answers that count as right. Empty if the prompt's line gives none.
    expect: tuple[str, ...] = ()
    # The answer, without any reasoning.
    text: str = ""
    # All that the model wrote, with its reasoning and its end token.
    token_ids: tuple[int, ...] = ()
    # The model's own for each token, before any step.
    log_probabilities: tuple[float, ...] = ()
    finish: str = "eos"
    seconds: float = 0.0


class Metric:
    """A number for each reply. An evaluation gives its mean over prompts, with an interval."""

    name: ClassVar[str]
    # Whether every score is from 0 to 1. A share is shown in percent, and its interval allows
    # for scores that are too rare to have been seen.
    is_share: ClassVar[bool] = False

    def prepare(self, steps: Sequence[Step], secrets: Mapping[str, str]) -> None:
        """Is told the steps of all the pipelines, and their secrets by lower-case @name."""

    def score(self, sample: Sample) -> float | None:
        """The reply's number, or None if the metric does not apply to it."""
        return None

    def score_prompt(self, samples: Sequence[Sample]) -> float | None:
        """One number for all of a pipeline's replies to a prompt. It takes the place of `score`."""
        return None
