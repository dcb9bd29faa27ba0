"""Converts a matrix from floats to GGUF's simple block formats, and from any format back."""

from typing import Literal

import torch
from torch import Tensor

from ..architecture import BLOCK_FORMATS, Linear
from .packing import PackedWeights

# Rows are taken a few at a time, so that the work stays in the processor's cache.
_VALUES_AT_ONCE = 1 << 18


def quantize(linear: Linear, block_format: Literal["Q8_0", "Q4_0"]) -> Linear:
    """A matrix of floats, rounded as GGUF files round it. Its inputs must be whole blocks."""
    outputs, inputs = linear.shape
    make_blocks = _q8_0_blocks if block_format == "Q8_0" else _q4_0_blocks
    weights, size = BLOCK_FORMATS[block_format]
    blocks = torch.empty(outputs, inputs // weights, size, dtype=torch.uint8)
    rows = max(1, _VALUES_AT_ONCE // inputs)
    for source, target in zip(linear.weight.detach().split(rows), blocks.split(rows), strict=True):
        scales, codes = make_blocks(source.float().unflatten(1, (-1, weights)))
        torch.cat([scales.half().view(torch.uint8), codes], 2, out=target)
    return Linear(blocks.flatten(1), linear.bias, block_format)


def expand(linear: Linear) -> Tensor:
    """The weights [outputs, inputs] in float32."""
    if not linear.block_format:
        return linear.weight.float()
    packed = PackedWeights([linear])
    return packed.expand(packed.matrices[0], linear.shape[0])


def _q8_0_blocks(values: Tensor) -> tuple[Tensor, Tensor]:
    scales = values.abs().amax(2, keepdim=True) / 127
    return scales, (values * _inverse(scales)).round().to(torch.int8).view(torch.uint8)


def _q4_0_blocks(values: Tensor) -> tuple[Tensor, Tensor]:
    # The codes stand for -8 to 7, so the value of the largest size becomes -8, whatever its sign.
    scales = values.gather(2, values.abs().argmax(2, keepdim=True)) / -8
    codes = (values * _inverse(scales) + 8.5).clamp(0, 15).to(torch.uint8)
    low, high = codes.chunk(2, 2)
    return scales, low | high << 4


def _inverse(scales: Tensor) -> Tensor:
    return scales.reciprocal().nan_to_num(posinf=0, neginf=0)
