"""Writes a SmolLM2 checkpoint as an F16 GGUF file, so that llama.cpp runs the same weights.

    python -m benchmarks.speed.to_gguf HuggingFaceTB/SmolLM2-135M-Instruct build/135M.gguf

It needs the package gguf.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import gguf
from huggingface_hub import snapshot_download
from safetensors.torch import load_file
from torch import Tensor


def write_gguf(model: str, target: Path) -> None:
    patterns = ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]
    folder = Path(snapshot_download(model, allow_patterns=patterns))
    config, tokenizer, chat = (json.loads((folder / name).read_bytes()) for name in patterns[:3])
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_suffix(".partial")
    out = gguf.GGUFWriter(partial, "llama")
    _add_shape(out, config)
    _add_tokenizer(out, config, tokenizer)
    out.add_chat_template(chat["chat_template"])
    _add_weights(out, config, load_file(folder / "model.safetensors"))
    out.write_header_to_file()
    out.write_kv_data_to_file()
    out.write_tensors_to_file()
    out.close()
    partial.replace(target)


def _add_shape(out: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    out.add_context_length(config["max_position_embeddings"])
    out.add_embedding_length(config["hidden_size"])
    out.add_block_count(config["num_hidden_layers"])
    out.add_feed_forward_length(config["intermediate_size"])
    out.add_head_count(config["num_attention_heads"])
    out.add_head_count_kv(config["num_key_value_heads"])
    out.add_rope_freq_base(config["rope_theta"])
    out.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    out.add_layer_norm_rms_eps(config["rms_norm_eps"])
    out.add_file_type(gguf.LlamaFileType.MOSTLY_F16)


def _add_tokenizer(out: gguf.GGUFWriter, config: dict[str, Any], tokenizer: dict[str, Any]) -> None:
    vocab, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    special = {token["content"] for token in tokenizer["added_tokens"]}
    tokens = sorted(vocab, key=vocab.get)
    out.add_tokenizer_model("gpt2")
    out.add_tokenizer_pre("smollm")
    out.add_token_list(tokens)
    out.add_token_types(
        [gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens]
    )
    out.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])
    out.add_bos_token_id(config["bos_token_id"])
    out.add_eos_token_id(config["eos_token_id"])
    out.add_add_bos_token(False)


def _add_weights(out: gguf.GGUFWriter, config: dict[str, Any], weights: dict[str, Tensor]) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, weight in weights.items():
        if "q_proj" in name:
            weight = _interleave_rotary(weight, config["num_attention_heads"])
        elif "k_proj" in name:
            weight = _interleave_rotary(weight, config["num_key_value_heads"])
        weight = weight.float() if weight.ndim == 1 else weight.half()
        out.add_tensor(names.get_name(name, try_suffixes=(".weight",)), weight.numpy())


def _interleave_rotary(weight: Tensor, heads: int) -> Tensor:
    """transformers keeps the two rotary halves apart; llama.cpp wants them in pairs."""
    return weight.unflatten(0, (heads, 2, -1)).transpose(1, 2).flatten(0, 2)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Convert a SmolLM2 model for llama.cpp.")
    parser.add_argument("model", help="a hub id")
    parser.add_argument("target", type=Path, help="the file to write")
    write_gguf(**vars(parser.parse_args()))
