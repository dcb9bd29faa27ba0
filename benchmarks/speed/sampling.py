"""The time to sample one token from a vocabulary of Qwen's size."""

import functools
import statistics
import time
from collections.abc import Callable

import torch
import transformers

from samplecord.model.forward.machine import thread_count
from samplecord.strategies import Registry, Vocabulary
from samplecord.strategies.pipeline.parameters import example_call
from samplecord.strategies.sampler import Sampler, StepWatcher
from samplecord.strategies.steps import PLAIN_STEPS

from .workload import (
    LONG,
    PENALTY,
    PIPELINE,
    TEMPERATURE,
    TOP_K,
    TOP_P,
    Figures,
    interleaved,
    prose,
    tokenizer,
)

_VOCABULARY = 151_936
_TOKENS = 20


async def sampling() -> Figures:
    """Seconds a token. Each step is timed on the whole vocabulary and on the best 50 tokens."""
    figures = await interleaved({"ours": _ours, "transformers": _theirs}, rounds=9)
    few = _logits().masked_fill(_logits() < _logits().topk(TOP_K).values[-1], -torch.inf)
    for kind in PLAIN_STEPS:
        for case, logits in (("all", _logits()), ("few", few)):
            figures[f"{kind.name} {case}"] = _step_cost(example_call(kind), kind.name, logits)
    return figures


@functools.cache
def _logits() -> torch.Tensor:
    """Zipf's law in a random order. The best token has 38% of the mass, and the best 50 89%."""
    ranks = torch.randperm(_VOCABULARY, generator=torch.Generator().manual_seed(0)) + 1
    return 15 - 1.5 * ranks.log()


@functools.cache
def _vocabulary() -> Vocabulary:
    return Vocabulary.from_tokenizer(tokenizer())


def _sampler(pipeline: str, watcher: StepWatcher = lambda name: None) -> Sampler:
    # As in the worker, whose other threads are the kernel's.
    torch.set_num_threads(1)
    steps = Registry.discover().parse(pipeline).steps
    return Sampler(steps, prose()[:LONG], 0, _vocabulary(), watcher)


def _median_seconds(work: Callable[[], object]) -> float:
    times = []
    for _ in range(_TOKENS):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return statistics.median(times)


async def _ours() -> float:
    return _median_seconds(functools.partial(_sampler(PIPELINE).sample, _logits()))


async def _theirs() -> float:
    torch.set_num_threads(thread_count())
    prompt, logits = torch.tensor([prose()[:LONG]]), _logits()[None]
    processors = transformers.LogitsProcessorList(
        [
            transformers.TemperatureLogitsWarper(TEMPERATURE),
            transformers.RepetitionPenaltyLogitsProcessor(PENALTY),
            transformers.TopKLogitsWarper(TOP_K),
            transformers.TopPLogitsWarper(TOP_P),
        ]
    )
    return _median_seconds(lambda: processors(prompt, logits).softmax(1).multinomial(1))


def _step_cost(pipeline: str, name: str, logits: torch.Tensor) -> float:
    """The time inside the step alone, which the sampler reports as it starts and ends."""
    marks: list[tuple[str | None, float]] = []
    sampler = _sampler(pipeline, lambda step: marks.append((step, time.perf_counter())))
    costs = []
    for _ in range(_TOKENS):
        marks.clear()
        sampler.sample(logits)
        spans = zip(marks[::2], marks[1::2], strict=True)
        costs.append(sum(end - start for (step, start), (_, end) in spans if step == name))
    return statistics.median(costs)
