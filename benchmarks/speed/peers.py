"""transformers' generate() and llama.cpp. Both sample as the default pipeline does.

Their clocks start at the first token, so they pay for neither the prompt nor any text.
"""

import copy
import functools
import logging
import time
from collections.abc import Sequence
from typing import Any

import llama_cpp
import torch
import transformers
from llama_cpp import _internals

from samplecord.model.forward.machine import thread_count

from .to_gguf import write_gguf
from .workload import FOLDER, MODELS, PENALTY, TEMPERATURE, TOP_K, TOP_P

_BATCH = 512


class _Clock(transformers.StoppingCriteria):
    def __init__(self) -> None:
        self.times: list[float] = []

    def __call__(self, input_ids: torch.Tensor, scores: object, **_: object) -> torch.Tensor:
        self.times.append(time.perf_counter())
        return torch.zeros(len(input_ids), dtype=torch.bool)


class Transformers:
    def __init__(self, size: str, prompt: Sequence[int], dtype: torch.dtype) -> None:
        torch.set_num_threads(thread_count())
        load = functools.partial(transformers.AutoModelForCausalLM.from_pretrained, MODELS[size])
        self.model, self._prompt = load(dtype=dtype), torch.tensor([prompt])
        # The prompt is prefilled once, and in float32: many CPUs take very long over it in 16 bits.
        reader = self.model if dtype == torch.float32 else load(dtype=torch.float32)
        with torch.no_grad():
            self._cache = reader(self._prompt[:, :-1], logits_to_keep=1).cache
        for layer in self._cache.layers:
            layer.keys, layer.values = layer.keys.to(dtype), layer.values.to(dtype)

    async def rate(self, tokens: int) -> float:
        clock = _Clock()
        self.model.generate(
            self._prompt,
            attention_mask=torch.ones_like(self._prompt),
            cache=copy.deepcopy(self._cache),
            stopping_criteria=[clock],
            min_new_tokens=tokens,
            max_new_tokens=tokens,
            do_sample=True,
            temperature=TEMPERATURE,
            repetition_penalty=PENALTY,
            top_k=TOP_K,
            top_p=TOP_P,
        )
        return (tokens - 1) / (clock.times[-1] - clock.times[0])

    async def rate_with(self, tokens: int, **options: Any) -> float:
        """With other options of generate() in place of the pipeline, and with no cached prompt."""
        clock = _Clock()
        self.model.generate(
            self._prompt,
            attention_mask=torch.ones_like(self._prompt),
            stopping_criteria=[clock],
            min_new_tokens=tokens,
            max_new_tokens=tokens,
            **options,
        )
        return (tokens - 1) / (clock.times[-1] - clock.times[0])


class LlamaCpp:
    """Every sequence has its own copy of one prompt's keys and values."""

    def __init__(self, size: str, prompt: Sequence[int], sequences: int, flash: bool) -> None:
        path = FOLDER / f"SmolLM2-{size}-F16.gguf"
        if not path.exists():
            write_gguf(MODELS[size], path)
        logging.getLogger("llama-cpp-python").setLevel(logging.CRITICAL)
        llama_cpp.llama_backend_init()
        self._model = _internals.LlamaModel(
            path_model=str(path), params=llama_cpp.llama_model_default_params(), verbose=False
        )
        params = llama_cpp.llama_context_default_params()
        params.n_ctx, params.n_seq_max = sequences * (len(prompt) + 128), sequences
        params.n_threads = params.n_threads_batch = thread_count()
        params.flash_attn_type = int(flash)
        self._context = _internals.LlamaContext(model=self._model, params=params, verbose=False)
        self._batch = _internals.LlamaBatch(n_tokens=_BATCH, embd=0, n_seq_max=1, verbose=False)
        self._prompt = prompt
        rows = [(token, position, 0) for position, token in enumerate(prompt[:-1])]
        for start in range(0, len(rows), _BATCH):
            self._decode(rows[start : start + _BATCH], logits=False)
        for sequence in range(1, sequences):
            llama_cpp.llama_memory_seq_cp(self._context.memory, 0, sequence, -1, -1)

    async def rate(self, sequences: int, tokens: int) -> float:
        samplers = [self._sampler(seed) for seed in range(sequences)]
        start, latest, times = len(self._prompt) - 1, [self._prompt[-1]] * sequences, []
        for position in range(start, start + tokens):
            self._decode([(token, position, index) for index, token in enumerate(latest)])
            latest = [sampler.sample(self._context, row) for row, sampler in enumerate(samplers)]
            times.append(time.perf_counter())
        for sequence in range(sequences):
            self._context.kv_cache_seq_rm(sequence, start, -1)
        return sequences * (tokens - 1) / (times[-1] - times[0])

    def _decode(self, rows: list[tuple[int, int, int]], logits: bool = True) -> None:
        batch = self._batch.batch
        batch.n_tokens = len(rows)
        for row, (token, position, sequence) in enumerate(rows):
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
