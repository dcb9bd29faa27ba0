"""The model families that have a fast path, and what the kernel and torch runners share."""

from typing import Any

import torch
from torch import Tensor

_FAMILIES = ("llama", "qwen2", "qwen3")
# With these, a position's rotation is fixed. ("dynamic" changes only beyond the model's window.)
_ROPE_TYPES = ("default", "linear", "llama3", "yarn", "dynamic")


def has_fast_path(config: Any) -> bool:
    """Whether the kernel and torch runners implement this configuration in full."""
    if config.model_type not in _FAMILIES:
        return False
    rope = config.rope_parameters
    layer_types = getattr(config, "layer_types", None) or ()
    return (
        config.hidden_act == "silu"
        and rope.get("rope_type") in _ROPE_TYPES
        and rope.get("partial_rotary_factor", 1) == 1
        and set(layer_types) <= {"full_attention", "sliding_attention"}
        and getattr(config, "is_causal", True)
        and not getattr(config, "quantization_config", None)
    )


class Shape:
    """The sizes of a Llama-like model."""

    def __init__(self, model: Any) -> None:
        config = model.config
        self.layers: int = config.num_hidden_layers
        self.hidden: int = config.hidden_size
        self.inner: int = config.intermediate_size
        self.heads: int = config.num_attention_heads
        self.kv_heads: int = config.num_key_value_heads
        self.head_size: int = model.model.layers[0].self_attn.head_dim
        self.vocab: int = config.vocab_size
        self.epsilon: float = config.rms_norm_eps


def rope_table(model: Any, window: int) -> Tensor:
    """RoPE's cosines and sines [window, 2, head_size / 2], from the model's own code."""
    positions = torch.arange(window, device=model.device)[None]
    cosines, sines = model.model.rotary_emb(torch.zeros(1, device=model.device), positions)
    return torch.stack([table[0].chunk(2, -1)[0] for table in (cosines, sines)], 1)


def attention_window(layer: Any, window: int) -> int:
    return getattr(layer.self_attn, "sliding_window", None) or window


def joined_bias(linears: list[Any]) -> Tensor | None:
    return None if linears[0].bias is None else torch.cat([linear.bias for linear in linears])
