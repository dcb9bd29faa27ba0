"""The general path: any causal model, as transformers runs it."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from transformers.cache_utils import DynamicCache, DynamicLayer, DynamicSlidingWindowLayer

from .runner import ForwardChunk

# What architectures call their cache, in `forward` and in its result.
_CACHE_NAMES = ("cache", "past_key_values", "cache_params", "state")


@dataclass(eq=False)
class TransformersKVState:
    """A KV state that is held in a cache object of transformers."""

    tokens: list[int] = field(default_factory=list)
    cache: Any = None
    # With M-RoPE, how far each picture moves the later positions, by the picture's last key.
    position_shifts: dict[int, int] = field(default_factory=dict)

    @property
    def nbytes(self) -> int:
        # A rewound tensor is a view, which keeps all of its storage alive.
        return sum(
            part.untyped_storage().nbytes()
            for layer in self.cache.layers
            for part in (layer.keys, layer.values)
        )

    def fork(self, length: int) -> "TransformersKVState":
        cache = DynamicCache()
        for index, layer in enumerate(self.cache.layers):
            cache.update(layer.keys[..., :length, :], layer.values[..., :length, :], index)
        return TransformersKVState(self.tokens[:length], cache, dict(self.position_shifts))

    def rewind(self, length: int) -> None:
        self.cache.crop(length - len(self.tokens))
        del self.tokens[length:]

    def release(self) -> None:
        self.tokens, self.cache = [], None


class TransformersRunner:
    """Calls the model's own `forward`, for one sequence after another."""

    name = "transformers"
    batches = False
    draft_budget = 1

    def __init__(self, model: Any) -> None:
        self._model = model
        accepted = inspect.signature(model.forward).parameters
        self._cache_name = next((name for name in _CACHE_NAMES if name in accepted), None)
        self._trims_logits = "logits_to_keep" in accepted
        self._rope_switches = _rope_switches(model.config.get_text_config())
        self.resumable = self._can_resume()

    def new_state(self) -> TransformersKVState:
        # The model's own cache would drop what leaves a sliding window, and so could not rewind.
        return TransformersKVState(cache=DynamicCache() if self.resumable else None)

    def forward(self, chunks: Sequence[ForwardChunk]) -> Tensor:
        return torch.cat([self._run(chunk) for chunk in chunks])

    @torch.no_grad()
    def _run(self, chunk: ForwardChunk) -> Tensor:
        state, tokens = chunk.state, chunk.tokens
        length = len(state.tokens)
        if any(length <= switch < length + len(tokens) for switch in self._rope_switches):
            # The cached keys have the old rotation, so the whole sequence is prefilled again.
            state.cache = None
        state.tokens += tokens
        options: dict[str, Any] = {"use_cache": True} if self._cache_name else {}
        if self._trims_logits:
            options["logits_to_keep"] = max(chunk.outputs, 1)
        if self._cache_name and state.cache is not None:
            options[self._cache_name] = state.cache
        else:
            tokens = state.tokens
        output = self._model(**self._inputs(chunk, list(tokens)), **options)
        state.cache = output.get(self._cache_name)
        logits = output.logits[0]
        return logits[len(logits) - chunk.outputs :]

    def _inputs(self, chunk: ForwardChunk, tokens: list[int]) -> dict[str, Any]:
        """The model's arguments for the last tokens of the chunk's state."""
        return {"input_ids": torch.tensor([tokens], device=self._model.device)}

    def _can_resume(self) -> bool:
        """Whether the cache is a key and a value for each token, which later tokens leave alone."""
        if self._rope_switches:
            return False
        state = TransformersKVState()
        self._run(ForwardChunk(state, [0, 0, 0]))
        layers: list[Any] = state.cache.layers if type(state.cache) is DynamicCache else []
        return bool(layers) and all(
            type(layer) in (DynamicLayer, DynamicSlidingWindowLayer) and layer.get_seq_length() == 3
            for layer in layers
        )


def _rope_switches(config: Any) -> list[int]:
    """The lengths beyond which LongRoPE rotates every position by other factors."""
    rope = getattr(config, "rope_parameters", None) or {}
    # Some models have parameters for each type of layer.
    return [
        parameters["original_max_position_embeddings"]
        for parameters in (rope, *rope.values())
        if isinstance(parameters, dict) and parameters.get("rope_type") == "longrope"
    ]
