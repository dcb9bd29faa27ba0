"""Runs a pipeline on a function that stands in for the model, so that a test needs no model."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Self

import torch
from torch import Tensor

from .hypothesis import Bounds, Hypothesis
from .pipeline.pipeline import Pipeline
from .progress import Setup
from .route import Route
from .sampler import Sampler
from .search import Search
from .vocabulary import Vocabulary

# Given the ids of a reply so far, it returns a logit for each token of the vocabulary.
ToyModel = Callable[[Sequence[int]], Tensor | Sequence[float]]


@dataclass(frozen=True)
class Simulation:
    """The reply that `simulate` wrote."""

    text: str
    # With the end token, if the reply has one.
    tokens: Sequence[int]
    # Whether every constraint is satisfied.
    is_valid: bool
    # The texts that steps took back, in order.
    taken_back: list[str]
    # The texts of a population's losing replies, best first, each on one line and without repeats.
    rivals: list[str]


def simulate(
    pipeline: Pipeline,
    model: ToyModel,
    vocabulary: Vocabulary,
    *,
    companion: ToyModel | None = None,
    max_tokens: int = 20,
    seed: int = 1,
    prompt: Iterable[int] = (),
    system: str = "",
    messages: Iterable[tuple[str, str]] = (),
    files: Mapping[str, str] | None = None,
    secrets: Mapping[str, str] | None = None,
) -> Simulation:
    """Write one reply as the engine would. `companion` is the model in every second context."""
    if max_tokens < 1:
        raise ValueError("max_tokens must be at least 1")
    if isinstance(prompt, str):
        raise TypeError("prompt must be token ids, such as those of vocabulary.encode(text)")
    setup = Setup(system=system, messages=tuple(messages), files=files or {}, secrets=secrets or {})
    sampler = Sampler(pipeline.steps, prompt, seed, vocabulary, setup=setup)
    chosen, _ = run_search(sampler, model, Bounds(max_tokens), Route(), companion)
    return Simulation(
        chosen.sampler.context(0).text,
        chosen.tokens,
        not chosen.unsatisfied(),
        [detour.text for detour in chosen.route.detours],
        [rival.text for rival in chosen.route.rivals],
    )


def run_search(
    sampler: Sampler,
    model: ToyModel,
    bounds: Bounds,
    route: Route,
    companion: ToyModel | None = None,
) -> tuple[Hypothesis, list[object]]:
    """The chosen hypothesis, and the tokens and traces that were given out on the way."""
    models = [model]
    for index in sampler.progress.companions:
        if companion is None:
            name = sampler.steps[index].name
            raise ValueError(f"{name} reads a second context, so give a companion model too")
        models.append(companion)
    search = Search(sampler, TokenReader(), bounds, route)
    search.skip_prefix()
    shown: list[object] = []
    while search.live:
        search.advance(
            [[torch.as_tensor(each(member.tokens)) for each in models] for member in search.live]
        )
        shown += search.lead.take_output()
    return search.lead, shown


class TokenReader:
    """A reader that shows each final token as itself, and has no stop strings."""

    stopped: Literal[False] = False

    def add(self, token: int) -> list[int]:
        return [token]

    def flush(self) -> list[int]:
        return []

    def copy(self) -> Self:
        return self
