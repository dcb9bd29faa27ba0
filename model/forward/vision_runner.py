"""The general path for a model that can see."""

import inspect
from dataclasses import dataclass
from typing import Any

import torch
from cachetools import LRUCache
from torch import Tensor

from ...config.pictures import Picture
from ..prompt.pictures import PictureProcessor
from .runner import ForwardChunk
from .transformers_runner import TransformersRunner

# Encoding costs far more than the picture's prefill, and a trimmed prompt or a companion would
# need it again.
_ENCODED_TOKENS_KEPT = 8192


@dataclass(frozen=True)
class _Encoded:
    """A picture after the vision encoder."""

    # [1, tokens], as the model knows them.
    ids: Tensor
    features: Any
    # With M-RoPE, each token's time, row and column [3, 1, tokens], counted from the first.
    positions: Tensor | None


class VisionRunner(TransformersRunner):
    """Runs a vision model. A picture is a chunk of its own, since its tokens may see each other."""

    def __init__(self, model: Any, processor: PictureProcessor) -> None:
        self._processor = processor
        self._has_mrope = hasattr(model.base_model, "get_rope_index")
        self._takes_token_types = "token_type_ids" in inspect.signature(model.forward).parameters
        self._encoded = LRUCache[str, _Encoded](
            _ENCODED_TOKENS_KEPT, getsizeof=lambda encoded: encoded.ids.numel()
        )
        super().__init__(model)

    def _inputs(self, chunk: ForwardChunk, tokens: list[int]) -> dict[str, Any]:
        state, device = chunk.state, self._model.device
        before = len(state.tokens) - len(tokens)
        positions = torch.arange(len(tokens), device=device).expand(3, 1, -1)
        if chunk.picture is None:
            inputs = super()._inputs(chunk, tokens)
        else:
            encoded = self._encode(chunk.picture)
            inputs = {"input_ids": encoded.ids, "mm_encoder_outputs": {"image": encoded.features}}
            if self._takes_token_types:
                # The mask is built for the whole sequence, and not for the new tokens alone.
                types = torch.arange(len(state.tokens), device=device) >= before
                inputs["token_type_ids"] = types.long()[None]
            if encoded.positions is not None:
                positions = encoded.positions
                state.position_shifts[tokens[-1]] = int(positions.max()) + 1 - len(tokens)
        if self._has_mrope:
            # The model would keep the shift itself, but only one for all sequences.
            shift = sum(state.position_shifts.get(token, 0) for token in state.tokens[:before])
            inputs["position_ids"] = positions + before + shift
        return inputs

    def _encode(self, picture: Picture) -> _Encoded:
        if known := self._encoded.get(digest := picture.digest):
            return known
        body, device = self._model.base_model, self._model.device
        inputs = self._processor.model_inputs(picture)
        ids = inputs["input_ids"].to(device)
        pixels = {
            name: inputs[name].to(device)
            for name in inspect.signature(body.get_image_features).parameters
            if name in inputs
        }
        pixels["pixel_values"] = pixels["pixel_values"].to(self._model.dtype)
        features = body.get_image_features(**pixels, return_dict=True)
        # The language model reads neither, and they are many times the size of what it does read.
        kept = {
            k: v for k, v in features.items() if k not in ("last_hidden_state", "hidden_states")
        }
        positions = None
        if self._has_mrope:
            grid = pixels["image_grid_thw"]
            positions, _ = body.get_rope_index(ids, torch.ones_like(ids), image_grid_thw=grid)
        encoded = _Encoded(ids, type(features)(**kept), positions)
        if ids.numel() <= _ENCODED_TOKENS_KEPT:
            self._encoded[digest] = encoded
        return encoded
