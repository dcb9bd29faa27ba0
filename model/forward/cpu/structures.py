"""The kernel's C structures and functions, for ctypes."""

import ctypes
from ctypes import POINTER, c_float, c_long, c_void_p
from typing import Any

from .compiler import load_kernel

PANEL = 32


def _fields(kind: Any, *names: str) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names]


class Matrix(ctypes.Structure):
    """A packed weight matrix, from matrix.h."""

    _fields_ = (
        *_fields(c_void_p, "weights", "bias"),
        *_fields(c_long, "format", "panels", "depth"),
    )


class PackedLayer(ctypes.Structure):
    """kernel.c's Layer."""

    _fields_ = (
        *_fields(Matrix, "query", "key", "value", "output", "gate", "up", "down"),
        *_fields(c_void_p, "attention_norm", "mlp_norm", "query_norm", "key_norm"),
        *_fields(c_void_p, "post_attention_norm", "post_mlp_norm", "rope"),
        *_fields(c_long, "rope_pairs", "window"),
    )


class PackedModel(ctypes.Structure):
    """kernel.c's Model."""

    _fields_ = (
        *_fields(Matrix, "embedding", "head"),
        ("layers", POINTER(PackedLayer)),
        *_fields(c_void_p, "norm", "pool"),
        *_fields(c_long, "layer_count", "hidden", "heads", "kv_heads", "head_size", "uses_gelu"),
        *_fields(c_float, "epsilon", "attention_scale", "embedding_scale"),
    )


class Work(ctypes.Structure):
    """The inputs, activations and results of one forward pass, from kernel.c."""

    _fields_ = (
        *_fields(c_void_p, "tokens", "positions", "tables", "pages", "spans", "outputs"),
        *_fields(c_void_p, "state", "normed", "qkv", "queries", "attended", "inner"),
        *_fields(c_void_p, "rounded", "logits"),
        *_fields(c_long, "rows", "span_count", "output_count", "threads", "taken", "done"),
    )


# Each function's result, and then its arguments.
_SIGNATURES = {
    "tile_rows": (c_long,),
    "packed_bytes": (c_long, POINTER(Matrix)),
    "rounded_bytes": (c_long, c_long),
    "pack": (None, POINTER(Matrix), c_void_p, c_long, c_long),
    "expand": (None, POINTER(Matrix), c_long, c_long, c_void_p),
    "multiply_row": (None, POINTER(Matrix), c_void_p, c_void_p, c_void_p),
    "forward": (None, POINTER(PackedModel), POINTER(Work), c_void_p),
}


def typed_kernel() -> ctypes.CDLL:
    """The compiled kernel, with the types of its functions declared."""
    kernel = load_kernel()
    for name, (result, *arguments) in _SIGNATURES.items():
        function = getattr(kernel, name)
        function.restype, function.argtypes = result, arguments
    return kernel


def padded(size: int) -> int:
    """A number of outputs, rounded up to whole panels."""
    return size + -size % PANEL
