"""A neutral description of a Llama-like model: its sizes, its layers and their weights.

A checkpoint or a GGUF file is described once, and the fast runners read only the description.
"""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

FLOAT_FORMATS = {torch.float32: "F32", torch.float16: "F16", torch.bfloat16: "BF16"}
# GGUF's block formats that the kernel reads, with the weights and the bytes of one block.
BLOCK_FORMATS = {
    "Q8_0": (32, 34),
    "Q4_0": (32, 18),
    "Q4_1": (32, 20),
    "Q5_0": (32, 22),
    "Q5_1": (32, 24),
    "Q4_K": (256, 144),
    "Q5_K": (256, 176),
    "Q6_K": (256, 210),
}


@dataclass(frozen=True, eq=False)
class Linear:
    """A weight matrix and its bias."""

    # [outputs, inputs] floats, or [outputs, bytes] of uint8 if there is a block format.
    weight: Tensor
    bias: Tensor | None = None
    block_format: str | None = None

    @property
    def format(self) -> str:
        return self.block_format or FLOAT_FORMATS[self.weight.dtype]

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of outputs and inputs."""
        outputs, width = self.weight.shape
        weights, size = BLOCK_FORMATS[self.block_format] if self.block_format else (1, 1)
        return outputs, width // size * weights

    def split(self, *outputs: int) -> list["Linear"]:
        """The parts of a fused matrix, which share its memory."""
        weights = self.weight.split(outputs)
        biases = [None] * len(outputs) if self.bias is None else self.bias.split(outputs)
        return [Linear(*part, self.block_format) for part in zip(weights, biases, strict=True)]


@dataclass(frozen=True, eq=False)
class Rope:
    """A rotary position embedding. With n frequencies, it turns a head's values i and i + n.

    Values beyond the first 2n are left as they are.
    """

    # Radians for each position.
    frequencies: Tensor
    # The factor on cosines and sines, which YaRN and LongRoPE use.
    scale: float = 1.0

    def table(self, positions: int) -> Tensor:
        """The cosines and sines [positions, 2, n], in float32."""
        angles = torch.arange(positions)[:, None] * self.frequencies.float().cpu()
        return torch.stack([angles.cos(), angles.sin()], 1) * self.scale


@dataclass(frozen=True, eq=False)
class Layer:
    """One decoder layer. Each norm is an RMS norm, given by the factors that follow it."""

    attention_norm: Tensor
    query: Linear
    key: Linear
    value: Linear
    output: Linear
    mlp_norm: Tensor
    gate: Linear
    up: Linear
    down: Linear
    # Layers that rotate alike share one object. Some of SmolLM3's do not rotate at all.
    rope: Rope | None
    # How many of the latest tokens a query sees, itself included. None is all of them.
    sliding_window: int | None = None
    # On each head's query and key, before RoPE.
    query_norm: Tensor | None = None
    key_norm: Tensor | None = None
    # On the results of attention and of the MLP, before they are added to the residual stream.
    post_attention_norm: Tensor | None = None
    post_mlp_norm: Tensor | None = None

    @property
    def linears(self) -> tuple[Linear, ...]:
        return self.query, self.key, self.value, self.output, self.gate, self.up, self.down


@dataclass(frozen=True, eq=False)
class Architecture:
    """A whole model. Making one raises ValueError unless all its shapes fit together."""

    embedding: Linear
    layers: tuple[Layer, ...]
    norm: Tensor
    # The same object as `embedding` if the two are tied.
    head: Linear
    heads: int
    kv_heads: int
    head_size: int
    epsilon: float
    # The factor on a query's product with a key, which is usually head_size ** -0.5.
    attention_scale: float
    embedding_scale: float = 1.0
    # "gelu" is the tanh approximation.
    activation: Literal["silu", "gelu"] = "silu"

    def __post_init__(self) -> None:
        if min(self.heads, self.kv_heads, self.head_size) < 1 or self.heads % self.kv_heads:
            raise ValueError(f"{self.heads} heads cannot share {self.kv_heads} key heads")
        if not self.layers:
            raise ValueError("it has no layers")
        _check_linear("the embedding", self.embedding, self.vocab, self.hidden)
        _check_linear("the output matrix", self.head, self.vocab, self.hidden)
        _check_vector("the last norm", self.norm, self.hidden)
        for index, layer in enumerate(self.layers):
            self._check_layer(f"layer {index}", layer)

    @property
    def vocab(self) -> int:
        return self.embedding.shape[0]

    @property
    def hidden(self) -> int:
        return self.embedding.shape[1]

    @property
    def inner(self) -> int:
        return self.layers[0].gate.shape[0]

    @property
    def linears(self) -> list[Linear]:
        """Every matrix, once."""
        inside = (linear for layer in self.layers for linear in layer.linears)
        return list(dict.fromkeys([self.embedding, *inside, self.head]))

    def _check_layer(self, name: str, layer: Layer) -> None:
        hidden, inner, head_size = self.hidden, self.inner, self.head_size
        queries, keys = self.heads * head_size, self.kv_heads * head_size
        _check_linear(f"{name}'s query matrix", layer.query, queries, hidden)
        _check_linear(f"{name}'s key matrix", layer.key, keys, hidden)
        _check_linear(f"{name}'s value matrix", layer.value, keys, hidden)
        _check_linear(f"{name}'s output matrix", layer.output, hidden, queries)
        _check_linear(f"{name}'s gate matrix", layer.gate, inner, hidden)
        _check_linear(f"{name}'s up matrix", layer.up, inner, hidden)
        _check_linear(f"{name}'s down matrix", layer.down, hidden, inner)
        before = (layer.attention_norm, layer.mlp_norm)
        for norm in (*before, layer.post_attention_norm, layer.post_mlp_norm):
            _check_vector(f"a norm of {name}", norm, hidden)
        for norm in (layer.query_norm, layer.key_norm):
            _check_vector(f"a head norm of {name}", norm, head_size)
        if layer.rope and not 0 < 2 * layer.rope.frequencies.numel() <= head_size:
            raise ValueError(f"{name}'s RoPE does not fit heads of {head_size}")
        if layer.sliding_window is not None and layer.sliding_window < 1:
            raise ValueError(f"{name}'s sliding window is {layer.sliding_window}")


def _check_linear(name: str, linear: Linear, outputs: int, inputs: int) -> None:
    block_bytes = BLOCK_FORMATS[linear.block_format][1] if linear.block_format else 1
    if linear.weight.ndim != 2 or not linear.weight.numel() or linear.weight.shape[1] % block_bytes:
        raise ValueError(f"{name} is not a matrix of whole rows")
    if linear.shape != (outputs, inputs):
        raise ValueError(f"{name} has the shape {linear.shape} and not {(outputs, inputs)}")
    _check_vector(f"the bias of {name}", linear.bias, outputs)


def _check_vector(name: str, vector: Tensor | None, size: int) -> None:
    if vector is not None and vector.shape != (size,):
        raise ValueError(f"{name} has the shape {tuple(vector.shape)} and not {(size,)}")
