"""The conversations that are measured, and the worker that the bot would give them to."""

import asyncio
import contextlib
import dataclasses
import functools
import statistics
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any, TypeVar

import psutil
import transformers

from samplecord.config.options import ModelOptions
from samplecord.model.backend import Backend
from samplecord.model.events import Finished, Started
from samplecord.model.request import Message, Request
from samplecord.model.worker.supervisor import LocalBackend
from samplecord.strategies import Registry
from samplecord.strategies.presets import BUILT_IN_PRESETS

FOLDER = Path("build/bench")
MODELS = {size: f"HuggingFaceTB/SmolLM2-{size}-Instruct" for size in ("135M", "360M", "1.7B")}
MODELS["3B"] = "HuggingFaceTB/SmolLM3-3B"
# The default pipeline, but with its penalty over the prompt too, as the peers have it.
PIPELINE = BUILT_IN_PRESETS["balanced"]
# The same pipeline, for the peers.
TEMPERATURE, PENALTY, TOP_K, TOP_P = 0.7, 1.1, 50, 0.9
_STORY = "Now something else: write a long story about a fox who learns to sail."
SHORT, LONG = 200, 2000
# The tokens of a prompt that are not its passage.
_FRAME = 42

# Numbers, and a few notes such as the settings that were chosen.
Figures = dict[str, Any]
Trial = Callable[[], Awaitable[float]]
Key = TypeVar("Key")
Peer = TypeVar("Peer")


@functools.cache
def tokenizer() -> Any:
    return transformers.AutoTokenizer.from_pretrained(MODELS["135M"])


@functools.cache
def prose() -> list[int]:
    """Python's own manual: English that every machine has."""
    words = " ".join(dict.fromkeys(topics.values())).split()
    return tokenizer().encode(" ".join(w for w in words if w.strip("*=-+|")), verbose=False)


def conversation(number: int, context: int, reply: int, task: str = _STORY) -> Request:
    """A prompt of about `context` tokens, which shares only its first few with any other."""
    return Request(
        conversation=f"{number}:{context}:{task}",
        system=f"{number} is your number. Be helpful.",
        messages=(Message("user", f"{tokenizer().decode(_passage(number, context))}\n\n{task}"),),
        pipeline=PIPELINE,
        seed=number,
        max_tokens=reply,
    )


def copying(number: int, context: int, reply: int) -> Request:
    """A reply that quotes its prompt. It is begun for the model, which is too small to obey."""
    request = conversation(number, context, reply, "Repeat that text word for word.")
    return dataclasses.replace(request, prefix=tuple(_passage(number, context)[:16]))


def _passage(number: int, context: int) -> list[int]:
    start = number * LONG % (len(prose()) - context)
    return prose()[start : start + context - _FRAME]


@contextlib.asynccontextmanager
async def worker(model: str | Path, **options: Any) -> AsyncIterator[LocalBackend]:
    settings = ModelOptions(model=str(model), device="cpu", **options)
    plugins = Registry.discover(files=[Path(__file__).with_name("recorder.py")])
    backend = LocalBackend(settings, plugins.sources)
    await backend.start()
    try:
        yield backend
    finally:
        await backend.close()


async def reply(backend: Backend, request: Request) -> tuple[Started, Finished]:
    first, *_, last = [event async for event in backend.generate(request, asyncio.Event())]
    if not (isinstance(first, Started) and isinstance(last, Finished)):
        raise RuntimeError(f"The worker answered {last}")
    return first, last


async def first_token(backend: LocalBackend, request: Request) -> tuple[float, Sequence[int]]:
    """The seconds to a reply's first token, and its prompt, which the worker has now cached."""
    began = time.perf_counter()
    started, _ = await reply(backend, dataclasses.replace(request, max_tokens=1))
    return time.perf_counter() - began, started.prompt_ids


async def prefill_rate(backend: LocalBackend, request: Request) -> float:
    """Tokens a second up to the first token. Those that came from the cache do not count."""
    began = time.perf_counter()
    started, end = await reply(backend, dataclasses.replace(request, max_tokens=1))
    return (len(started.prompt_ids) - end.cached_tokens) / (time.perf_counter() - began)


async def idle_memory(backend: LocalBackend) -> int:
    """The worker's resident bytes after one short reply, which has touched all the weights."""
    await reply(backend, conversation(0, 50, 2))
    return psutil.Process(backend.worker_pid).memory_info().rss


async def worker_rate(backend: Backend, requests: Sequence[Request]) -> float:
    """Tokens a second, from sending the requests to the last one's end."""
    began = time.perf_counter()
    replies = await asyncio.gather(*(reply(backend, request) for request in requests))
    seconds = time.perf_counter() - began
    forced = sum(len(request.prefix) for request in requests)
    return (sum(len(end.token_ids) for _, end in replies) - forced) / seconds


async def interleaved(trials: dict[Key, Trial], rounds: int) -> dict[Key, float]:
    """Each trial's median. They take turns, so that a slow spell of the machine hits them all."""
    results: dict[Key, list[float]] = {name: [] for name in trials}
    for _ in range(rounds):
        for name, trial in trials.items():
            results[name].append(await trial())
    return {name: statistics.median(values) for name, values in results.items()}


async def fastest(trials: dict[Key, Trial], rounds: int) -> Key:
    """Which way to run a peer. This warms it up too."""
    rates = await interleaved(trials, rounds)
    return max(rates, key=rates.__getitem__)


async def faster(peers: list[Peer], trial_of: Callable[[Peer], Trial]) -> Peer:
    return await fastest({peer: trial_of(peer) for peer in peers}, rounds=3)
