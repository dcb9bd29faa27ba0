"""The fast path on a CPU: kernel.c, with 16-bit weights and float32 arithmetic."""

import ctypes
import itertools
import math
from array import array
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

import torch
from torch import Tensor

from ....config.options import ModelOptions
from ..family import Shape, attention_window, joined_bias, rope_table
from ..paged_cache import PAGE, PagedKVState, PagePool, Rows, pool_size
from ..runner import ForwardChunk
from .compiler import load_kernel
from .packing import FORMATS, PANEL, Matrix, Packer, exact_dtype, interleave, reserve

# The rows of a prefill whose attention is one task.
_SPAN = 8


def _fields(kind: Any, *names: str) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names]


class _Layer(ctypes.Structure):
    _fields_ = (
        *_fields(Matrix, "qkv", "output", "gate_up", "down"),
        *_fields(ctypes.c_void_p, "attention_norm", "mlp_norm", "query_norm", "key_norm"),
        ("window", ctypes.c_long),
    )


class _Model(ctypes.Structure):
    _fields_ = (
        *_fields(Matrix, "embedding", "head"),
        ("layers", ctypes.POINTER(_Layer)),
        *_fields(ctypes.c_void_p, "norm", "rope", "pool"),
        *_fields(ctypes.c_long, "layer_count", "hidden", "heads", "kv_heads"),
        *_fields(ctypes.c_long, "head_size", "threads"),
        ("epsilon", ctypes.c_double),
    )


class _Work(ctypes.Structure):
    _fields_ = (
        *_fields(ctypes.c_void_p, "tokens", "positions", "tables", "pages", "spans", "outputs"),
        *_fields(ctypes.c_void_p, "state", "normed", "qkv", "queries", "attended"),
        *_fields(ctypes.c_void_p, "inner", "logits"),
        *_fields(ctypes.c_long, "rows", "span_count", "output_count", "taken", "done"),
    )


def fits_kernel(shape: Shape) -> bool:
    return not any(
        size % PANEL for size in (shape.hidden, shape.inner, shape.heads * shape.head_size)
    )


class KernelRunner:
    """A batched forward pass in one C call, with a paged KV cache."""

    name = "kernel"
    resumable = True
    batches = True

    @torch.no_grad()
    def __init__(self, model: Any, options: ModelOptions, window: int, threads: int) -> None:
        dtype = torch.int8 if options.int8_weights else exact_dtype(model)
        self._library = load_kernel(FORMATS[dtype])
        self.draft_budget = tile = self._library.tile_rows()
        self._shape = shape = Shape(model)
        self.pool = _pool(shape, options, window)
        self._packer = Packer(model, dtype)
        self._rope = rope_table(model, window)
        self._model = self._describe(model, threads)
        self._scores = torch.empty(threads, tile * (_padded(window) + PAGE)).unbind()
        self._buffers = torch.empty(0)
        self._helpers = ThreadPoolExecutor(threads, "kernel")

    def new_state(self) -> PagedKVState:
        return PagedKVState(self.pool)

    def forward(self, chunks: Sequence[ForwardChunk]) -> Tensor:
        rows = Rows(chunks, self._shape.vocab)
        tables, pages, spans = _index(chunks)
        lists = (rows.tokens, rows.positions, tables, pages, spans, rows.outputs)
        arrays = [array("l", numbers) for numbers in lists]
        logits = torch.empty(len(rows.outputs), self._model.head.count * PANEL)
        self._run(
            _Work(
                *(numbers.buffer_info()[0] for numbers in arrays),
                *self._buffers_for(len(rows.tokens)),
                logits.data_ptr(),
                rows=len(rows.tokens),
                span_count=len(spans) - 1,
                output_count=len(rows.outputs),
            )
        )
        rows.commit()
        return logits[:, : self._shape.vocab]

    def _run(self, work: _Work) -> None:
        """ctypes releases the GIL, so Python's threads run the kernel side by side."""
        shared = ctypes.byref(self._model), ctypes.byref(work)
        own, *others = (ctypes.c_void_p(scores.data_ptr()) for scores in self._scores)
        helpers = []
        try:
            for scores in others:
                helpers.append(self._helpers.submit(self._library.forward, *shared, scores))
            self._library.forward(*shared, own)
        finally:
            wait(helpers)

    def _buffers_for(self, rows: int) -> list[int]:
        """The addresses of the activations, from `state` to `inner`."""
        shape = self._shape
        queries = shape.heads * shape.head_size
        qkv = _padded(queries + 2 * shape.kv_heads * shape.head_size)
        widths = (shape.hidden, shape.hidden, qkv, queries, queries, shape.inner)
        *starts, size = itertools.accumulate((rows * width for width in widths), initial=0)
        if len(self._buffers) < size:
            self._buffers = torch.empty(size)
        return [self._buffers.data_ptr() + start * self._buffers.itemsize for start in starts]

    def _describe(self, model: Any, threads: int) -> _Model:
        packer, shape, body = self._packer, self._shape, model.model
        layers = [_pack_layer(packer, layer, self.pool.window) for layer in body.layers]
        head = packer.matrix(model.lm_head.weight)
        tied = model.lm_head.weight is body.embed_tokens.weight
        return _Model(
            head if tied else packer.matrix(body.embed_tokens.weight),
            head,
            (_Layer * len(layers))(*layers),
            packer.vector(body.norm.weight),
            self._rope.data_ptr(),
            self.pool.memory.data_ptr(),
            shape.layers,
            shape.hidden,
            shape.heads,
            shape.kv_heads,
            shape.head_size,
            threads,
            shape.epsilon,
        )


def _pack_layer(packer: Packer, layer: Any, window: int) -> _Layer:
    attention, gate, up = layer.self_attn, layer.mlp.gate_proj, layer.mlp.up_proj
    qkv = [attention.q_proj, attention.k_proj, attention.v_proj]
    gate_up_bias = None if gate.bias is None else interleave(gate.bias, up.bias)
    norms = [layer.input_layernorm, layer.post_attention_layernorm]
    norms += [getattr(attention, name, None) for name in ("q_norm", "k_norm")]
    return _Layer(
        packer.matrix(torch.cat([linear.weight for linear in qkv]), joined_bias(qkv)),
        packer.matrix(attention.o_proj.weight, attention.o_proj.bias),
        packer.matrix(interleave(gate.weight, up.weight), gate_up_bias),
        packer.matrix(layer.mlp.down_proj.weight, layer.mlp.down_proj.bias),
        *(packer.vector(norm and norm.weight) for norm in norms),
        attention_window(layer, window),
    )


def _pool(shape: Shape, options: ModelOptions, window: int) -> PagePool:
    page = (shape.layers, shape.kv_heads, 2, _padded(shape.head_size), PAGE)
    page_bytes = math.prod(page) * torch.float16.itemsize
    memory = reserve(pool_size(options, window, page_bytes) * page_bytes)
    return PagePool(memory.view(torch.float16).view(-1, *page), window)


def _index(chunks: Sequence[ForwardChunk]) -> tuple[list[int], list[int], list[int]]:
    """The block tables and spans of the kernel's Work: `tables`, `pages` and `spans`."""
    tables: list[int] = []
    pages: list[int] = []
    spans: list[int] = []
    for chunk in chunks:
        spans += range(len(tables), len(tables) + len(chunk.tokens), _SPAN)
        tables += [len(pages)] * len(chunk.tokens)
        pages += chunk.state.pages
    return tables, pages, [*spans, len(tables)]


def _padded(size: int) -> int:
    return size + -size % PANEL
