"""transformers' generate(), which samples as the `balanced` preset does.

Its clock starts at the first token, so it pays for neither the prompt nor any text.
"""

import copy
import functools
import time
from collections.abc import Sequence
from typing import Any

import torch
import transformers

from samplecord.model.forward.machine import thread_count

from .workload import PENALTY, TEMPERATURE, TOP_K, TOP_P


class _Clock(transformers.StoppingCriteria):
    def __init__(self) -> None:
        self.times: list[float] = []

    def __call__(self, input_ids: torch.Tensor, scores: object, **_: object) -> torch.Tensor:
        self.times.append(time.perf_counter())
        return torch.zeros(len(input_ids), dtype=torch.bool)


class Transformers:
    def __init__(self, model: str, prompt: Sequence[int], dtype: torch.dtype) -> None:
        torch.set_num_threads(thread_count())
        load = functools.partial(transformers.AutoModelForCausalLM.from_pretrained, model)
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
