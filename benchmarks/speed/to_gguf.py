"""Writes a transformers checkpoint as a GGUF file, so that llama.cpp runs the same weights.

    python -m benchmarks.speed.to_gguf HuggingFaceTB/SmolLM2-135M-Instruct build/135M.gguf Q8_0

It needs the package gguf, and llama-cpp-python for a mixture such as Q4_K_M. The tests write their
tiny files with it too. For any other model, use llama.cpp's own converter.
"""

import argparse
import ctypes
import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import gguf
import torch
import transformers
from torch import Tensor

# The formats that the gguf package can write.
SIMPLE_FORMATS = ("F32", "F16", "BF16", "Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1")
_ARCHITECTURES = {"mistral": "llama", "gemma3_text": "gemma3"}


def write_gguf(model: str, target: Path, format: str = "F16") -> None:
    """Convert a model from the hub. llama.cpp makes any format but F16, as in published files."""
    checkpoint = transformers.AutoModelForCausalLM.from_pretrained(model, dtype="auto")
    # Unlike the state dict, these have a tied head only once.
    weights = {name: weight.detach() for name, weight in checkpoint.named_parameters()}
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(model)
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_suffix(".partial")
    save(convert(checkpoint.config, weights, tokenizer, "F16"), partial)
    if format != "F16":
        quantize(partial, partial, format)
    partial.replace(target)


def convert(
    config: Any, weights: Mapping[str, Tensor], tokenizer: Any, format: str, **layout: Any
) -> gguf.GGUFWriter:
    """A writer that holds the whole model in one of SIMPLE_FORMATS. `layout` is for the writer."""
    architecture = _ARCHITECTURES.get(config.model_type, config.model_type)
    out = gguf.GGUFWriter(None, architecture, **layout)
    out.add_file_type(gguf.LlamaFileType["ALL_F32" if format == "F32" else f"MOSTLY_{format}"])
    out.add_embedding_length(config.hidden_size)
    out.add_block_count(config.num_hidden_layers)
    shapes = {"gpt2": _add_gpt2_shape, "mamba": _add_mamba_shape, "lfm2": _add_lfm2_shape}
    shapes.get(architecture, _add_shape)(out, config)
    _add_tokenizer(out, config, tokenizer)
    _add_weights(out, config, weights, gguf.GGMLQuantizationType[format])
    return out


def save(out: gguf.GGUFWriter, target: Path) -> None:
    out.write_header_to_file(target)
    out.write_kv_data_to_file()
    out.write_tensors_to_file()
    out.close()


def quantize(source: Path, target: Path, format: str) -> None:
    """Quantise a file with llama.cpp, to a format such as Q4_K_M."""
    import llama_cpp

    settings = llama_cpp.llama_model_quantize_default_params()
    settings.ftype = gguf.LlamaFileType[f"MOSTLY_{format}"].value
    partial = target.with_suffix(".quantizing")
    if llama_cpp.llama_model_quantize(bytes(source), bytes(partial), ctypes.byref(settings)):
        raise RuntimeError(f"llama.cpp could not quantise {source} to {format}")
    partial.replace(target)


def _add_shape(out: gguf.GGUFWriter, config: Any) -> None:
    heads = config.num_attention_heads
    head_size = getattr(config, "head_dim", None) or config.hidden_size // heads
    out.add_context_length(config.max_position_embeddings)
    out.add_feed_forward_length(config.intermediate_size)
    out.add_head_count(heads)
    out.add_head_count_kv(config.num_key_value_heads)
    out.add_key_length(head_size)
    out.add_value_length(head_size)
    out.add_layer_norm_rms_eps(config.rms_norm_eps)
    if out.arch in ("gemma2", "gemma3", "phi3"):
        out.add_sliding_window(config.sliding_window or 0)
    if cap := getattr(config, "attn_logit_softcapping", None):
        out.add_attn_logit_softcapping(cap)
    if cap := getattr(config, "final_logit_softcapping", None):
        out.add_final_logit_softcapping(cap)
    _add_rope(out, config, head_size)


def _add_rope(out: gguf.GGUFWriter, config: Any, head_size: int) -> None:
    rope = config.rope_parameters.get("full_attention", config.rope_parameters)
    rotated = int(head_size * rope.get("partial_rotary_factor", 1))
    original = rope.get("original_max_position_embeddings")
    out.add_rope_freq_base(rope["rope_theta"])
    out.add_rope_dimension_count(rotated)
    if local := config.rope_parameters.get("sliding_attention"):
        out.add_rope_freq_base_swa(local["rope_theta"])
    if rope["rope_type"] in ("linear", "yarn"):
        out.add_rope_scaling_type(gguf.RopeScalingType(rope["rope_type"]))
        out.add_rope_scaling_factor(rope["factor"])
    if rope["rope_type"] in ("yarn", "longrope"):
        out.add_rope_scaling_orig_ctx_len(original)
    if rope["rope_type"] == "longrope":
        stretch = config.max_position_embeddings / original
        out.add_rope_scaling_attn_factors(math.sqrt(1 + math.log(stretch, original)))
        for length in ("long", "short"):
            factors = torch.tensor(rope[f"{length}_factor"]).float()
            out.add_tensor(f"rope_factors_{length}.weight", factors.numpy())
    if rope["rope_type"] == "llama3":
        from transformers.modeling_rope_utils import ROPE_INIT_FUNCTIONS

        plain = rope["rope_theta"] ** -(torch.arange(0, rotated, 2) / rotated)
        scaled = ROPE_INIT_FUNCTIONS["llama3"](config)[0]
        out.add_tensor("rope_freqs.weight", (plain / scaled).numpy())


def _add_gpt2_shape(out: gguf.GGUFWriter, config: Any) -> None:
    out.add_context_length(config.n_positions)
    out.add_feed_forward_length(config.n_inner or 4 * config.n_embd)
    out.add_head_count(config.n_head)
    out.add_layer_norm_eps(config.layer_norm_epsilon)


def _add_mamba_shape(out: gguf.GGUFWriter, config: Any) -> None:
    out.add_context_length(2**20)
    out.add_feed_forward_length(0)
    out.add_head_count(0)
    out.add_ssm_conv_kernel(config.conv_kernel)
    out.add_ssm_inner_size(config.intermediate_size)
    out.add_ssm_state_size(config.state_size)
    out.add_ssm_time_step_rank(config.time_step_rank)
    out.add_layer_norm_rms_eps(config.layer_norm_epsilon)


def _add_lfm2_shape(out: gguf.GGUFWriter, config: Any) -> None:
    kv_heads = [0 if kind == "conv" else config.num_key_value_heads for kind in config.layer_types]
    out.add_context_length(config.max_position_embeddings)
    out.add_feed_forward_length(config.intermediate_size)
    out.add_head_count(config.num_attention_heads)
    out.add_head_count_kv(kv_heads)
    out.add_shortconv_l_cache(config.conv_L_cache)
    out.add_layer_norm_rms_eps(config.norm_eps)
    _add_rope(out, config, config.hidden_size // config.num_attention_heads)


def _add_tokenizer(out: gguf.GGUFWriter, config: Any, tokenizer: Any) -> None:
    stored = json.loads(tokenizer.backend_tokenizer.to_str())
    known = {index: token for token, index in tokenizer.get_vocab().items()}
    tokens = [known.get(index, f"[PAD{index}]") for index in range(config.vocab_size)]
    types = ["NORMAL" if index in known else "UNUSED" for index in range(len(tokens))]
    for token in stored["added_tokens"]:
        types[token["id"]] = "CONTROL" if token["special"] else "USER_DEFINED"
    merges, splitting = stored["model"]["merges"], json.dumps(stored["pre_tokenizer"])
    if stored["model"]["byte_fallback"]:
        ranks = {left + right: rank for rank, (left, right) in reversed(list(enumerate(merges)))}
        for byte in range(256):
            types[tokens.index(f"<0x{byte:02X}>")] = "BYTE"
        out.add_tokenizer_model("llama")
        out.add_token_scores([-float(ranks.get(token, len(merges))) for token in tokens])
        out.add_add_space_prefix(tokenizer.tokenize("a")[0].startswith("▁"))
        out.add_unk_token_id(tokenizer.unk_token_id)
    else:
        names = {"Digits": "smollm", "{1,3}": "llama-bpe", "Split": "qwen2", "": "gpt-2"}
        out.add_tokenizer_model("gpt2")
        out.add_tokenizer_pre(next(name for sign, name in names.items() if sign in splitting))
        out.add_token_merges([" ".join(pair) for pair in merges])
    out.add_token_list(tokens)
    out.add_token_types([gguf.TokenType[name] for name in types])
    if tokenizer.bos_token_id is not None:
        out.add_bos_token_id(tokenizer.bos_token_id)
    out.add_eos_token_id(tokenizer.eos_token_id)
    out.add_add_bos_token(tokenizer.encode("a")[0] == tokenizer.bos_token_id)
    if tokenizer.chat_template:
        out.add_chat_template(tokenizer.chat_template)


def _add_weights(
    out: gguf.GGUFWriter,
    config: Any,
    weights: Mapping[str, Tensor],
    format: gguf.GGMLQuantizationType,
) -> None:
    architecture = next(key for key, name in gguf.MODEL_ARCH_NAMES.items() if name == out.arch)
    names = gguf.get_tensor_name_map(architecture, config.num_hidden_layers)
    for source, weight in weights.items():
        if source == "lm_head.weight" and config.tie_word_embeddings:
            continue
        name = names.get_name(source, try_suffixes=(".weight", ".bias"))
        values = _as_llama_cpp_has_it(out.arch, config, name, weight.float()).contiguous().numpy()
        is_product = values.ndim == 2 and not any(
            part in name for part in ("position_embd", "ssm_a", "ssm_conv1d")
        )
        fits = is_product and values.shape[1] % gguf.GGML_QUANT_SIZES[format][0] == 0
        chosen = format if fits else gguf.GGMLQuantizationType.F32
        out.add_tensor(name, gguf.quantize(values, chosen), raw_dtype=chosen)


def _as_llama_cpp_has_it(architecture: str, config: Any, name: str, weight: Tensor) -> Tensor:
    if architecture in ("llama", "smollm3") and (".attn_q." in name or ".attn_k." in name):
        # transformers keeps the two rotary halves apart; llama.cpp wants them in pairs.
        heads = config.num_attention_heads if ".attn_q." in name else config.num_key_value_heads
        return weight.unflatten(0, (heads, 2, -1)).transpose(1, 2).flatten(0, 2)
    if architecture.startswith("gemma") and name.endswith("norm.weight"):
        return weight + 1
    if architecture == "gpt2" and name.startswith("blk.") and weight.ndim == 2:
        return weight.T
    if name.endswith("ssm_a"):
        return -weight.exp()
    return weight.squeeze(1) if name.endswith(("conv1d.weight", "conv.weight")) else weight


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Convert a model for llama.cpp.")
    parser.add_argument("model", help="a hub id")
    parser.add_argument("target", type=Path, help="the file to write")
    parser.add_argument("format", nargs="?", default="F16", help="such as Q8_0 or Q4_K_M")
    write_gguf(**vars(parser.parse_args()))
