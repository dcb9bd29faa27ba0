"""The explanation of a reply: what each step did at each token. A token's index counts from 0."""

import functools
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field

from ...config.language import tr
from ...strategies.pipeline.parameters import show_value
from ...strategies.pipeline.parser import read_calls
from ...strategies.route import Route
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
    # "drawn", "chosen" by a person, "kept" by a population, "taken" if the draw differs, or "".
    mark: str


@dataclass(frozen=True)
class Draw:
    """One token's trace, with all that it takes to show it apart from the reply."""

    steps: Sequence[str]
    trace: TokenTrace
    # The start of a character that the tokens before this one leave unfinished.
    pending: bytes = b""
    is_chosen_by_person: bool = False
    is_kept_by_population: bool = False

    @property
    def label(self) -> str:
        return label(self.trace.taken.data, self.pending)

    @property
    def piece(self) -> str:
        """The token as it reads in the reply."""
        return running_text([self.pending, self.trace.taken.data])[-1]

    @property
    def probability(self) -> float:
        """The model's own probability of the token."""
        return math.exp(self.trace.log_probability)

    @functools.cached_property
    def rows(self) -> list[Row]:
        """The candidates that the token's table follows."""
        # A candidate has a probability for each stage before the one that removed it.
        removers = ["the model", *self.steps, ""]
        return [
            Row(
                number,
                contender.token,
                label(contender.data, self.pending),
                contender.probabilities,
                removers[len(contender.probabilities)],
                self._mark(contender),
            )
            for number, contender in enumerate(self.trace.contenders, start=1)
        ]

    def _mark(self, contender: Contender) -> str:
        if contender.token == self.trace.token and self.is_kept_by_population:
            return "chosen" if self.is_chosen_by_person else "kept"
        if contender.token == self.trace.drawn:
            return "drawn"
        if contender.token != self.trace.token:
            return ""
        return "chosen" if self.is_chosen_by_person else "taken"


@dataclass(frozen=True)
class Shift:
    """What one step did to the probability of one of the reply's tokens."""

    index: int
    before: float
    after: float


@dataclass(frozen=True)
class Explanation:
    """A traced reply, and the questions that its views ask of it."""

    # Its whole text, with the picker.
    pipeline: str
    seed: int
    traces: Sequence[TokenTrace]
    # The indexes of the tokens that a person chose, by branching or by beginning the reply.
    chosen_at: Sequence[int] = ()
    # Why it may not be what happened at the time.
    warnings: Sequence[str] = ()
    # What was taken back, and which replies lost.
    route: Route = field(default_factory=Route)
    # The indexes of the steps that read a second context.
    companion_steps: Sequence[int] = ()
    # This many tokens at the start are a person's words, so there was no contest for them.
    begun: int = 0

    @functools.cached_property
    def steps(self) -> list[str]:
        return [call.name for call in read_calls(self.pipeline)]

    @property
    def stages(self) -> list[str]:
        """The names of a token's columns: the model, and then each step."""
        return [tr("model"), *self.steps]

    @functools.cached_property
    def values(self) -> list[str]:
        """For each stage, what the pipeline has in the step's brackets."""
        values = [""]
        for call in read_calls(self.pipeline):
            named = [_named_value(name, value) for name, value in call.keywords.items()]
            values.append(", ".join([*map(show_value, call.arguments), *named]))
        return values

    @functools.cached_property
    def pieces(self) -> list[str]:
        """Each token as it reads in the reply."""
        return running_text(trace.taken.data for trace in self.traces)

    @functools.cached_property
    def by_contest(self) -> list[int]:
        """The tokens' indexes, least certain draw first. In a tie, the model's doubt decides."""

        def certainty(index: int) -> tuple[bool, float, float]:
            trace = self.traces[index]
            under_model = max(trace.contenders[0].probabilities[:1], default=0)
            return index < self.begun, max(map(trace.final, trace.contenders)), under_model

        return sorted(range(len(self.traces)), key=certainty)

    @functools.cached_property
    def mean_removed(self) -> list[float]:
        """For each step, how many candidates it removed at an average token."""
        survivors = [trace.survivors for trace in self.traces]
        return [
            statistics.fmean(counts[step] - counts[step + 1] for counts in survivors)
            for step in range(len(self.steps))
        ]

    @property
    def redrawn_at(self) -> list[int]:
        """Where the pipeline now draws another token than the reply has."""
        differing = [index for index, trace in enumerate(self.traces) if trace.drawn != trace.token]
        return [index for index in differing if index not in self.chosen_at]

    @functools.cached_property
    def text(self) -> str:
        return b"".join(trace.taken.data for trace in self.traces).decode(errors="ignore")

    def shifts(self, step: int) -> list[Shift]:
        """What the step at this index did to each token that it left, largest change first."""
        shifts = [
            Shift(index, *trace.taken.probabilities[step : step + 2])
            for index, trace in enumerate(self.traces)
            if len(trace.taken.probabilities) > step + 1
        ]
        return sorted(shifts, key=lambda shift: -abs(shift.after - shift.before))

    def probability(self, index: int) -> float:
        """The model's own probability of the token at this index."""
        return self.draw(index).probability

    def label(self, index: int) -> str:
        return self.draw(index).label

    def rows(self, index: int) -> list[Row]:
        return self.draw(index).rows

    def draw(self, index: int) -> Draw:
        earlier = self.traces[max(0, index - 3) : index]
        return Draw(
            self.steps,
            self.traces[index],
            pending_after(trace.taken.data for trace in earlier),
            index in self.chosen_at,
            index in self.route.assigned,
        )


def _named_value(name: str, value: object) -> str:
    """A column is narrow, so a word such as "reply" goes without its parameter's name."""
    is_word = isinstance(value, str) and value.isalpha()
    return str(value) if is_word else f"{name}={show_value(value)}"
