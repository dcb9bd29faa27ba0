"""Lays a model's weights out as the kernel reads them. product.h describes the layout."""

import contextlib
import ctypes
import mmap
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

PANEL = 32
GROUP = 32
STREAMS = 4
FORMATS = {
    torch.bfloat16: "BFLOAT16",
    torch.float16: "FLOAT16",
    torch.float32: "FLOAT32",
    torch.int8: "INT8",
}
_CACHE_LINE = 64


class Matrix(ctypes.Structure):
    """A packed weight matrix. It mirrors the structure in product.h."""

    _fields_ = (
        *((name, ctypes.c_void_p) for name in ("panels", "scales", "bias")),
        *((name, ctypes.c_long) for name in ("count", "depth")),
    )


def exact_dtype(model: Any) -> torch.dtype:
    """The smallest type that holds every weight exactly."""
    matrices = [weight for weight in model.parameters() if weight.ndim == 2]
    for dtype in (torch.bfloat16, torch.float16):
        if all(m.dtype == dtype or m.to(dtype).to(m.dtype).equal(m) for m in matrices):
            return dtype
    return torch.float32


def reserve(size: int) -> Tensor:
    """Zeroed bytes that cost nothing until they are touched, in huge pages where there are any."""
    memory = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
    with contextlib.suppress(AttributeError, OSError):
        memory.madvise(mmap.MADV_HUGEPAGE)
    return torch.frombuffer(memory, dtype=torch.uint8)


class Packer:
    """Owns the packed weights. They lie in weight block, in the order in which they were given."""

    def __init__(self, model: Any, dtype: torch.dtype) -> None:
        self._dtype = dtype
        # Padding, scales and widened vectors take less than the extra byte and rows.
        sizes = (weight.numel() + 2 * PANEL * weight.shape[-1] for weight in model.parameters())
        self._memory = reserve(sum(sizes) * (dtype.itemsize + 1))
        self._used = 0

    def vector(self, values: Tensor | None) -> int | None:
        return None if values is None else self._store(values.float())

    def matrix(self, weight: Tensor, bias: Tensor | None = None) -> Matrix:
        """From a weight [outputs, inputs]."""
        if padding := -len(weight) % PANEL:
            weight = functional.pad(weight, (0, 0, 0, padding))
            bias = None if bias is None else functional.pad(bias, (0, padding))
        scales = None
        if self._dtype == torch.int8:
            weight, scales = _quantize(weight)
            scales = scales.unflatten(0, (-1, PANEL)).mT
        panels = weight.to(self._dtype).unflatten(0, (-1, PANEL)).mT
        if self._dtype == torch.bfloat16:
            panels = panels.unflatten(2, (2, -1)).mT
        count, depth = panels.shape[:2]
        streams = panels.unflatten(1, (-1, STREAMS)).movedim(2, 0)
        return Matrix(self._store(streams), self.vector(scales), self.vector(bias), count, depth)

    def _store(self, values: Tensor) -> int:
        target = self._memory[self._used : self._used + values.nbytes]
        target.view(values.dtype).view(values.shape).copy_(values)
        self._used += values.nbytes + -values.nbytes % _CACHE_LINE
        return target.data_ptr()


def interleave(gate: Tensor, up: Tensor) -> Tensor:
    """Give each panel 16 gates and then their 16 values."""
    halves = [part.unflatten(0, (-1, PANEL // 2)) for part in (gate, up)]
    return torch.stack(halves, 1).flatten(0, 2)


def _quantize(weight: Tensor) -> tuple[Tensor, Tensor]:
    groups = weight.float().unflatten(1, (-1, GROUP))
    scales = groups.abs().amax(2, keepdim=True).clamp(min=1e-30) / 127
    return (groups / scales).round_().flatten(1), scales.squeeze(2)
