"""Random matrices and models in every format of the kernel, with the gguf package as the oracle."""

import dataclasses
import itertools

import gguf
import torch

from samplecord.model.forward.architecture import (
    BLOCK_FORMATS,
    FLOAT_FORMATS,
    Architecture,
    Layer,
    Linear,
    Rope,
)

DTYPES = {name: dtype for dtype, name in FLOAT_FORMATS.items()}
FORMATS = [*DTYPES, *BLOCK_FORMATS]
# Where a block's float16 factors lie. Any other byte may have any value.
_HALVES = {"Q4_1": (0, 2), "Q5_1": (0, 2), "Q4_K": (0, 2), "Q5_K": (0, 2), "Q6_K": (208,)}


def blocks_of(name, contents, factors):
    """A matrix of the bytes [outputs, blocks, block bytes], with these factors written in."""
    for at, factor in zip(_HALVES.get(name, (0,)), factors, strict=False):
        contents[..., at : at + 2] = factor.half()[..., None].view(torch.uint8)
    return Linear(contents.flatten(1), None, name)


def random_linear(name, outputs, inputs, bias=False):
    """A matrix whose products are about as large as its inputs."""
    if name in DTYPES:
        linear = Linear((torch.randn(outputs, inputs) / inputs**0.5).to(DTYPES[name]))
    else:
        weights, size = BLOCK_FORMATS[name]
        contents = torch.randint(256, (outputs, inputs // weights, size), dtype=torch.uint8)
        factors = torch.randn(2, *contents.shape[:2])
        spread = expanded(blocks_of(name, contents, factors)).std()
        linear = blocks_of(name, contents, factors / spread / inputs**0.5)
    return dataclasses.replace(linear, bias=torch.randn(outputs) if bias else None)


def expanded(linear):
    if not linear.block_format:
        return linear.weight.float()
    kind = gguf.GGMLQuantizationType[linear.block_format]
    return torch.from_numpy(gguf.dequantize(linear.weight.numpy(), kind))


def random_architecture(formats, hidden=256, inner=512, heads=8, kv_heads=1, head_size=32):
    """Two layers, the second with everything optional, whose matrices take the formats in turn."""
    torch.manual_seed(0)
    names = itertools.cycle(formats)

    def linear(outputs, inputs, bias=False):
        return random_linear(next(names), outputs, inputs, bias)

    def norm(size=hidden):
        return 1 + 0.3 * torch.randn(size)

    def layer(bias):
        return Layer(
            attention_norm=norm(),
            query=linear(heads * head_size, hidden, bias),
            key=linear(kv_heads * head_size, hidden, bias),
            value=linear(kv_heads * head_size, hidden, bias),
            output=linear(hidden, heads * head_size, bias),
            mlp_norm=norm(),
            gate=linear(inner, hidden, bias),
            up=linear(inner, hidden, bias),
            down=linear(hidden, inner, bias),
            rope=None,
        )

    full = dataclasses.replace(
        layer(bias=True),
        rope=Rope(torch.rand(head_size // 2 - 1), 1.1),
        sliding_window=19,
        query_norm=norm(head_size),
        key_norm=norm(head_size),
        post_attention_norm=norm(),
        post_mlp_norm=norm(),
    )
    return Architecture(
        embedding=linear(101, hidden),
        layers=(layer(bias=False), full),
        norm=norm(),
        head=linear(101, hidden),
        heads=heads,
        kv_heads=kv_heads,
        head_size=head_size,
        epsilon=1e-5,
        attention_scale=head_size**-0.5,
        embedding_scale=hidden**0.5,
    )


def with_floats(part):
    """An architecture or a layer, with every matrix expanded to float32."""
    changes = {
        name: Linear(expanded(value), value.bias)
        for name, value in vars(part).items()
        if isinstance(value, Linear)
    }
    if isinstance(part, Architecture):
        changes["layers"] = tuple(map(with_floats, part.layers))
    return dataclasses.replace(part, **changes)
