"""Each forward pass's start-up time, memory, speed and distance from float32 transformers."""

import contextlib
import subprocess
import sys
import time
from functools import partial
from typing import Any

import psutil
import torch
import transformers

from .case import Case
from .divergence import mean_divergence, oracle_logits, record
from .workload import (
    SHORT,
    Figures,
    Trial,
    conversation,
    idle_memory,
    interleaved,
    worker,
    worker_rate,
)

PASSES: dict[str, dict[str, Any]] = {
    "default": {},
    "q8_0": {"weights": "q8_0"},
    "q4_0": {"weights": "q4_0"},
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


async def passes(case: Case) -> Figures:
    oracle = transformers.AutoModelForCausalLM.from_pretrained(case.model, dtype=torch.float32)
    stories = [conversation(number, SHORT, 32) for number in range(4)]
    figures = _plain_transformers(case.model)
    trials: dict[str, Trial] = {}
    async with contextlib.AsyncExitStack() as workers:
        for name, options in PASSES.items():
            began = time.perf_counter()
            backend = await workers.enter_async_context(
                worker(case.model, speculate=False, **options)
            )
            figures[f"{name} start"] = time.perf_counter() - began
            figures[f"{name} memory"] = await idle_memory(backend)
            replies = await record(backend, stories)
            logits = [own for _, own in replies]
            figures[f"{name} KL"] = mean_divergence(oracle_logits(oracle, replies), logits)
            trials[f"{name} rate"] = partial(worker_rate, backend, stories[:1])
        return figures | await interleaved(trials, rounds=3)


def _plain_transformers(model: str) -> Figures:
    """A process that has loaded the model in float32 and, like the workers, replied once."""
    began, command = time.perf_counter(), [sys.executable, "-c", _PLAIN_BOT, model]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout
        process.stdout.readline()
        start = time.perf_counter() - began
        if not process.stdout.readline():
            raise RuntimeError("transformers could not run the model")
        memory = psutil.Process(process.pid).memory_info().rss
    return {"transformers start": start, "transformers memory": memory}
