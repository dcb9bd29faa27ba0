"""Tiny GGUF files, written by the gguf package from random transformers models."""

import gguf
import pytest
import torch
import transformers
from tokenizers.pre_tokenizers import ByteLevel

from benchmarks.speed.to_gguf import SIMPLE_FORMATS, convert, quantize, save
from support.models import tiny_model

CHATML = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n"
    "{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
# What a family needs so that GGUF can describe it, and so that each kind of its layers occurs.
_FAMILIES = {
    "mistral": {"sliding_window": None},
    "qwen3": {"head_dim": 32},
    "smollm3": {"num_hidden_layers": 4},
    "gemma2": {"head_dim": 32, "query_pre_attn_scalar": 32, "sliding_window": 8},
    "gemma3_text": {
        "head_dim": 32,
        "query_pre_attn_scalar": 32,
        "sliding_window": 8,
        "num_hidden_layers": 6,
    },
    "mamba": {"intermediate_size": 128},
    "lfm2": {"layer_types": ["conv", "full_attention"], "block_auto_adjust_ff_dim": False},
}


def chat_tokenizer():
    """A byte-level tokenizer with a few merges and ChatML. It needs no download."""
    special = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
    merges = [("Ġ", "t"), ("h", "e"), ("Ġt", "he"), ("i", "n"), ("e", "r"), ("Ġ", "a")]
    pieces = [*special, *sorted(ByteLevel.alphabet()), *map("".join, merges)]
    vocab = {piece: index for index, piece in enumerate(pieces)}
    tokenizer = transformers.GPT2Tokenizer(
        vocab=vocab, merges=merges, bos_token="<|im_start|>", eos_token="<|im_end|>"
    )
    tokenizer.chat_template = CHATML
    return tokenizer


def gguf_model(kind="llama", tokenizer=None, **config):
    """A tiny model of one of the fast path's families, or of gemma2, gpt2, mamba or lfm2.

    Its norms and biases are random too. K-quants need `hidden_size` and `intermediate_size` of 256.
    """
    settings = {"hidden_size": 64, "intermediate_size": 96} | _FAMILIES.get(kind, {}) | config
    model = tiny_model(tokenizer or chat_tokenizer(), kind, **settings)
    with torch.no_grad():
        for weight in model.parameters():
            if weight.ndim == 1:
                weight += 0.2 * torch.randn_like(weight)
    return model


def write_tiny_gguf(
    path, model=None, format="F32", *, tokenizer=None, metadata=None, edit=None, **layout
):
    """Write a model, or a tiny Llama, and return the path of the file or of its first part.

    A format such as Q4_K_M or Q2_K needs llama.cpp, and the test is skipped without it.
    `metadata` sets keys, or removes those with None. `edit` gets the GGUFWriter before it writes.
    `split_max_tensors=N` writes parts.
    """
    tokenizer = tokenizer or chat_tokenizer()
    model = model or gguf_model(tokenizer=tokenizer)
    is_simple = format in SIMPLE_FORMATS
    out = convert(
        model.config, model.state_dict(), tokenizer, format if is_simple else "F16", **layout
    )
    for key, value in (metadata or {}).items():
        out.kv_data[0].pop(key, None)
        if type(value) is int:
            out.add_uint32(key, value)
        elif value is not None:
            out.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
    if edit:
        edit(out)
    save(out, path)
    if not is_simple:
        pytest.importorskip("llama_cpp")
        quantize(path, path, format)
    return out.format_shard_names(path)[0]
