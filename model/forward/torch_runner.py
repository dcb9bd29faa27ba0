"""The tuned pass in torch alone: for a GPU, and for a CPU without a C compiler."""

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
from .family import Shape, attention_window, joined_bias, rotary_table
from .paged_cache import PAGE, PagedSlot, Pool, Rows, pool_size
from .runner import Read

Product = Callable[[Tensor], Tensor]


class FusedRunner:
    name = "torch"
    resumable = True
    batches = True

    @torch.no_grad()
    def __init__(self, model: Any, options: ModelOptions, window: int) -> None:
        self._device = model.device
        self.cheap_tokens = 4 if model.device.type == "cpu" else 16
        self._shape = shape = Shape.of(model)
        page = (shape.layers, 2, shape.kv_heads, PAGE, shape.head_size)
        pages = pool_size(options, window, math.prod(page) * model.dtype.itemsize)
        memory = torch.empty(*page[:3], pages, *page[3:], dtype=model.dtype, device=model.device)
        self.pool = Pool(memory.movedim(3, 0), window)
        self._layers = [
            _Layer(layer, shape, window, cache.flatten(2, 3))
            for layer, cache in zip(model.model.layers, memory, strict=True)
        ]
        self._embedding = model.model.embed_tokens.weight.detach()
        self._norm = _norm(model.model.norm, shape)
        self._head = _product([model.lm_head])
        cosines, sines = rotary_table(model, window).to(model.dtype).unbind(1)
        self._cosines = torch.cat([cosines, cosines], 1)[:, None]
        self._sines = torch.cat([-sines, sines], 1)[:, None]

    def new_slot(self) -> PagedSlot:
        return PagedSlot(self.pool)

    @torch.no_grad()
    def forward(self, reads: Sequence[Read]) -> Tensor:
        rows = Rows(reads, self._shape.vocab)
        places = [
            read.slot.pages[position // PAGE] * PAGE + position % PAGE
            for read in reads
            for position in range(len(read.slot.tokens), len(read.slot.tokens) + len(read.tokens))
        ]
        numbers = torch.tensor([rows.tokens, rows.positions, places], device=self._device)
        tokens, positions, written = numbers
        outputs = torch.tensor(rows.outputs, dtype=torch.long, device=self._device)
        groups = _groups(reads, positions, self._shape)
        rotation = self._cosines[positions], self._sines[positions]
        state = self._embedding[tokens]
        for layer in self._layers:
            layer.add_to(state, rotation, written, groups)
        if rows.outputs:
            logits = self._head(self._norm(state[outputs]))
        else:
            logits = state.new_empty(0, self._shape.vocab)
        rows.commit()
        return logits


class _Group:
    """Reads with equally many tokens, which attend in one call, padded to the longest context."""

    def __init__(self, reads: dict[int, Read], positions: Tensor, shape: Shape) -> None:
        """`reads` are keyed by their first row."""
        device = positions.device
        count = len(next(iter(reads.values())).tokens)
        self.rows = torch.tensor([[*range(row, row + count)] for row in reads], device=device)
        slots = [read.slot for read in reads.values()]
        widest = max(len(slot.pages) for slot in slots)
        table = [slot.pages + [0] * (widest - len(slot.pages)) for slot in slots]
        context = torch.arange(max(len(slot.tokens) for slot in slots) + count, device=device)
        own = positions[self.rows]
        # Padding repeats the sequence's own last token: a mask does not stop another's NaN.
        seen = context.minimum(own[:, -1:])
        self._places = torch.tensor(table, device=device).gather(1, seen // PAGE) * PAGE
        self._places += seen % PAGE
        # [read, query, context], where the heads that share a key head count as further queries.
        self._ages = own.repeat_interleave(shape.heads // shape.kv_heads, 1)[..., None] - context
        self._masks: dict[int, Tensor] = {}

    def attend(self, queries: Tensor, cache: Tensor, window: int) -> Tensor:
        """From all queries [row, head, size] to this group's results [read, token, head, size]."""
        if window not in self._masks:
            self._masks[window] = ((self._ages >= 0) & (self._ages < window))[:, None]
        remembered = cache.flatten(0, 1).index_select(1, self._places.flatten())
        keys, values = remembered.view(*cache.shape[:2], *self._places.shape, -1).transpose(1, 2)
        # [read, kv head, token, group, size]
        grouped = queries[self.rows].unflatten(2, (cache.shape[1], -1)).transpose(1, 2)
        attended = functional.scaled_dot_product_attention(
            grouped.flatten(2, 3), keys, values, self._masks[window]
        )
        return attended.unflatten(2, grouped.shape[2:4]).transpose(1, 2).flatten(2, 3)


def _groups(reads: Sequence[Read], positions: Tensor, shape: Shape) -> list[_Group]:
    by_length: dict[int, dict[int, Read]] = defaultdict(dict)
    row = 0
    for read in reads:
        by_length[len(read.tokens)][row] = read
        row += len(read.tokens)
    return [_Group(alike, positions, shape) for alike in by_length.values()]


class _Layer:
    def __init__(self, layer: Any, shape: Shape, window: int, cache: Tensor) -> None:
        """`cache` is [keys and values, kv head, place, size]."""
        attention, mlp = layer.self_attn, layer.mlp
        self._shape, self._cache = shape, cache
        self._window = attention_window(layer, window)
        self._attention_norm = _norm(layer.input_layernorm, shape)
        self._qkv = _product([attention.q_proj, attention.k_proj, attention.v_proj])
        self._head_norm = _head_norm(attention, shape)
        self._output = _product([attention.o_proj])
        self._mlp_norm = _norm(layer.post_attention_layernorm, shape)
        self._gate_up = _product([mlp.gate_proj, mlp.up_proj])
        self._down = _product([mlp.down_proj])

    def add_to(
        self, state: Tensor, rotation: tuple[Tensor, Tensor], places: Tensor, groups: list[_Group]
    ) -> None:
        queries = self._remember(self._attention_norm(state), rotation, places)
        parts = [group.attend(queries, self._cache, self._window) for group in groups]
        attended = parts[0]
        if len(groups) > 1:
            attended = torch.empty_like(queries)
            for group, part in zip(groups, parts, strict=True):
                attended[group.rows] = part
        state += self._output(attended.reshape(len(state), -1))
        gate, up = self._gate_up(self._mlp_norm(state)).chunk(2, 1)
        state += self._down(functional.silu(gate).mul_(up))

    def _remember(self, normed: Tensor, rotation: tuple[Tensor, Tensor], places: Tensor) -> Tensor:
        """Store the keys and values, and return the queries [row, head, size]."""
        shape, (cosines, sines) = self._shape, rotation
        qkv = self._qkv(normed).unflatten(1, (-1, shape.head_size))
        rotated = qkv[:, : shape.heads + shape.kv_heads]
        plain = self._head_norm(rotated)
        torch.addcmul(plain * cosines, plain.roll(shape.head_size // 2, 2), sines, out=rotated)
        self._cache.flatten(0, 1).index_copy_(1, places, qkv[:, shape.heads :].transpose(0, 1))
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
    weights, bias = [linear.weight for linear in linears], joined_bias(linears)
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
