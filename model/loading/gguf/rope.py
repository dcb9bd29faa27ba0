"""Reads a GGUF file's rotary position embedding, with its scaling."""

import math

import torch
from torch import Tensor

from ...forward.architecture import Rope
from .file import GgufFile
from .problems import DamagedError, NoFastPathError, quoted
from .weights import Weights

ROPE_KEYS = {"rope.freq_base", "rope.dimension_count", "rope.scale_linear"} | {
    f"rope.scaling.{key}"
    for key in ("type", "factor", "original_context_length", "attn_factor", "finetuned")
}
ROPE_TENSORS = {"rope_freqs", "rope_factors_long", "rope_factors_short"}
# YaRN leaves the frequencies that turn more often than the first within the original context, and
# stretches in full those that turn less often than the second.
_YARN_TURNS = (32, 1)


def plain_rope(weights: Weights, head_size: int, base_key: str) -> Rope:
    rotated = weights.positive("rope.dimension_count", int, head_size)
    if rotated % 2 or rotated > head_size:
        raise DamagedError(f"its RoPE turns {rotated} of a head's {head_size} values")
    base = weights.positive(base_key, float, 10000.0)
    if base <= 1:
        raise DamagedError(f"the base of its RoPE is {base}")
    return Rope(1 / base ** (torch.arange(0, rotated, 2) / rotated))


def scaled_rope(weights: Weights, head_size: int, window: int) -> Rope:
    frequencies = plain_rope(weights, head_size, "rope.freq_base").frequencies
    kind = weights.setting("rope.scaling.type", str, "linear")
    if kind not in ("none", "linear", "longrope", "yarn"):
        raise NoFastPathError(f"its RoPE is scaled by {quoted(kind)}")
    older = weights.setting("rope.scale_linear", float, 0.0)
    factor = (kind != "none" and weights.setting("rope.scaling.factor", float, older)) or 1.0
    if factor < 0:
        raise DamagedError(f"its RoPE is scaled by {factor}")
    trained = weights.setting("context_length", int, 0) or window
    original = weights.positive("rope.scaling.original_context_length", int, trained)
    scale = weights.positive("rope.scaling.attn_factor", float, 1.0)
    stretched = 1.0
    if kind == "yarn":
        base = weights.positive("rope.freq_base", float, 10000.0)
        stretched = _yarn_ramp(len(frequencies), base, original)
        scale *= 1 + 0.1 * math.log(max(factor, 1))
    frequencies = frequencies * (1 - stretched + stretched / factor)
    return Rope(frequencies / _divisors(weights, len(frequencies), window > original), scale)


def fixed_longrope(file: GgufFile, window: int) -> dict[str, int]:
    """Metadata that holds llama.cpp to the LongRoPE factors of this window.

    It would choose them by the size of its KV cache, which grows while the keys in it stay.
    """
    if "rope_factors_long.weight" not in file.tensors:
        return {}
    key = f"{file.architecture}.rope.scaling.original_context_length"
    original = file.get(key, int, file.get(f"{file.architecture}.context_length", int, window))
    return {key: 1 if window > original else 2**31 - 1}


def _yarn_ramp(count: int, base: float, original: int) -> Tensor:
    """For each frequency, how much of the stretch it gets, from 0 to 1."""
    fast, slow = (count * math.log(original / (2 * math.pi * n), base) for n in _YARN_TURNS)
    low, high = max(math.floor(fast), 0), min(math.ceil(slow), 2 * count - 1)
    return ((torch.arange(count) - low) / max(high - low, 0.001)).clamp(0, 1)


def _divisors(weights: Weights, count: int, is_long: bool) -> Tensor:
    """Llama 3's factor for each frequency, or LongRoPE's for this length of context."""
    for name in ("rope_freqs", "rope_factors_long" if is_long else "rope_factors_short"):
        if weights.has(name):
            divisors = weights.vector(name)
            if divisors.shape != (count,) or not (divisors > 0).all():
                raise DamagedError(f"{name} is not {count} positive numbers")
            return divisors
    return torch.ones(count)
