"""Describes a GGUF file of one of the fast path's families as an Architecture.

A key or tensor that is not listed here may change the forward pass, so it means no fast path.
"""

import re
from dataclasses import dataclass

from torch import Tensor

from ...forward.architecture import BLOCK_FORMATS, FLOAT_FORMATS, Architecture, Layer, Linear, Rope
from .file import GgufFile
from .problems import DamagedError, NoFastPathError, quoted
from .rope import ROPE_KEYS, ROPE_TENSORS, plain_rope, scaled_rope
from .weights import Weights


@dataclass(frozen=True)
class _Family:
    """What a family has beyond the plainest layer."""

    # Whether each head's query and key rows are in the order that turns neighbours together.
    interleaved: bool = False
    # A layer's further norms: the field of Layer, and the tensor.
    norms: tuple[tuple[str, str], ...] = ()
    keys: tuple[str, ...] = ()


_HEAD_NORMS = (("query_norm", "attn_q_norm"), ("key_norm", "attn_k_norm"))
_POST_NORMS = (("post_attention_norm", "post_attention_norm"), ("post_mlp_norm", "post_ffw_norm"))
_WINDOW, _WINDOW_PATTERN = "attention.sliding_window", "attention.sliding_window_pattern"
_ROPE_PATTERN = "attention.rope_pattern"
_FAMILIES = {
    "llama": _Family(interleaved=True),
    "smollm3": _Family(interleaved=True, keys=(_ROPE_PATTERN,)),
    "qwen2": _Family(),
    "qwen3": _Family(norms=_HEAD_NORMS),
    "phi3": _Family(keys=(_WINDOW,)),
    "gemma3": _Family(
        norms=_HEAD_NORMS + _POST_NORMS, keys=(_WINDOW, _WINDOW_PATTERN, "rope.freq_base_swa")
    ),
}
_KEYS = ROPE_KEYS | {
    "context_length",
    "vocab_size",
    "embedding_length",
    "feed_forward_length",
    "block_count",
    "attention.causal",
    "attention.head_count",
    "attention.head_count_kv",
    "attention.key_length",
    "attention.value_length",
    "attention.layer_norm_rms_epsilon",
}
# These do nothing if they are 0.
_IDLE = {"expert_count", "expert_used_count", "pooling_type", "final_logit_softcapping", _WINDOW}
_MATRICES = "attn_qkv|attn_q|attn_k|attn_v|attn_output|ffn_gate|ffn_up|ffn_down"
_FORMATS = {*FLOAT_FORMATS.values(), *BLOCK_FORMATS}
_GEMMA_27B_LAYERS = 62


def describe(file: GgufFile, window: int) -> Architecture:
    """The model, for a context of `window` tokens. Raises NoFastPathError or DamagedError."""
    family = _FAMILIES.get(file.architecture)
    if family is None:
        raise NoFastPathError(f"its architecture is {quoted(file.architecture)}")
    _check_keys(file, family)
    _check_tensors(file, family)
    try:
        return _Describer(file, family).architecture(window)
    except ValueError as error:
        raise DamagedError(str(error)) from None


def _check_keys(file: GgufFile, family: _Family) -> None:
    for full_key, value in file.metadata.items():
        architecture, _, key = full_key.partition(".")
        if architecture != file.architecture or key in family.keys:
            continue
        # An array gives each layer a size of its own.
        is_known = key in _KEYS and not isinstance(value, list)
        if not is_known and not (key in _IDLE and value == 0):
            raise NoFastPathError(f"it sets {quoted(full_key)} to {quoted(value)}")


def _check_tensors(file: GgufFile, family: _Family) -> None:
    norms = "|".join(["attn_norm", "ffn_norm", *(name for _, name in family.norms)])
    known = re.compile(
        rf"({'|'.join(['token_embd', 'output_norm', *ROPE_TENSORS])})\.weight|output\.(weight|bias)"
        rf"|blk\.(?P<layer>\d{{1,4}})\.(({norms})\.weight|({_MATRICES})\.(weight|bias))"
    )
    layers = Weights(file).positive("block_count", int)
    for name, tensor in file.tensors.items():
        found = known.fullmatch(name)
        if not found or int(found["layer"] or 0) >= layers:
            raise NoFastPathError(f"it has the tensor {quoted(name)}")
        if tensor.format.name not in _FORMATS:
            raise NoFastPathError(f"it has tensors in the format {tensor.format.name}")


class _Describer:
    """Reads one file's layers. The matrices stay in the file, except those that are reordered."""

    def __init__(self, file: GgufFile, family: _Family) -> None:
        self._file, self._family = file, family
        self._weights = weights = Weights(file)
        self._layers = weights.positive("block_count", int)
        self._embedding = weights.linear("token_embd")
        self._hidden = self._embedding.shape[1]
        self._heads = weights.positive("attention.head_count", int)
        self._kv_heads = weights.positive("attention.head_count_kv", int, self._heads)
        self._head_size = weights.positive("attention.key_length", int, self._hidden // self._heads)
        if weights.setting("attention.value_length", int, self._head_size) != self._head_size:
            raise NoFastPathError("its keys and values differ in size")

    def architecture(self, window: int) -> Architecture:
        weights, is_gemma = self._weights, self._file.architecture == "gemma3"
        # Before anything is sized by the head or the number of layers.
        self._attention(f"blk.{self._layers - 1}")
        positions = self._positions(window)
        # No key holds Gemma's divisor, which only the 27B has apart from its head's size.
        is_27b = is_gemma and self._layers == _GEMMA_27B_LAYERS
        return Architecture(
            embedding=self._embedding,
            layers=tuple(self._layer(f"blk.{index}", *own) for index, own in enumerate(positions)),
            norm=weights.vector("output_norm"),
            head=weights.linear("output") if weights.has("output") else self._embedding,
            heads=self._heads,
            kv_heads=self._kv_heads,
            head_size=self._head_size,
            epsilon=weights.positive("attention.layer_norm_rms_epsilon", float),
            attention_scale=(self._hidden / self._heads if is_27b else self._head_size) ** -0.5,
            embedding_scale=self._hidden**0.5 if is_gemma else 1.0,
            activation="gelu" if is_gemma else "silu",
        )

    def _positions(self, window: int) -> list[tuple[Rope | None, int | None]]:
        """Each layer's RoPE and sliding window."""
        weights, architecture = self._weights, self._file.architecture
        rope = scaled_rope(weights, self._head_size, window)
        sliding = weights.setting(_WINDOW, int, 0) or None
        if architecture == "smollm3":
            return [(rope if turns else None, None) for turns in self._pattern(_ROPE_PATTERN, 4)]
        if architecture == "gemma3" and sliding:
            local = plain_rope(weights, self._head_size, "rope.freq_base_swa")
            pattern = self._pattern(_WINDOW_PATTERN, 6)
            return [(local, sliding) if slides else (rope, None) for slides in pattern]
        return [(rope, sliding)] * self._layers

    def _pattern(self, key: str, period: int) -> list[bool]:
        """A flag for each layer. A period of n stands for flags of which every nth is off."""
        stored = self._file.metadata.get(f"{self._file.architecture}.{key}")
        if not isinstance(stored, list):
            period = self._weights.positive(key, int, period)
            return [(index + 1) % period > 0 for index in range(self._layers)]
        if len(stored) != self._layers:
            raise DamagedError(f"its {key} does not cover its {self._layers} layers")
        return [bool(flag) for flag in stored]

    def _layer(self, block: str, rope: Rope | None, sliding_window: int | None) -> Layer:
        weights = self._weights
        query, key, value = self._attention(block)
        # Without RoPE the order does not matter, since query and key have the same.
        if self._family.interleaved and rope:
            if 2 * len(rope.frequencies) != self._head_size:
                raise NoFastPathError("its RoPE turns only part of each head")
            query, key = _in_halves(query, self._heads), _in_halves(key, self._kv_heads)
        gate, up = self._gate_and_up(block)
        return Layer(
            attention_norm=weights.vector(f"{block}.attn_norm"),
            query=query,
            key=key,
            value=value,
            output=weights.linear(f"{block}.attn_output"),
            mlp_norm=weights.vector(f"{block}.ffn_norm"),
            gate=gate,
            up=up,
            down=weights.linear(f"{block}.ffn_down"),
            rope=rope,
            sliding_window=sliding_window,
            **{field: weights.vector(f"{block}.{name}") for field, name in self._family.norms},
        )

    def _attention(self, block: str) -> list[Linear]:
        queries, keys = self._heads * self._head_size, self._kv_heads * self._head_size
        if self._weights.has(f"{block}.attn_qkv"):
            return self._linear(f"{block}.attn_qkv", queries + 2 * keys).split(queries, keys, keys)
        rows = {"attn_q": queries, "attn_k": keys, "attn_v": keys}
        return [self._linear(f"{block}.{name}", count) for name, count in rows.items()]

    def _gate_and_up(self, block: str) -> list[Linear]:
        inner = self._weights.positive("feed_forward_length", int)
        if self._file.architecture == "phi3" and not self._weights.has(f"{block}.ffn_gate"):
            return self._linear(f"{block}.ffn_up", 2 * inner).split(inner, inner)
        return [self._linear(f"{block}.{name}", inner) for name in ("ffn_gate", "ffn_up")]

    def _linear(self, name: str, rows: int) -> Linear:
        linear = self._weights.linear(name)
        if linear.shape[0] != rows:
            raise DamagedError(f"{name} has the shape {linear.shape}, and not {rows} rows")
        return linear


def _in_halves(linear: Linear, heads: int) -> Linear:
    """Reorder each head's rows, so that RoPE turns i with i + n, and not 2i with 2i + 1."""

    def reorder(rows: Tensor) -> Tensor:
        return rows.unflatten(0, (heads, -1, 2)).transpose(1, 2).flatten(0, 2)

    bias = None if linear.bias is None else reorder(linear.bias)
    return Linear(reorder(linear.weight), bias, linear.block_format)
