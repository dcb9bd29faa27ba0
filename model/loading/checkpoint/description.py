"""Describes a checkpoint as an Architecture, by the names of its tensors."""

import torch
from torch import Tensor

from ...forward.architecture import Architecture, Layer, Linear, Rope
from .families import Hyperparameters
from .weights import Weights


def describe(settings: Hyperparameters, weights: Weights) -> Architecture:
    """The matrices share the weights' memory. A tensor that is missing is a KeyError."""
    embedding_name = weights.find("embed_tokens")
    body = embedding_name.removesuffix("embed_tokens")
    embedding = weights.linear(embedding_name)
    ropes: dict[str | None, Rope] = {
        name: Rope(torch.tensor(frequencies), scale)
        for name, (frequencies, scale) in settings.ropes.items()
    }
    return Architecture(
        embedding=embedding,
        layers=tuple(
            _layer(settings, weights, f"{body}layers.{index}", ropes.get(rope), sliding_window)
            for index, (rope, sliding_window) in enumerate(settings.layers)
        ),
        norm=_norm(settings, weights, f"{body}norm"),
        head=embedding if settings.is_tied else weights.linear(weights.find("lm_head")),
        heads=settings.heads,
        kv_heads=settings.kv_heads,
        head_size=settings.head_size,
        epsilon=settings.epsilon,
        attention_scale=settings.attention_scale,
        embedding_scale=settings.embedding_scale,
        activation=settings.activation,
    )


def _layer(
    settings: Hyperparameters,
    weights: Weights,
    name: str,
    rope: Rope | None,
    sliding_window: int | None,
) -> Layer:
    # The fields of Layer, and their modules. Gemma uses one of Llama's names for another norm.
    norms = {"attention_norm": "input_layernorm", "mlp_norm": "post_attention_layernorm"}
    if weights.has(f"{name}.pre_feedforward_layernorm"):
        norms["post_attention_norm"] = "post_attention_layernorm"
        norms["mlp_norm"] = "pre_feedforward_layernorm"
        norms["post_mlp_norm"] = "post_feedforward_layernorm"
    if weights.has(f"{name}.self_attn.q_norm"):
        norms |= {"query_norm": "self_attn.q_norm", "key_norm": "self_attn.k_norm"}
    query, key, value = _query_key_value(settings, weights, f"{name}.self_attn")
    gate, up = _gate_up(weights, f"{name}.mlp")
    return Layer(
        query=query,
        key=key,
        value=value,
        output=weights.linear(f"{name}.self_attn.o_proj"),
        gate=gate,
        up=up,
        down=weights.linear(f"{name}.mlp.down_proj"),
        rope=rope,
        sliding_window=sliding_window,
        **{field: _norm(settings, weights, f"{name}.{module}") for field, module in norms.items()},
    )


def _query_key_value(settings: Hyperparameters, weights: Weights, name: str) -> list[Linear]:
    if not weights.has(f"{name}.qkv_proj"):
        return [weights.linear(f"{name}.{part}_proj") for part in "qkv"]
    queries, keys = settings.heads * settings.head_size, settings.kv_heads * settings.head_size
    return weights.linear(f"{name}.qkv_proj").split(queries, keys, keys)


def _gate_up(weights: Weights, name: str) -> list[Linear]:
    if not weights.has(f"{name}.gate_up_proj"):
        return [weights.linear(f"{name}.{part}_proj") for part in ("gate", "up")]
    fused = weights.linear(f"{name}.gate_up_proj")
    inner = fused.shape[0] // 2
    return fused.split(inner, inner)


def _norm(settings: Hyperparameters, weights: Weights, name: str) -> Tensor:
    return weights.tensors[f"{name}.weight"].float() + settings.norm_offset
