"""The fast path in torch alone: for a GPU, and for a CPU without a C compiler."""

import contextlib
import functools
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ...config.options import ModelOptions
from .family import Shape, attention_window, joined_bias, rope_table
from .paged_cache import PAGE, PagedKVState, PagePool, Rows, pool_size
from .runner import ForwardChunk

Product = Callable[[Tensor], Tensor]


class TorchRunner:
    """A batched forward pass with fused matrices and a paged KV cache."""

    name = "torch"
    resumable = True
    batches = True

    @torch.no_grad()
    def __init__(self, model: Any, options: ModelOptions, window: int) -> None:
        self._device = model.device
        self.draft_budget = 4 if model.device.type == "cpu" else 16
        self._shape = shape = Shape(model)
        page = (shape.layers, 2, shape.kv_heads, PAGE, shape.head_size)
        pages = pool_size(options, window, math.prod(page) * model.dtype.itemsize)
        memory = torch.empty(*page[:3], pages, *page[3:], dtype=model.dtype, device=model.device)
        self.pool = PagePool(memory.movedim(3, 0), window)
        self._layers = [
            _Layer(layer, shape, window, cache.flatten(2, 3))
            for layer, cache in zip(model.model.layers, memory, strict=True)
        ]
        self._embedding = model.model.embed_tokens.weight.detach()
        self._norm = _norm(model.model.norm, shape)
        self._head = _product([model.lm_head])
        cosines, sines = rope_table(model, window).to(model.dtype).unbind(1)
        self._cosines = torch.cat([cosines, cosines], 1)[:, None]
        self._sines = torch.cat([-sines, sines], 1)[:, None]

    def new_state(self) -> PagedKVState:
        return PagedKVState(self.pool)

    @torch.no_grad()
    def forward(self, chunks: Sequence[ForwardChunk]) -> Tensor:
        rows = Rows(chunks, self._shape.vocab)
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
        groups = _groups(chunks, positions, self._shape)
        rope = self._cosines[positions], self._sines[positions]
        hidden = self._embedding[tokens]
        for layer in self._layers:
            layer.add_to(hidden, rope, written, groups)
        if rows.outputs:
            logits = self._head(self._norm(hidden[outputs]))
        else:
            logits = hidden.new_empty(0, self._shape.vocab)
        rows.commit()
        return logits


class _Group:
    """Chunks with equally many tokens, which attend in one call, padded to the longest context."""

    def __init__(self, chunks: dict[int, ForwardChunk], positions: Tensor, shape: Shape) -> None:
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
        self._ages = own.repeat_interleave(shape.heads // shape.kv_heads, 1)[..., None] - context
        self._masks: dict[int, Tensor] = {}

    def attend(self, queries: Tensor, cache: Tensor, window: int) -> Tensor:
        """From all queries [row, head, size] to this group's results [chunk, token, head, size]."""
        if window not in self._masks:
            self._masks[window] = ((self._ages >= 0) & (self._ages < window))[:, None]
        remembered = cache.flatten(0, 1).index_select(1, self._offsets.flatten())
        keys, values = remembered.view(*cache.shape[:2], *self._offsets.shape, -1).transpose(1, 2)
        # [chunk, kv head, token, group, size]
        grouped = queries[self.rows].unflatten(2, (cache.shape[1], -1)).transpose(1, 2)
        attended = functional.scaled_dot_product_attention(
            grouped.flatten(2, 3), keys, values, self._masks[window]
        )
        return attended.unflatten(2, grouped.shape[2:4]).transpose(1, 2).flatten(2, 3)


def _groups(chunks: Sequence[ForwardChunk], positions: Tensor, shape: Shape) -> list[_Group]:
    by_length: dict[int, dict[int, ForwardChunk]] = defaultdict(dict)
    row = 0
    for chunk in chunks:
        by_length[len(chunk.tokens)][row] = chunk
        row += len(chunk.tokens)
    return [_Group(alike, positions, shape) for alike in by_length.values()]


class _Layer:
    def __init__(self, layer: Any, shape: Shape, window: int, cache: Tensor) -> None:
        """`cache` is [keys and values, kv head, offset, size]."""
        attention, mlp = layer.self_attn, layer.mlp
        self._shape = shape
        self._cache = cache
        self._window = attention_window(layer, window)
        self._attention_norm = _norm(layer.input_layernorm, shape)
        self._qkv = _product([attention.q_proj, attention.k_proj, attention.v_proj])
        self._head_norm = _head_norm(attention, shape)
        self._output = _product([attention.o_proj])
        self._mlp_norm = _norm(layer.post_attention_layernorm, shape)
        self._gate_up = _product([mlp.gate_proj, mlp.up_proj])
        self._down = _product([mlp.down_proj])

    def add_to(
        self, hidden: Tensor, rope: tuple[Tensor, Tensor], offsets: Tensor, groups: list[_Group]
    ) -> None:
        queries = self._update_kv_cache(self._attention_norm(hidden), rope, offsets)
        parts = [group.attend(queries, self._cache, self._window) for group in groups]
        attended = parts[0]
        if len(groups) > 1:
            attended = torch.empty_like(queries)
            for group, part in zip(groups, parts, strict=True):
                attended[group.rows] = part
        hidden += self._output(attended.reshape(len(hidden), -1))
        gate, up = self._gate_up(self._mlp_norm(hidden)).chunk(2, 1)
        hidden += self._down(functional.silu(gate).mul_(up))

    def _update_kv_cache(
        self, normed: Tensor, rope: tuple[Tensor, Tensor], offsets: Tensor
    ) -> Tensor:
        """Apply RoPE, store the keys and values, and return the queries [row, head, size]."""
        shape = self._shape
        cosines, sines = rope
        qkv = self._qkv(normed).unflatten(1, (-1, shape.head_size))
        rotated = qkv[:, : shape.heads + shape.kv_heads]
        plain = self._head_norm(rotated)
        torch.addcmul(plain * cosines, plain.roll(shape.head_size // 2, 2), sines, out=rotated)
        self._cache.flatten(0, 1).index_copy_(1, offsets, qkv[:, shape.heads :].transpose(0, 1))
        return qkv[:, : shape.heads]


def _norm(module: Any, shape: Shape) -> Product:
    weight = module.weight.detach()
    return lambda x: functional.rms_norm(x, weight.shape, weight, shape.epsilon)


def _head_norm(attention: Any, shape: Shape) -> Product:
    """Normalizes queries and keys in one go, in the models that do."""
    if not hasattr(attention, "q_norm"):
        return lambda x: x
    queries = attention.q_norm.weight.expand(shape.heads, -1)
    weight = torch.cat([queries, attention.k_norm.weight.expand(shape.kv_heads, -1)])
    return lambda x: functional.rms_norm(x, (shape.head_size,), eps=shape.epsilon) * weight


def _product(linears: list[Any]) -> Product:
    """Several linear layers of one input, as one."""
    weights = [linear.weight for linear in linears]
    bias = joined_bias(linears)
    weight = torch.cat(weights) if len(weights) > 1 else weights[0].detach()
    # The plain model, which must stay usable, now shares the memory instead of doubling it.
    for part, view in zip(weights, weight.split([*map(len, weights)]), strict=True):
        part.data = view
    return _prepacked(weight, bias) or functools.partial(
        functional.linear, weight=weight, bias=bias
    )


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
