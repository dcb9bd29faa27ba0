"""Each forward pass's start-up time, memory, speed and distance from float32 transformers."""

import asyncio
import contextlib
import dataclasses
import json
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy
import psutil
import torch
import transformers

from samplecord.model.request import Request
from samplecord.model.worker.supervisor import LocalBackend

from .workload import (
    MODELS,
    PIPELINE,
    SHORT,
    Figures,
    Trial,
    conversation,
    interleaved,
    reply,
    worker,
    worker_rate,
)

PASSES: dict[str, dict[str, Any]] = {
    "default": {},
    "int8": {"int8_weights": True},
    "torch": {"forward_pass": "torch"},
}
_PLAIN_BOT = """
import sys, torch, transformers
tokenizer = transformers.AutoTokenizer.from_pretrained(sys.argv[1])
model = transformers.AutoModelForCausalLM.from_pretrained(sys.argv[1], dtype=torch.float32)
print(flush=True)
model.generate(**tokenizer("Hello", return_tensors="pt"), max_new_tokens=2)
print(flush=True)
sys.stdin.read()
"""


async def passes(size: str) -> Figures:
    oracle = transformers.AutoModelForCausalLM.from_pretrained(MODELS[size], dtype=torch.float32)
    stories = [conversation(number, SHORT, 32) for number in range(4)]
    figures = _plain_transformers(size)
    trials: dict[str, Trial] = {}
    async with contextlib.AsyncExitStack() as workers:
        for name, options in PASSES.items():
            began = time.perf_counter()
            backend = await workers.enter_async_context(worker(size, speculate=False, **options))
            figures[f"{name} start"] = time.perf_counter() - began
            await reply(backend, conversation(0, 50, 2))
            figures[f"{name} memory"] = psutil.Process(backend.worker_pid).memory_info().rss
            figures[f"{name} KL"] = await _mean_divergence(backend, stories, oracle)
            trials[f"{name} rate"] = partial(worker_rate, backend, stories[:1])
        return figures | await interleaved(trials, rounds=3)


def _plain_transformers(size: str) -> Figures:
    """A process that has loaded the model in float32 and, like the workers, replied once."""
    began, command = time.perf_counter(), [sys.executable, "-c", _PLAIN_BOT, MODELS[size]]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout
        process.stdout.readline()
        start = time.perf_counter() - began
        if not process.stdout.readline():
            raise RuntimeError("transformers could not run the model")
        memory = psutil.Process(process.pid).memory_info().rss
    return {"transformers start": start, "transformers memory": memory}


async def _mean_divergence(backend: LocalBackend, requests: list[Request], oracle: Any) -> float:
    """Over every token of replies that the worker generates side by side."""
    replies = await asyncio.gather(*(_recorded(backend, request) for request in requests))
    divergences = []
    for tokens, logits in replies:
        with torch.no_grad():
            expected = oracle(torch.tensor([tokens[:-1]]), logits_to_keep=len(logits)).logits[0]
        ours, theirs = logits.double().log_softmax(1), expected.double().log_softmax(1)
        divergences.append((theirs.exp() * (theirs - ours)).sum(1))
    return float(torch.cat(divergences).mean())


async def _recorded(backend: LocalBackend, request: Request) -> tuple[list[int], torch.Tensor]:
    """The prompt with its reply, and the logits that each of the reply's tokens came from."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "logits"
        pipeline = f"record({json.dumps(str(path))}) -> {PIPELINE}"
        started, end = await reply(backend, dataclasses.replace(request, pipeline=pipeline))
        logits = torch.from_numpy(numpy.fromfile(path, numpy.float32))
    return [*started.prompt_ids, *end.token_ids], logits.view(len(end.token_ids), -1)
