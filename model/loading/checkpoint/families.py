"""The model families that have a fast path, and how each one's layers differ from Llama's."""

from typing import Any, Literal

from pydantic import BaseModel

_FAMILIES = ("llama", "qwen2", "qwen3", "smollm3", "mistral", "phi3", "gemma3_text")
_ACTIVATIONS: dict[str, Literal["silu", "gelu"]] = {"silu": "silu", "gelu_pytorch_tanh": "gelu"}
# With these, a position's rotation is fixed. ("dynamic" changes only beyond the model's window.)
_FIXED_ROPE_TYPES = ("default", "linear", "llama3", "yarn", "dynamic")
_UNSUPPORTED_KEYS = (
    "quantization_config",
    "attn_logit_softcapping",
    "final_logit_softcapping",
    "use_bidirectional_attention",
)
_FULL, _SLIDING = "full_attention", "sliding_attention"


class Hyperparameters(BaseModel):
    """All that a fast path needs beside the weights, as data that can be stored."""

    heads: int
    kv_heads: int
    head_size: int
    epsilon: float
    attention_scale: float
    embedding_scale: float
    activation: Literal["silu", "gelu"]
    # Gemma stores each norm's factors less one.
    norm_offset: float
    is_tied: bool
    # The frequencies and the scale of each RoPE, by name.
    ropes: dict[str, tuple[list[float], float]]
    # For each layer, the name of its RoPE and its sliding window.
    layers: list[tuple[str | None, int | None]]


def why_no_fast_path(config: Any, window: int) -> str | None:
    """What the fast runners lack for a config of transformers, or None if they lack nothing."""
    text = config.get_text_config()
    # Of the models that also see pictures, only Gemma 3 is known to leave its text model as it is.
    if config.model_type not in (*_FAMILIES, "gemma3") or text.model_type not in _FAMILIES:
        return f"its family is {config.model_type}"
    for key in _UNSUPPORTED_KEYS:
        if getattr(config, key, None) or getattr(text, key, None):
            return f"it sets {key}"
    if _activation(text) not in _ACTIVATIONS:
        return f"its activation is {_activation(text)}"
    if not getattr(text, "is_causal", True) or {*_layer_types(text)} - {_FULL, _SLIDING}:
        return "its attention is of another kind"
    for kind in {*_layer_types(text)}:
        rope = text.rope_parameters.get(kind, text.rope_parameters)
        if rope["rope_type"] == "longrope":
            if window > (original := rope["original_max_position_embeddings"]):
                return f"its LongRoPE turns otherwise when context_tokens is over {original}"
        elif rope["rope_type"] not in _FIXED_ROPE_TYPES:
            return f"its RoPE is {rope['rope_type']}"
    return None


def read_hyperparameters(model: Any) -> Hyperparameters:
    """From a transformers model that has a fast path, and has not run yet."""
    config, decoder = model.config.get_text_config(), model.get_decoder()
    is_gemma = config.model_type == "gemma3_text"
    attention = decoder.layers[0].self_attn
    kinds = _layer_types(config)
    # The prefix of each layer's RoPE in the model's own module, which knows every kind of scaling.
    prefixes = [f"{kind}_" if is_gemma else "" for kind in kinds]
    return Hyperparameters(
        heads=config.num_attention_heads,
        kv_heads=config.num_key_value_heads,
        head_size=attention.head_dim,
        epsilon=config.rms_norm_eps,
        attention_scale=attention.scaling,
        embedding_scale=config.hidden_size**0.5 if is_gemma else 1.0,
        activation=_ACTIVATIONS[_activation(config)],
        norm_offset=1.0 if is_gemma else 0.0,
        is_tied=model.lm_head.weight is decoder.embed_tokens.weight,
        ropes={
            prefix: (
                getattr(decoder.rotary_emb, f"{prefix}inv_freq").tolist(),
                getattr(decoder.rotary_emb, f"{prefix}attention_scaling"),
            )
            for prefix in prefixes
        },
        layers=[
            (
                prefix if getattr(layer.self_attn, "use_rope", True) else None,
                config.sliding_window if kind == _SLIDING else None,
            )
            for layer, kind, prefix in zip(decoder.layers, kinds, prefixes, strict=True)
        ],
    )


def _activation(config: Any) -> str:
    return config.hidden_activation if config.model_type == "gemma3_text" else config.hidden_act


def _layer_types(config: Any) -> list[str]:
    """Llama, Mistral and Phi-3 treat all layers alike, whatever else a config says."""
    if config.model_type == "llama":
        return [_FULL] * config.num_hidden_layers
    if config.model_type in ("mistral", "phi3"):
        return [_SLIDING if config.sliding_window else _FULL] * config.num_hidden_layers
    return config.layer_types
