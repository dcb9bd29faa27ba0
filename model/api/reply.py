"""A finished reply as plain data, made from its events."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from ...strategies.logprobs import TokenLogprobs
from ...strategies.pipeline.parser import read_calls
from ...strategies.route import Detour, Rival, Route
from ...strategies.trace import TokenTrace
from ..events import (
    Event,
    Finish,
    Finished,
    PromptLogprobs,
    Reasoning,
    Started,
    Text,
    Usage,
    WasReasoning,
)
from ..request import Request

_Kind = TypeVar("_Kind")


@dataclass(frozen=True)
class Candidate:
    """A token that was in the running."""

    token: int
    text: str
    # From the model, then after each step that it survived.
    probabilities: list[float]
    # The name of the step that removed it, or None if it reached the draw.
    removed_by: str | None


@dataclass(frozen=True)
class ExplainedToken:
    """How one token of a reply was chosen."""

    token: int
    text: str
    # The model's own, before any step.
    logprob: float
    # What the picker drew. It differs from `token` only in a given prefix.
    drawn: int
    # How many candidates each stage left.
    survivors: list[int]
    # The leading ones, in the model's order. `token` is always among them.
    candidates: list[Candidate]


@dataclass(frozen=True)
class Explanation:
    """What each step did at each token: the figures of /explain."""

    # "model", and then the name of each step.
    stages: list[str]
    tokens: list[ExplainedToken]
    taken_back: list[Detour]
    # The replies of a population that lost, best first.
    rivals: list[Rival]


@dataclass(frozen=True, kw_only=True)
class Reply:
    """What a model wrote, and all that it takes to have it written again."""

    text: str
    reasoning: str = field(repr=False)
    finish: Finish
    # With those of the prefix, and with the end token if there is one.
    token_ids: list[int] = field(repr=False)
    prompt_ids: list[int] = field(repr=False)
    seed: int
    # As it ran, with its picker.
    pipeline: str
    usage: Usage = field(repr=False)
    # The constraints under which it is not valid, because it was cut off.
    unsatisfied: list[str] = field(repr=False)
    # Each of these is None unless it was asked for.
    logprobs: list[TokenLogprobs] | None = field(repr=False)
    prompt_logprobs: list[TokenLogprobs] | None = field(repr=False)
    explanation: Explanation | None = field(repr=False)


def reply_from(request: Request, events: Sequence[Event]) -> Reply:
    """The reply of a request whose events end in `Finished`."""

    def each(kind: type[_Kind]) -> list[_Kind]:
        return [event for event in events if isinstance(event, kind)]

    started, finished = each(Started)[-1], each(Finished)[-1]
    text, reasoning = _texts(events)
    scored = [entry for piece in each(PromptLogprobs) for entry in piece.tokens]
    explanation = None
    if request.trace:
        explanation = _explanation(started.pipeline, each(TokenTrace), finished.route)
    return Reply(
        text=text,
        reasoning=reasoning,
        finish=finished.finish,
        token_ids=list(finished.token_ids),
        prompt_ids=list(started.prompt_ids),
        seed=request.seed,
        pipeline=started.pipeline,
        usage=Usage.of(request, started, finished),
        unsatisfied=list(finished.unsatisfied),
        logprobs=None if request.logprobs is None else each(TokenLogprobs),
        prompt_logprobs=scored if request.prompt_logprobs else None,
        explanation=explanation,
    )


def _texts(events: Sequence[Event]) -> tuple[str, str]:
    """The answer and the reasoning."""
    answer: list[str] = []
    reasoning: list[str] = []
    for event in events:
        if isinstance(event, Text):
            answer.append(event.text)
        elif isinstance(event, Reasoning):
            reasoning.append(event.text)
        elif isinstance(event, WasReasoning):
            reasoning, answer = reasoning + answer, []
    return "".join(answer), "".join(reasoning)


def _explanation(pipeline: str, traces: Sequence[TokenTrace], route: Route) -> Explanation:
    stages = ["model", *(call.name for call in read_calls(pipeline))]
    tokens = [_explained(trace, stages) for trace in traces]
    return Explanation(stages, tokens, list(route.detours), list(route.rivals))


def _explained(trace: TokenTrace, stages: Sequence[str]) -> ExplainedToken:
    # A candidate has a probability for each stage before the one that removed it.
    removers = [*stages, None]
    candidates = [
        Candidate(
            contender.token,
            contender.data.decode(errors="replace"),
            list(contender.probabilities),
            removers[len(contender.probabilities)],
        )
        for contender in trace.contenders
    ]
    text = trace.taken.data.decode(errors="replace")
    return ExplainedToken(
        trace.token, text, trace.log_probability, trace.drawn, list(trace.survivors), candidates
    )
