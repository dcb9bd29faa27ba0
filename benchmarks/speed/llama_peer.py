"""llama.cpp alone, with its own sampler set as the `balanced` preset is.

Its clock starts at the first token, so it pays for neither the prompt nor any text.
"""

import os
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import llama_cpp
import numpy
import torch
from llama_cpp import _internals

from samplecord.model.forward.machine import thread_count

from .workload import PENALTY, TEMPERATURE, TOP_K, TOP_P, Trial, fastest

_BATCH, _SMALL_BATCH = 512, 32
_LONGEST_REPLY = 128


def load(path: Path) -> _internals.LlamaModel:
    llama_cpp.llama_backend_init()
    parameters = llama_cpp.llama_model_default_params()
    parameters.n_gpu_layers = 0
    return _internals.LlamaModel(path_model=str(path), params=parameters, verbose=False)


class LlamaCpp:
    """A context in which every sequence has its own copy of one prompt's keys and values."""

    def __init__(
        self, model: _internals.LlamaModel, prompt: Sequence[int], sequences: int, flash: bool
    ) -> None:
        parameters = llama_cpp.llama_context_default_params()
        parameters.n_ctx = sequences * (len(prompt) + _LONGEST_REPLY)
        parameters.n_seq_max, parameters.flash_attn_type = sequences, int(flash)
        self.flash = flash
        self._model, self._prompt = model, prompt
        self._context = _internals.LlamaContext(model=model, params=parameters, verbose=False)
        self._batch = _internals.LlamaBatch(n_tokens=_BATCH, embd=0, n_seq_max=1, verbose=False)
        # How many sequences hold the prompt.
        self._ready = 0

    async def prefill_rate(self, threads: int = 0, batch: int = _BATCH) -> float:
        """Tokens a second, with logits for the last one alone."""
        self._use(threads)
        self._context.kv_cache_clear()
        last = len(self._prompt) - 1
        rows = [(token, index, 0, index == last) for index, token in enumerate(self._prompt)]
        began = time.perf_counter()
        for start in range(0, len(rows), batch):
            self._decode(rows[start : start + batch])
        self._ready = 1
        return len(rows) / (time.perf_counter() - began)

    async def rate(self, sequences: int, tokens: int, threads: int = 0) -> float:
        if not self._ready:
            await self.prefill_rate()
        for sequence in range(self._ready, sequences):
            llama_cpp.llama_memory_seq_cp(self._context.memory, 0, sequence, -1, -1)
        self._ready = max(self._ready, sequences)
        self._use(threads)
        start, latest, times = len(self._prompt) - 1, [self._prompt[-1]] * sequences, []
        for sequence in range(sequences):
            self._context.kv_cache_seq_rm(sequence, start, -1)
        samplers = [self._sampler(seed) for seed in range(sequences)]
        for position in range(start, start + tokens):
            self._decode([(token, position, index, True) for index, token in enumerate(latest)])
            latest = [sampler.sample(self._context, row) for row, sampler in enumerate(samplers)]
            times.append(time.perf_counter())
        return sequences * (tokens - 1) / (times[-1] - times[0])

    def logits(self, count: int) -> torch.Tensor:
        """Those after each of the prompt's last `count` tokens."""
        self._use(0)
        first = len(self._prompt) - count
        self._decode(
            [(token, index, 0, index >= first) for index, token in enumerate(self._prompt)]
        )
        shape = count, self._model.n_vocab()
        return torch.tensor(numpy.ctypeslib.as_array(self._context.get_logits(), shape))

    def _use(self, threads: int) -> None:
        self._context.set_n_threads(threads or thread_count(), threads or thread_count())

    def _decode(self, rows: list[tuple[int, int, int, bool]]) -> None:
        batch = self._batch.batch
        batch.n_tokens = len(rows)
        for row, (token, position, sequence, logits) in enumerate(rows):
            batch.token[row], batch.pos[row], batch.logits[row] = token, position, logits
            batch.n_seq_id[row], batch.seq_id[row][0] = 1, sequence
        self._context.decode(self._batch)

    def _sampler(self, seed: int) -> _internals.LlamaSampler:
        sampler = _internals.LlamaSampler()
        # top_k goes first, which is llama.cpp's quickest order.
        sampler.add_top_k(TOP_K)
        sampler.add_temp(TEMPERATURE)
        sampler.add_penalties(self._model.n_vocab(), len(self._prompt), PENALTY, 0, 0)
        sampler.add_top_p(TOP_P)
        sampler.add_dist(seed)
        return sampler


class Tuner:
    """Finds llama.cpp's best settings for each kind of work, by short trials."""

    def __init__(self, path: Path, prompt: Sequence[int], sequences: int) -> None:
        model = load(path)
        self._peers = [LlamaCpp(model, prompt, sequences, flash) for flash in (False, True)]
        # The worker's threads, and one for each logical core.
        self._threads = {thread_count(), len(os.sched_getaffinity(0))}

    async def prefill(self) -> tuple[Trial, str]:
        """The best trial, and its settings in words."""
        settings = [(peer, threads, _BATCH) for peer in self._peers for threads in self._threads]
        settings.append((self._peers[0], thread_count(), _SMALL_BATCH))
        trials = {
            f"{_describe(peer, threads)}, batch {batch}": partial(peer.prefill_rate, threads, batch)
            for peer, threads, batch in settings
        }
        best = await fastest(trials, rounds=1)
        return trials[best], best

    async def replies(self, sequences: int, tokens: int) -> tuple[Trial, str]:
        # One conversation is bound by the memory, and can be faster with fewer threads.
        counts = self._threads | {max(1, thread_count() // 2)} if sequences == 1 else self._threads
        rates = {
            _describe(peer, threads): partial(peer.rate, sequences, threads=threads)
            for peer in self._peers
            for threads in counts
        }
        probes = {name: partial(rate, max(2, tokens // 4)) for name, rate in rates.items()}
        best = await fastest(probes, rounds=2)
        return partial(rates[best], tokens), best


def _describe(peer: LlamaCpp, threads: int) -> str:
    return f"flash attention {'on' if peer.flash else 'off'}, {threads} threads"
