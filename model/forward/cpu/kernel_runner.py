"""The fast path on a CPU: kernel.c, with the weights in the precision that they were stored in."""

import math
from array import array
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait

import torch
from torch import Tensor

from ....config.options import ModelOptions
from ..architecture import Architecture
from ..paged_cache import PAGE, PagedKVState, PagePool, Rows, pool_size
from ..runner import ForwardChunk
from .packing import PackedWeights, reserve
from .structures import PANEL, PackedLayer, PackedModel, Work, padded

# The rows of a prefill whose attention is one task.
_SPAN = 8
# With so few bytes to read, a step of more rows than this waits for arithmetic and not for memory.
_QUANTIZED_DRAFT_BUDGET = 4


def fits_kernel(architecture: Architecture) -> bool:
    """Whether the inputs of every matrix are whole groups."""
    return not any(linear.shape[1] % PANEL for linear in architecture.linears)


class KernelRunner:
    """A batched forward pass in one C call, with a paged KV cache. It has a copy of the weights."""

    name = "kernel"
    resumable = True
    batches = True

    def __init__(
        self, architecture: Architecture, options: ModelOptions, window: int, threads: int
    ) -> None:
        self._weights = PackedWeights(architecture.linears, threads)
        self._weights.check()
        self._kernel = self._weights.kernel
        self._vocab = architecture.vocab
        self._is_quantized = any(linear.block_format for linear in architecture.linears)
        tile = self._kernel.tile_rows()
        self.draft_budget: int = _QUANTIZED_DRAFT_BUDGET if self._is_quantized else tile
        self.pool = _pool(architecture, options, window)
        self._model = _describe(architecture, self._weights, self.pool)
        self._widths = _activation_widths(architecture)
        self._scores = [torch.empty(tile, padded(window) + PAGE) for _ in range(threads)]
        self._buffers: list[Tensor] = []
        self._helpers = ThreadPoolExecutor(threads, "kernel")

    def new_state(self) -> PagedKVState:
        return PagedKVState(self.pool)

    def forward(self, chunks: Sequence[ForwardChunk]) -> Tensor:
        rows = Rows(chunks, self._vocab)
        tables, pages, spans = _index(chunks)
        lists = (rows.tokens, rows.positions, tables, pages, spans, rows.outputs)
        arrays = [array("l", numbers) for numbers in lists]
        logits = torch.empty(len(rows.outputs), padded(self._vocab))
        self._run(
            Work(
                *(numbers.buffer_info()[0] for numbers in arrays),
                *self._buffers_for(len(rows.tokens)),
                logits=logits.data_ptr(),
                rows=len(rows.tokens),
                span_count=len(spans) - 1,
                output_count=len(rows.outputs),
                threads=len(self._scores),
            )
        )
        rows.commit()
        return logits[:, : self._vocab]

    def _run(self, work: Work) -> None:
        """ctypes releases the GIL, so Python's threads run the kernel side by side."""
        forward = self._kernel.forward
        own, *others = (scores.data_ptr() for scores in self._scores)
        helpers = []
        try:
            for scores in others:
                helpers.append(self._helpers.submit(forward, self._model, work, scores))
            forward(self._model, work, own)
        finally:
            wait(helpers)

    def _buffers_for(self, rows: int) -> list[int]:
        """The addresses of the activations, from `state` to `inner`, and maybe `rounded`."""
        if not self._buffers or len(self._buffers[0]) < rows:
            self._buffers = [torch.empty(rows, width) for width in self._widths]
            if self._is_quantized:
                size = self._kernel.rounded_bytes(max(self._widths))
                self._buffers.append(torch.empty(rows, size, dtype=torch.uint8))
        return [buffer.data_ptr() for buffer in self._buffers]


def _activation_widths(architecture: Architecture) -> tuple[int, ...]:
    """The floats in a row of each of Work's activations, from `state` to `inner`."""
    hidden, queries = architecture.hidden, architecture.heads * architecture.head_size
    qkv = queries + 2 * padded(architecture.kv_heads * architecture.head_size)
    return hidden, hidden, qkv, queries, queries, architecture.inner


def _describe(architecture: Architecture, weights: PackedWeights, pool: PagePool) -> PackedModel:
    matrices = dict(zip(architecture.linears, weights.matrices, strict=True))
    ropes = {layer.rope for layer in architecture.layers if layer.rope}
    rope_tables = {rope: weights.vector(rope.table(pool.window)) for rope in ropes}
    layers = [
        PackedLayer(
            *(matrices[linear] for linear in layer.linears),
            attention_norm=weights.vector(layer.attention_norm),
            mlp_norm=weights.vector(layer.mlp_norm),
            query_norm=weights.vector(layer.query_norm),
            key_norm=weights.vector(layer.key_norm),
            post_attention_norm=weights.vector(layer.post_attention_norm),
            post_mlp_norm=weights.vector(layer.post_mlp_norm),
            rope=rope_tables[layer.rope] if layer.rope else None,
            rope_pairs=layer.rope.frequencies.numel() if layer.rope else 0,
            window=min(layer.sliding_window or pool.window, pool.window),
        )
        for layer in architecture.layers
    ]
    return PackedModel(
        embedding=matrices[architecture.embedding],
        head=matrices[architecture.head],
        layers=(PackedLayer * len(layers))(*layers),
        norm=weights.vector(architecture.norm),
        pool=pool.memory.data_ptr(),
        layer_count=len(layers),
        hidden=architecture.hidden,
        heads=architecture.heads,
        kv_heads=architecture.kv_heads,
        head_size=architecture.head_size,
        uses_gelu=architecture.activation == "gelu",
        epsilon=architecture.epsilon,
        attention_scale=architecture.attention_scale,
        embedding_scale=architecture.embedding_scale,
    )


def _pool(architecture: Architecture, options: ModelOptions, window: int) -> PagePool:
    head = (2, padded(architecture.head_size), PAGE)
    page = (len(architecture.layers), architecture.kv_heads, *head)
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
