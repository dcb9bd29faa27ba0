"""GGUF files: the kernel and the llama.cpp runner beside llama.cpp alone, and a model's needs."""

import itertools
import time
from functools import partial

import torch

from samplecord.model.forward.machine import thread_count
from samplecord.model.worker.supervisor import LocalBackend

from .case import Case
from .llama_peer import Tuner
from .workload import (
    Figures,
    Trial,
    conversation,
    first_token,
    idle_memory,
    interleaved,
    prefill_rate,
    worker,
    worker_rate,
)

# The tokens of a reply, by model: for one conversation, and for each of eight.
_REPLY_TOKENS = {"135M": (48, 12), "360M": (32, 8), "1.7B": (12, 4), "3B": (12, 4)}
_ROUNDS = 3
# Far more than any processor's cache.
_CEILING_BYTES = 2**30


async def quantised(case: Case) -> Figures:
    """One conversation, eight and prefill, with the memory's ceiling measured between them."""
    path, (alone, together) = case.file(), _REPLY_TOKENS[case.size]
    one = [conversation(0, case.prompt_tokens, alone)]
    eight = [conversation(number, case.prompt_tokens, together) for number in range(8)]
    async with worker(path, speculate=False) as backend:
        _expect_runner(backend, "kernel")
        figures: Figures = {"file": path.stat().st_size, "memory": await idle_memory(backend)}
        _, prompt = await first_token(backend, one[0])
        figures["prompt"], tuner = len(prompt), Tuner(path, prompt, len(eight))
        theirs, figures["settings prefill"] = await tuner.prefill()
        # These are the next of the eight prompts, so that none is prefilled twice.
        trials = {"ours prefill": _prefills(backend, case), "llama.cpp prefill": theirs}
        figures |= await interleaved(trials, _ROUNDS)
        for request in eight:
            await first_token(backend, request)
        trials = {"ceiling": partial(_read_rate, torch.ones(_CEILING_BYTES // 4))}
        for work, requests in (("one", one), ("eight", eight)):
            theirs, settings = await tuner.replies(len(requests), requests[0].max_tokens)
            figures[f"settings {work}"] = settings
            trials[f"ours {work}"] = partial(worker_rate, backend, requests)
            trials[f"llama.cpp {work}"] = theirs
        return figures | await interleaved(trials, _ROUNDS)


async def llama_cpp_runner(case: Case) -> Figures:
    """What the worker costs when llama.cpp does its forward pass."""
    path, story = case.file(), conversation(0, case.prompt_tokens, _REPLY_TOKENS[case.size][0])
    async with worker(path, forward_pass="llama.cpp", speculate=False) as backend:
        _expect_runner(backend, "llama.cpp")
        _, prompt = await first_token(backend, story)
        theirs, settings = await Tuner(path, prompt, 1).replies(1, story.max_tokens)
        trials = {"ours": partial(worker_rate, backend, [story]), "llama.cpp": theirs}
        return {"settings": settings} | await interleaved(trials, rounds=5)


async def needs(case: Case) -> Figures:
    """What someone who chooses a model wants to know."""
    path, story = case.file(), conversation(0, case.prompt_tokens, _REPLY_TOKENS[case.size][0])
    async with worker(path, speculate=False) as backend:
        figures: Figures = {"file": path.stat().st_size, "memory": await idle_memory(backend)}
        await first_token(backend, story)
        trials = {
            "one": partial(worker_rate, backend, [story]),
            "prefill": _prefills(backend, case),
        }
        return figures | await interleaved(trials, _ROUNDS)


def _prefills(backend: LocalBackend, case: Case) -> Trial:
    """Each round has a new prompt."""
    numbers = itertools.count(1)
    return lambda: prefill_rate(backend, conversation(next(numbers), case.prompt_tokens, 1))


async def _read_rate(numbers: torch.Tensor) -> float:
    """The bytes a second that the worker's number of threads can read from memory."""
    torch.set_num_threads(thread_count())
    times = []
    for _ in range(3):
        began = time.perf_counter()
        numbers.sum()
        times.append(time.perf_counter() - began)
    return numbers.nbytes / min(times)


def _expect_runner(backend: LocalBackend, name: str) -> None:
    if backend.info.runner != name:
        raise RuntimeError(f"The worker uses the {backend.info.runner} pass, and not {name}.")
