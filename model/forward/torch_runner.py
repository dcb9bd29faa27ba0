"""The fast path in torch alone: for a GPU, and for a CPU without a C compiler."""

import contextlib
import functools
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ...config.options import ModelOptions
from .architecture import Architecture, Layer, Linear, Rope
from .cpu.quantize import expand
from .gpu_memory import fit_to_device
from .paged_cache import PAGE, PagedKVState, PagePool, Rows, pool_size
from .runner import ForwardChunk

Product = Callable[[Tensor], Tensor]

_CPU = torch.device("cpu")
_ACTIVATIONS: dict[str, Product] = {
    "silu": functional.silu,
    "gelu": functools.partial(functional.gelu, approximate="tanh"),
}


class TorchRunner:
    """A batched forward pass with fused matrices and a paged KV cache."""

    name = "torch"
    resumable = True
    batches = True

    def __init__(
        self,
        architecture: Architecture,
        options: ModelOptions,
        window: int,
        device: torch.device = _CPU,
        dtype: torch.dtype = torch.float32,
    ) -> None:
        """The weights are copied to the device and the dtype, where they are not there yet."""
        self._device = device
        self.draft_budget = 4 if device.type == "cpu" else 16
        self._vocab = architecture.vocab
        self._group_size = architecture.heads // architecture.kv_heads
        placer = _Placer(device, dtype, architecture.epsilon)
        ropes = [*dict.fromkeys(layer.rope for layer in architecture.layers if layer.rope)]
        self._rotations = [placer.rotation(rope, window) for rope in ropes]
        self._layers = [_Layer(layer, architecture, ropes, placer) for layer in architecture.layers]
        self._embedding = placer.matrix(architecture.embedding)
        self._embedding_scale = architecture.embedding_scale
        self._norm = placer.norm(architecture.norm)
        is_tied = architecture.head is architecture.embedding
        self._head = placer.product(Linear(self._embedding) if is_tied else architecture.head)
        page = (len(self._layers), 2, architecture.kv_heads, PAGE, architecture.head_size)
        page_bytes = math.prod(page) * dtype.itemsize
        # The options, lowered as far as the memory that the weights have left needs.
        self.options = fit_to_device(options, window, page_bytes, device)
        pages = pool_size(self.options, window, page_bytes)
        memory = torch.empty(*page[:3], pages, *page[3:], dtype=dtype, device=device)
        self.pool = PagePool(memory.movedim(3, 0), window)
        self._caches = memory.flatten(3, 4).unbind()

    def new_state(self) -> PagedKVState:
        return PagedKVState(self.pool)

    @torch.no_grad()
    def forward(self, chunks: Sequence[ForwardChunk]) -> Tensor:
        rows = Rows(chunks, self._vocab)
        offsets = [
            chunk.state.pages[position // PAGE] * PAGE + position % PAGE
            for chunk in chunks
            for position in range(
                len(chunk.state.tokens), len(chunk.state.tokens) + len(chunk.tokens)
            )
        ]
        numbers = torch.tensor([rows.tokens, rows.positions, offsets], device=self._device)
        tokens, positions, written = numbers
        outputs = torch.tensor(rows.outputs, dtype=torch.long, device=self._device)
        groups = _groups(chunks, positions, self._group_size)
        rotations = [table[positions].unbind(1) for table in self._rotations]
        hidden = self._embedding[tokens] * self._embedding_scale
        for layer, cache in zip(self._layers, self._caches, strict=True):
            layer.add_to(hidden, cache, rotations, written, groups)
        if rows.outputs:
            logits = self._head(self._norm(hidden[outputs]))
        else:
            logits = hidden.new_empty(0, self._vocab)
        rows.commit()
        return logits


class _Group:
    """Chunks with equally many tokens, which attend in one call, padded to the longest context."""

    def __init__(self, chunks: dict[int, ForwardChunk], positions: Tensor, group_size: int) -> None:
        """`chunks` are keyed by their first row."""
        device = positions.device
        count = len(next(iter(chunks.values())).tokens)
        self.rows = torch.tensor([[*range(row, row + count)] for row in chunks], device=device)
        states = [chunk.state for chunk in chunks.values()]
        widest = max(len(state.pages) for state in states)
        block_table = [state.pages + [0] * (widest - len(state.pages)) for state in states]
        context = torch.arange(max(len(state.tokens) for state in states) + count, device=device)
        own = positions[self.rows]
        # Padding repeats the sequence's own last token: a mask does not stop another's NaN.
        seen = context.minimum(own[:, -1:])
        self._offsets = torch.tensor(block_table, device=device).gather(1, seen // PAGE) * PAGE
        self._offsets += seen % PAGE
        # [chunk, query, context], where the heads that share a key head count as further queries.
        self._ages = own.repeat_interleave(group_size, 1)[..., None] - context
        self._masks: dict[int | None, Tensor] = {}

    def attend(self, queries: Tensor, cache: Tensor, window: int | None, scale: float) -> Tensor:
        """From all queries [row, head, size] to this group's results [chunk, token, head, size]."""
        if window not in self._masks:
            is_visible = (self._ages >= 0) & (self._ages < (window or math.inf))
            self._masks[window] = is_visible[:, None]
        remembered = cache.flatten(0, 1).index_select(1, self._offsets.flatten())
        keys, values = remembered.view(*cache.shape[:2], *self._offsets.shape, -1).transpose(1, 2)
        # [chunk, kv head, token, group, size]
        grouped = queries[self.rows].unflatten(2, (cache.shape[1], -1)).transpose(1, 2)
        attended = functional.scaled_dot_product_attention(
            grouped.flatten(2, 3), keys, values, self._masks[window], scale=scale
        )
        return attended.unflatten(2, grouped.shape[2:4]).transpose(1, 2).flatten(2, 3)


def _groups(chunks: Sequence[ForwardChunk], positions: Tensor, group_size: int) -> list[_Group]:
    by_length: dict[int, dict[int, ForwardChunk]] = defaultdict(dict)
    row = 0
    for chunk in chunks:
        by_length[len(chunk.tokens)][row] = chunk
        row += len(chunk.tokens)
    return [_Group(alike, positions, group_size) for alike in by_length.values()]


class _Layer:
    """A decoder layer's weights on the device."""

    def __init__(
        self, layer: Layer, architecture: Architecture, ropes: list[Rope], placer: "_Placer"
    ) -> None:
        self._heads, self._kv_heads = architecture.heads, architecture.kv_heads
        self._head_size = architecture.head_size
        self._scale = architecture.attention_scale
        self._activation = _ACTIVATIONS[architecture.activation]
        self._window = layer.sliding_window
        self._rope_index = ropes.index(layer.rope) if layer.rope else None
        self._attention_norm = placer.norm(layer.attention_norm)
        self._qkv = placer.product(layer.query, layer.key, layer.value)
        self._query_norm = None if layer.query_norm is None else placer.norm(layer.query_norm)
        self._key_norm = None if layer.key_norm is None else placer.norm(layer.key_norm)
        self._output = placer.product(layer.output)
        self._post_attention_norm = placer.norm(layer.post_attention_norm)
        self._mlp_norm = placer.norm(layer.mlp_norm)
        self._gate_up = placer.product(layer.gate, layer.up)
        self._down = placer.product(layer.down)
        self._post_mlp_norm = placer.norm(layer.post_mlp_norm)

    def add_to(
        self,
        hidden: Tensor,
        cache: Tensor,
        rotations: Sequence[Sequence[Tensor]],
        offsets: Tensor,
        groups: list[_Group],
    ) -> None:
        """`cache` is [keys and values, kv head, offset, size]."""
        qkv = self._project(self._attention_norm(hidden), rotations)
        queries = qkv[:, : self._heads]
        cache.flatten(0, 1).index_copy_(1, offsets, qkv[:, self._heads :].transpose(0, 1))
        parts = [group.attend(queries, cache, self._window, self._scale) for group in groups]
        attended = parts[0]
        if len(groups) > 1:
            attended = torch.empty_like(queries)
            for group, part in zip(groups, parts, strict=True):
                attended[group.rows] = part
        hidden += self._post_attention_norm(self._output(attended.reshape(len(hidden), -1)))
        gate, up = self._gate_up(self._mlp_norm(hidden)).chunk(2, 1)
        hidden += self._post_mlp_norm(self._down(self._activation(gate).mul_(up)))

    def _project(self, normed: Tensor, rotations: Sequence[Sequence[Tensor]]) -> Tensor:
        """The queries, keys and values [row, head, size], after their norms and RoPE."""
        qkv = self._qkv(normed).unflatten(1, (-1, self._head_size))
        queries, keys = slice(self._heads), slice(self._heads, self._heads + self._kv_heads)
        for heads, norm in ((queries, self._query_norm), (keys, self._key_norm)):
            if norm:
                qkv[:, heads] = norm(qkv[:, heads])
        if self._rope_index is not None:
            cosines, sines = rotations[self._rope_index]
            width = cosines.shape[-1]
            turned = qkv[:, : keys.stop, :width]
            torch.addcmul(turned * cosines, turned.roll(width // 2, 2), sines, out=turned)
        return qkv


@dataclass(frozen=True)
class _Placer:
    """Puts a description's weights on a device, as the functions that apply them."""

    device: torch.device
    dtype: torch.dtype
    epsilon: float

    def tensor(self, values: Tensor) -> Tensor:
        return values.to(self.device, self.dtype)

    def matrix(self, linear: Linear) -> Tensor:
        return self.tensor(expand(linear) if linear.block_format else linear.weight)

    def norm(self, factors: Tensor | None) -> Product:
        if factors is None:
            return lambda x: x
        weight, epsilon = self.tensor(factors), self.epsilon
        return lambda x: functional.rms_norm(x, weight.shape, weight, epsilon)

    def rotation(self, rope: Rope, window: int) -> Tensor:
        """The factors [position, 2, 1, 2n] on a head's values, and on their partners."""
        cosines, sines = rope.table(window).unbind(1)
        halves = torch.stack([cosines, cosines, -sines, sines], 1)
        return self.tensor(halves.view(window, 2, 1, -1))

    def product(self, *linears: Linear) -> Product:
        """Several linear layers of one input, as one."""
        weights = [self.matrix(linear) for linear in linears]
        weight = torch.cat(weights) if len(weights) > 1 else weights[0]
        bias = None
        if any(linear.bias is not None for linear in linears):
            bias = self.tensor(torch.cat([_bias_or_zeros(linear) for linear in linears]))
        return _prepacked(weight, bias) or functools.partial(
            functional.linear, weight=weight, bias=bias
        )


def _bias_or_zeros(linear: Linear) -> Tensor:
    return torch.zeros(linear.shape[0]) if linear.bias is None else linear.bias


def _prepacked(weight: Tensor, bias: Tensor | None) -> Product | None:
    """float16 weights with float32 arithmetic. The operators are private, and not on every CPU."""
    if weight.device.type != "cpu" or weight.dtype != torch.float32:
        return None
    # A 16-bit checkpoint loses only what lies below float16's smallest step.
    if not (weight.half().float() - weight).abs_().max() <= 2**-24:
        return None
    operators: Any = torch.ops.quantized
    with contextlib.suppress(AttributeError, RuntimeError):
        packed = operators.linear_prepack_fp16(weight, bias)
        operators.linear_dynamic_fp16(weight[:1], packed)
        return lambda x: operators.linear_dynamic_fp16(x, packed)
    return None
