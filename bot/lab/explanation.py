"""A traced reply, and the questions that its views ask of it. Places count from 0."""

import functools
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from ...strategies.pipeline.pipeline import Pipeline
from ...strategies.trace import Contender, TokenTrace
from .labels import label, pending_after, running_text


@dataclass(frozen=True)
class Row:
    """One candidate for one token."""

    number: int
    token: int
    label: str
    # From the model, then after each step that it survived.
    probabilities: Sequence[float]
    removed_by: str
    # "drawn", "chosen" by a person, "taken" where the draw now differs, or nothing.
    mark: str


@dataclass(frozen=True)
class Explanation:
    pipeline: Pipeline
    seed: int
    traces: Sequence[TokenTrace]
    chosen_at: Sequence[int] = ()
    # Why it may not be what happened at the time.
    warnings: Sequence[str] = ()

    @functools.cached_property
    def steps(self) -> list[str]:
        return [step.name for step in self.pipeline.steps]

    @functools.cached_property
    def pieces(self) -> list[str]:
        return running_text(trace.taken.data for trace in self.traces)

    @functools.cached_property
    def by_contest(self) -> list[int]:
        """The most open draw first. Among sure ones, as with greedy, the model's doubt decides."""

        def certainty(place: int) -> tuple[float, float]:
            trace = self.traces[place]
            return max(map(trace.final, trace.contenders)), self._favourite(place)

        return sorted(range(len(self.traces)), key=certainty)

    @functools.cached_property
    def mean_removed(self) -> list[float]:
        """For each step, how many candidates it removed at an average token."""
        return [
            statistics.fmean(one.survivors[step] - one.survivors[step + 1] for one in self.traces)
            for step in range(len(self.steps))
        ]

    @property
    def redrawn_at(self) -> list[int]:
        """Where the pipeline now draws another token than the reply has."""
        differing = (at for at, trace in enumerate(self.traces) if trace.drawn != trace.token)
        return [at for at in differing if at not in self.chosen_at]

    def probability(self, place: int) -> float:
        """The model's own probability of the token at this place."""
        return math.exp(self.traces[place].log_probability)

    def label(self, place: int) -> str:
        return label(self.traces[place].taken.data, self._pending(place))

    def rows(self, place: int) -> list[Row]:
        trace, pending = self.traces[place], self._pending(place)
        return [
            Row(
                number,
                one.token,
                label(one.data, pending),
                one.probabilities,
                ["the model", *self.steps, ""][len(one.probabilities)],
                self._mark(place, one),
            )
            for number, one in enumerate(trace.contenders, start=1)
        ]

    def _favourite(self, place: int) -> float:
        return max(self.traces[place].contenders[0].probabilities[:1], default=0)

    def _pending(self, place: int) -> bytes:
        return pending_after(trace.taken.data for trace in self.traces[max(0, place - 3) : place])

    def _mark(self, place: int, contender: Contender) -> str:
        trace = self.traces[place]
        if contender.token == trace.drawn:
            return "drawn"
        if contender.token != trace.token:
            return ""
        return "chosen" if place in self.chosen_at else "taken"
