"""A hypothesis: one reply as it grows, which steps may rewind and a population may fork."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol, Self

from torch import Tensor

from ..config.language import tr
from .candidates import Candidates
from .errors import StepError
from .logprobs import token_logprobs
from .primitives import Rewind, judges_validity
from .route import Route
from .sampler import Sampler
from .trace import trace_token

# Rewinding is endless if it takes more than this to get past the furthest token so far.
_MOST_REWINDS_IN_PLACE = 128
_MOST_TOKENS_IN_PLACE = 512
_MOST_REWINDS = 4096


class Reader(Protocol):
    """Turns a reply's final tokens into whatever is shown, and finds its stop strings."""

    @property
    def stopped(self) -> bool: ...

    def add(self, token: int) -> Sequence[Any]: ...

    def flush(self) -> Sequence[Any]: ...

    def copy(self) -> Self: ...


@dataclass(frozen=True)
class Bounds:
    """How a reply begins and how long it may get."""

    # The most tokens, with those of the prefix.
    limit: int
    # Tokens that are given, and not drawn.
    prefix: tuple[int, ...] = ()
    is_traced: bool = False
    # Report each token's log-probability, with this many alternatives.
    logprobs: int | None = None

    @property
    def reports(self) -> bool:
        return self.is_traced or self.logprobs is not None


class Hypothesis:
    """One reply's sampler and tokens. Only the tokens that are final reach its reader."""

    def __init__(self, sampler: Sampler, reader: Reader, bounds: Bounds) -> None:
        self.sampler = sampler
        self.reader = reader
        # What the reader gave for the final tokens, each after its reports, and traced detours.
        self._output: list[Any] = []
        # How many of the tokens are final.
        self.final = 0
        self.finish: Literal["eos", "length", "stop"] | None = None
        # The model's for each token, if it was asked for.
        self.log_probs: list[float] = []
        # What a population keeps with it.
        self.weight = 0.0
        # The index, among the previous round's unfinished hypotheses, of the one it came from.
        self.origin = 0
        self._bounds = bounds
        self._stages: list[Candidates] = []
        # The trace and the log-probabilities of each token that is not final yet.
        self._reports: list[list[Any]] = []
        self._has_rewound = False
        self._furthest = 0
        self._detours_at_furthest = len(sampler.progress.route.detours)

    @property
    def tokens(self) -> tuple[int, ...]:
        return self.sampler.progress.reply

    @property
    def candidates(self) -> Candidates:
        """What the pipeline left in the last `narrow`."""
        return self._stages[-1]

    @property
    def rest_of_prefix(self) -> tuple[int, ...]:
        """The given tokens that are still to come."""
        return () if self._has_rewound else self._bounds.prefix[len(self.tokens) :]

    @property
    def route(self) -> Route:
        """The route to the final tokens."""
        route = self.sampler.progress.route
        return route if self.finish else route.before(self.final)

    def unsatisfied(self) -> list[str]:
        """The names of the constraints under which the final tokens may not be a valid reply."""
        if self.final < len(self.tokens):
            return [step.name for step in self.sampler.steps if judges_validity(step)]
        return self.sampler.unsatisfied()

    def take_output(self) -> list[Any]:
        output, self._output = self._output, []
        return output

    def fork(self) -> Self:
        twin = copy.copy(self)
        twin.sampler = self.sampler.fork()
        twin.reader = self.reader.copy()
        twin._output = self._output.copy()
        twin.log_probs = self.log_probs.copy()
        twin._reports = self._reports.copy()
        return twin

    def narrow(self, logits: Sequence[Tensor]) -> None:
        self._stages = self.sampler.narrow(logits, self._bounds.is_traced)

    def extend(self, assigned: int | None = None) -> None:
        """Add a token after `narrow`: the prefix's, the assigned one, or else the picker's."""
        progress = self.sampler.progress
        token = drawn = self.sampler.pick(self.candidates) if assigned is None else assigned
        if given := self.rest_of_prefix:
            token = given[0]
            self.sampler.require_allowed(token)
            if len(self.tokens) in progress.route.assigned:
                drawn = token
        if self._bounds.reports:
            self._reports.append(self._report(token, drawn))
        self.push(token)

    def push(self, token: int) -> None:
        """Add a token, let the rewinders review it, and pass on what has become final."""
        is_given = bool(self.rest_of_prefix)
        self.sampler.accept(token)
        final = self._review(is_given) if self.sampler.rewinds else len(self.tokens)
        if final is None:
            return
        if not self.rest_of_prefix:
            if token in self.sampler.progress.vocabulary.end_ids:
                self.finish = "eos"
            elif len(self.tokens) >= self._bounds.limit:
                self.finish = "length"
        self._release(len(self.tokens) if self.finish else final)

    def settle(self) -> None:
        """Make every token so far final."""
        self._release(len(self.tokens))

    def _report(self, token: int, drawn: int) -> list[Any]:
        progress, count = self.sampler.progress, self._bounds.logprobs
        report: list[Any] = []
        if self._bounds.is_traced:
            report.append(trace_token(self._stages, token, drawn, progress.vocabulary))
        if count is not None:
            report.append(token_logprobs(progress.log_probs(), token, count, progress.vocabulary))
        return report

    def _review(self, is_given: bool) -> int | None:
        """How many tokens are final, or None if the reply was rewound."""
        verdict, step = self.sampler.review()
        length, settled = len(self.tokens), self.sampler.progress.route.settled
        position = min(max(verdict.position, self.final), length)
        if not isinstance(verdict, Rewind):
            position = max(position, min(settled, length))
        elif not is_given:
            self._rewind(step, position)
            return None
        elif length == settled:
            raise StepError(step, tr("does not allow that as token {number}.", number=length))
        if length > self._furthest:
            self._furthest = length
            self._detours_at_furthest = len(self.sampler.progress.route.detours)
        self.sampler.save(position)
        return position

    def _rewind(self, step: str, position: int) -> None:
        self.sampler.rewind(step, position)
        self._has_rewound = True
        del self._reports[position - self.final :], self.log_probs[position:]
        detours = self.sampler.progress.route.detours
        if self._bounds.is_traced:
            self._output.append(detours[-1])
        in_place = detours[self._detours_at_furthest :]
        if (
            len(in_place) > _MOST_REWINDS_IN_PLACE
            or sum(len(detour.tokens) for detour in in_place[:-1]) > _MOST_TOKENS_IN_PLACE
            or len(detours) > _MOST_REWINDS
        ):
            problem = tr(
                "went back {count:,} times and found no way past token {number}. Give it a looser "
                "rule.",
                count=len(detours),
                number=self._furthest + 1,
            )
            raise StepError(step, problem)

    def _release(self, length: int) -> None:
        while self.final < length:
            token = self.tokens[self.final]
            self.final += 1
            if self._reports:
                self._output += self._reports.pop(0)
            if self.finish != "eos" or self.final < length:
                self._output += self.reader.add(token)
            if self.reader.stopped and (
                self._has_rewound or self.final >= len(self._bounds.prefix)
            ):
                self.finish = "stop"
                return
