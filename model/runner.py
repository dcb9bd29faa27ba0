"""The forward pass, for any causal model that transformers loads."""

import inspect
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

# What architectures call their cache, in `forward` and in its result.
_CACHE_NAMES = ("cache", "past_key_values", "cache_params", "state")


@dataclass
class Slot:
    """What the model remembers of one reply."""

    tokens: list[int] = field(default_factory=list)
    cache: Any = None


class Runner:
    def __init__(self, model: Any) -> None:
        self._model = model
        accepted = inspect.signature(model.forward).parameters
        self._cache_name = next((name for name in _CACHE_NAMES if name in accepted), None)
        self._options: dict[str, Any] = {"use_cache": True} if self._cache_name else {}
        if "logits_to_keep" in accepted:
            self._options["logits_to_keep"] = 1

    @torch.no_grad()
    def forward(self, slot: Slot, tokens: list[int]) -> Tensor:
        """Read more tokens, and return the logits [vocab] for the one after them."""
        slot.tokens += tokens
        options = self._options
        if self._cache_name and slot.cache is not None:
            options = options | {self._cache_name: slot.cache}
        else:
            tokens = slot.tokens
        output = self._model(input_ids=torch.tensor([tokens], device=self._model.device), **options)
        slot.cache = output.get(self._cache_name)
        return output.logits[0, -1]
