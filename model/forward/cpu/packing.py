"""Copies weight matrices into the layouts that the kernel reads."""

import contextlib
import itertools
import mmap
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import torch
from torch import Tensor
from torch.nn import functional

from ..architecture import BLOCK_FORMATS, FLOAT_FORMATS, Linear
from .structures import PANEL, Matrix, padded, typed_kernel

# In the order of matrix.h's enum.
_FORMATS = (*FLOAT_FORMATS.values(), *BLOCK_FORMATS)
# A product's error, as a share of the largest that its terms allow. Rounding gives under 0.002.
_TOLERANCE = 0.01


def reserve(size: int) -> Tensor:
    """Zeroed bytes that cost nothing until they are touched, in huge pages where there are any."""
    memory = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
    with contextlib.suppress(AttributeError, OSError):
        memory.madvise(mmap.MADV_HUGEPAGE)
    return torch.frombuffer(memory, dtype=torch.uint8)


def exact_dtype(weight: Tensor) -> torch.dtype:
    """The smallest type that holds every value exactly."""
    if weight.dtype == torch.float32:
        for dtype in (torch.bfloat16, torch.float16):
            if weight.to(dtype).float().equal(weight):
                return dtype
    return weight.dtype


class PackedWeights:
    """Packed copies of some matrices, and of the vectors that go with them.

    The kernel holds only addresses, so this object must live for as long as they are used.
    """

    def __init__(self, linears: Sequence[Linear], threads: int = 1) -> None:
        self.kernel = typed_kernel()
        self._vectors: list[Tensor] = []
        self.matrices = [self._describe(linear) for linear in linears]
        sizes = (self.kernel.packed_bytes(matrix) for matrix in self.matrices)
        *starts, size = itertools.accumulate(sizes, initial=0)
        self._memory = reserve(size)
        for matrix, start in zip(self.matrices, starts, strict=True):
            matrix.weights = self._memory.data_ptr() + start
        with ThreadPoolExecutor(threads) as packers:
            list(packers.map(self._pack, self.matrices, linears))

    def vector(self, values: Tensor | None) -> int | None:
        """The address of a copy in float32."""
        if values is None:
            return None
        self._vectors.append(values.detach().to(torch.float32, copy=True).contiguous())
        return self._vectors[-1].data_ptr()

    def expand(self, matrix: Matrix, outputs: int) -> Tensor:
        """The weights of a matrix's first outputs, in float32."""
        weights = torch.empty(outputs, matrix.depth)
        self.kernel.expand(matrix, 0, outputs, weights.data_ptr())
        return weights

    def multiply(self, matrix: Matrix, row: Tensor) -> Tensor:
        """One row's product with a matrix, with the bias, in whole panels."""
        rounded = torch.empty(self.kernel.rounded_bytes(matrix.depth), dtype=torch.uint8)
        product = torch.empty(matrix.panels * PANEL)
        self.kernel.multiply_row(matrix, row.data_ptr(), rounded.data_ptr(), product.data_ptr())
        return product

    def check(self) -> None:
        """Raise ValueError unless this build of the kernel multiplies each format as torch does."""
        for matrix in {matrix.format: matrix for matrix in self.matrices}.values():
            weights, row = self.expand(matrix, PANEL), torch.arange(matrix.depth).cos()
            product = self.multiply(matrix, row) - self.multiply(matrix, torch.zeros_like(row))
            error = (product[:PANEL] - weights @ row).norm()
            if not error <= _TOLERANCE * weights.norm():
                raise ValueError(f"its products with {_FORMATS[matrix.format]} weights are wrong")

    def _describe(self, linear: Linear) -> Matrix:
        outputs, inputs = linear.shape
        if inputs % PANEL:
            raise ValueError(f"the kernel cannot take a matrix with {inputs} inputs")
        name = linear.block_format or FLOAT_FORMATS[exact_dtype(linear.weight)]
        bias = None if linear.bias is None else functional.pad(linear.bias, (0, -outputs % PANEL))
        panels = padded(outputs) // PANEL
        return Matrix(None, self.vector(bias), _FORMATS.index(name), panels, inputs)

    def _pack(self, matrix: Matrix, linear: Linear) -> None:
        dtype = torch.uint8 if linear.block_format else [*FLOAT_FORMATS][matrix.format]
        rows = linear.weight.detach().to("cpu", dtype).contiguous()
        self.kernel.pack(matrix, rows.data_ptr(), len(rows), rows[0].nbytes)
