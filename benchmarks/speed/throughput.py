"""Tokens a second: the worker and its peers, with more conversations and longer ones."""

import asyncio
import time
from collections.abc import Sequence
from functools import partial

import torch

from samplecord.model.request import Request
from samplecord.model.worker.supervisor import LocalBackend

from .case import Case
from .llama_peer import LlamaCpp, load
from .transformers_peer import Transformers
from .workload import (
    LONG,
    SHORT,
    Figures,
    Trial,
    conversation,
    copying,
    faster,
    first_token,
    interleaved,
    worker,
    worker_rate,
)

CONTEXTS, COUNTS = (SHORT, LONG), (1, 2, 4, 8, 16, 32)
# Speculative decoding is off, which shows the forward pass's speed whatever the reply says.
_NO_DRAFTS = {"speculate": False, "parallel_replies": 32, "cache_megabytes": 4096}
_TICK = 0.01


async def against_peers(case: Case) -> Figures:
    """The worker with its defaults beside its peers, and again without speculative decoding."""
    stories = [conversation(number, SHORT, 40) for number in range(8)]
    copies = [copying(0, SHORT, 40)]
    async with worker(case.model, **_NO_DRAFTS) as no_drafts, worker(case.model) as default:
        for backend in (no_drafts, default):
            _, prompt = await _prefill(backend, [*stories, *copies])
        generate = await faster(
            [Transformers(case.model, prompt, dtype) for dtype in (torch.float32, torch.bfloat16)],
            lambda peer: partial(peer.rate, 5),
        )
        model = load(case.file("F16"))
        llamas = [LlamaCpp(model, prompt, 8, flash) for flash in (False, True)]
        trials: dict[str, Trial] = {"generate()": partial(generate.rate, 12)}
        for count in (1, 8):
            llama = await faster(llamas, lambda peer, count=count: partial(peer.rate, count, 8))
            trials[f"no drafts {count}"] = partial(worker_rate, no_drafts, stories[:count])
            trials[f"llama.cpp {count}"] = partial(llama.rate, count, 24)
            trials[f"default {count}"] = partial(worker_rate, default, stories[:count])
        trials["no drafts copy"] = partial(worker_rate, no_drafts, copies)
        trials["default copy"] = partial(worker_rate, default, copies)
        figures = await interleaved(trials, rounds=5)
        figures["generate() bits"] = 8 * generate.model.dtype.itemsize
        figures["loop lag"] = await _worst_lag(partial(worker_rate, default, stories))
    return figures


async def scaling(case: Case) -> Figures:
    figures: Figures = {}
    async with worker(case.model, **_NO_DRAFTS) as backend:
        for context in CONTEXTS:
            requests = [conversation(number, context, 16) for number in range(max(COUNTS))]
            figures[f"prefill {context}"], prompt = await _prefill(backend, requests)
            # On a CPU, flash attention prefills faster but decodes more slowly after it.
            llama = LlamaCpp(load(case.file("F16")), prompt, max(COUNTS), flash=False)
            trials: dict[str, Trial] = {}
            for count in COUNTS:
                work = f"{count} at {context}"
                trials[f"worker {work}"] = partial(worker_rate, backend, requests[:count])
                trials[f"llama.cpp {work}"] = partial(llama.rate, count, 8)
            figures |= await interleaved(trials, rounds=3)
    return figures


async def _prefill(backend: LocalBackend, requests: list[Request]) -> tuple[float, Sequence[int]]:
    """Put the prompts in the worker's cache. Returns the prefill rate, and one prompt."""
    times, prompts = zip(*[await first_token(backend, asked) for asked in requests], strict=True)
    return sum(map(len, prompts)) / sum(times), prompts[0]


async def _worst_lag(work: Trial) -> float:
    """The most seconds by which this event loop, which stands for the bot's, misses a timer."""
    task, worst = asyncio.ensure_future(work()), 0.0
    while not task.done():
        due = time.perf_counter() + _TICK
        await asyncio.sleep(_TICK)
        worst = max(worst, time.perf_counter() - due)
    await task
    return worst
