"""A GGUF file's forward pass, against the transformers model that the file was written from."""

import random
from pathlib import Path

import gguf
import numpy
import pytest
import torch

from benchmarks.speed.to_gguf import write_gguf
from samplecord.model.forward.llama_cpp.library import install_command, is_installed
from samplecord.model.forward.runner import ForwardChunk
from samplecord.model.loading.gguf import selection
from support.gguf_files import gguf_model
from support.models import SMOL

needs_llama_cpp = pytest.mark.skipif(not is_installed(), reason="llama-cpp-python is not installed")

TOKENS = random.Random(0).choices(range(3, 200), k=40)
_ORIGINAL = {"original_max_position_embeddings": 32}
_LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
_LONGROPE = {"rope_type": "longrope", "partial_rotary_factor": 0.5}
_LONGROPE |= {"short_factor": [1.0, 1.5, 2.0, 2.5], "long_factor": [2.0, 4.0, 8.0, 16.0]}
_GEMMA_ROPE = {
    "full_attention": {"rope_type": "linear", "factor": 8.0, "rope_theta": 1e6},
    "sliding_attention": {"rope_type": "default", "rope_theta": 100.0},
}
MODELS = {
    "llama": ("llama", {}),
    "llama tied with biases": ("llama", {"tie_word_embeddings": True, "attention_bias": True}),
    "llama 3": ("llama", {"rope_parameters": _LLAMA3 | _ORIGINAL | {"rope_theta": 500.0}}),
    "llama linear": ("llama", {"rope_parameters": {"rope_type": "linear", "factor": 4.0}}),
    "mistral": ("mistral", {"head_dim": 32}),
    "qwen2": ("qwen2", {}),
    "qwen3": ("qwen3", {}),
    "qwen3 yarn": ("qwen3", {"rope_parameters": {"rope_type": "yarn", "factor": 64.0} | _ORIGINAL}),
    "smollm3": ("smollm3", {}),
    "phi3": ("phi3", {}),
    "phi3 longrope": ("phi3", {"rope_parameters": _LONGROPE} | _ORIGINAL),
    "gemma3": ("gemma3_text", {"rope_parameters": _GEMMA_ROPE}),
}


def logits_of(runner, tokens=TOKENS):
    return runner.forward([ForwardChunk(runner.new_state(), tokens, len(tokens))])


@torch.no_grad()
def error_of(loaded, model, tokens=TOKENS):
    """As a share of the logits' spread. A wrong pass is off by about 1."""
    expected = model(torch.tensor([tokens])).logits[0]
    return (logits_of(loaded.runner, tokens) - expected).std() / expected.std()


@pytest.mark.parametrize("name", MODELS)
def test_the_kernel_gives_the_logits_of_transformers(write, load, name):
    kind, config = MODELS[name]
    model = gguf_model(kind, **config)
    loaded = load(write(model))
    assert loaded.runner.name == "kernel"
    assert error_of(loaded, model) < 0.005


@pytest.mark.slow
@needs_llama_cpp
@pytest.mark.parametrize("name", MODELS)
def test_llama_cpp_reads_the_same_files_alike(write, load, name):
    """So the writer and the reader do not share a mistake."""
    if name == "gemma3":
        # Release 0.3.16 ignores the file's base for the sliding layers.
        pytest.importorskip("llama_cpp", minversion="0.3.38")
    kind, config = MODELS[name]
    model = gguf_model(kind, **config)
    loaded = load(write(model), forward_pass="llama.cpp")
    assert loaded.runner.name == "llama.cpp"
    assert error_of(loaded, model) < 0.03


@pytest.mark.parametrize(
    "forward_pass", ["auto", pytest.param("llama.cpp", marks=[pytest.mark.slow, needs_llama_cpp])]
)
def test_longrope_has_its_short_factors_in_a_short_context(write, load, forward_pass):
    original = {"original_max_position_embeddings": 64}
    model = gguf_model("phi3", rope_parameters=_LONGROPE, **original)
    loaded = load(write(model), context_tokens=64, forward_pass=forward_pass)
    assert error_of(loaded, model) < (0.005 if forward_pass == "auto" else 0.03)


def test_phi3_keeps_its_sliding_window(write, load):
    model = gguf_model("phi3", sliding_window=8)
    assert error_of(load(write(model)), model) < 0.005


def test_a_files_own_pattern_of_layers_is_followed(write, load):
    smol = gguf_model("smollm3", no_rope_layers=[0, 1, 0, 1])
    pattern = {"smollm3.attention.rope_pattern": [False, True] * 2}
    assert error_of(load(write(smol, metadata=pattern)), smol) < 0.005
    gemma = gguf_model("gemma3_text", layer_types=["sliding_attention", "full_attention"] * 3)
    pattern = {"gemma3.attention.sliding_window_pattern": 2}
    assert error_of(load(write(gemma, metadata=pattern)), gemma) < 0.005


@pytest.mark.parametrize("kind", ["llama", "phi3"])
@pytest.mark.parametrize("format", ["F16", "BF16", "Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1"])
def test_each_format_gives_the_logits_of_its_expanded_weights(write, load, kind, format):
    model, stored = gguf_model(kind, initializer_range=0.1), gguf.GGMLQuantizationType[format]
    loaded = load(write(model, format))
    for weight in (weight for weight in model.parameters() if weight.ndim == 2):
        rounded = gguf.dequantize(gguf.quantize(weight.detach().numpy(), stored), stored)
        weight.data = torch.from_numpy(rounded)
    assert (loaded.runner.name, loaded.facts.weights) == ("kernel", format)
    assert error_of(loaded, model) < (0.04 if format[0] == "Q" else 0.005)


@pytest.mark.slow
@needs_llama_cpp
@pytest.mark.parametrize("format", ["Q4_K_M", "Q5_K_M", "Q6_K"])
def test_k_quants_give_the_logits_of_llama_cpp(write, load, format):
    model = gguf_model(hidden_size=256, intermediate_size=256, initializer_range=0.03)
    path = write(model, format)
    ours, theirs = load(path), load(path, forward_pass="llama.cpp")
    assert (ours.runner.name, ours.facts.weights) == ("kernel", format)
    expected = logits_of(theirs.runner)
    assert (logits_of(ours.runner) - expected).std() < 0.04 * expected.std()


@pytest.mark.slow
@needs_llama_cpp
def test_a_real_quantised_model_gives_the_logits_of_llama_cpp(tmp_path, load):
    write_gguf(SMOL, path := tmp_path / "smol.gguf", "Q4_K_M")
    ours, theirs = load(path), load(path, forward_pass="llama.cpp")
    tokens = ours.vocabulary.encode("The capital of France is Paris. 法国的首都是巴黎。 2 + 2 = 4")
    got, expected = (logits_of(each.runner, tokens).log_softmax(1) for each in (ours, theirs))
    assert ours.runner.name == "kernel"
    assert (expected.exp() * (expected - got)).sum(1).mean() < 0.05


def replacing(name, values=None, **more):
    def edit(out):
        out.tensors[0].pop(name, None)
        if values is not None:
            out.add_tensor(name, values, **more)

    return edit


def ones(*shape):
    return numpy.ones(shape, "float32")


def unknown_format(out):
    out.tensors[0]["blk.0.ffn_up.weight"].dtype = 99


_IQ4 = {"values": numpy.zeros((96, 36), "uint8"), "raw_dtype": gguf.GGMLQuantizationType.IQ4_NL}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"metadata": {"general.architecture": "rwkv7"}}, "its architecture is 'rwkv7'"),
        ({"metadata": {"llama.expert_count": 8}}, "'llama.expert_count' to 8"),
        ({"metadata": {"llama.logit_scale": 0.5}}, "'llama.logit_scale' to 0.5"),
        ({"metadata": {"llama.attention.head_count": [4, 4]}}, "head_count' to [4, 4]"),
        ({"metadata": {"llama.attention.value_length": 8}}, "keys and values differ"),
        ({"metadata": {"llama.rope.scaling.type": "dynamic"}}, "scaled by 'dynamic'"),
        ({"metadata": {"llama.rope.dimension_count": 8}}, "only part of each head"),
        ({"metadata": {"llama.block_count": 1}}, "the tensor 'blk.1."),
        ({"edit": replacing("blk.0.attn_q_norm.weight", ones(16))}, "'blk.0.attn_q_norm.weight'"),
        ({"edit": replacing("blk.0.ffn_up.weight", **_IQ4)}, "the format IQ4_NL"),
        ({"edit": unknown_format}, "the format number 99"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_understood_needs_llama_cpp(write, problem, no_llama_cpp, change, cause):
    message = problem(write(**change))
    assert "needs llama.cpp" in message and cause in message and install_command() in message


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"edit": replacing("blk.1.ffn_down.weight")}, "lacks the tensor blk.1.ffn_down.weight"),
        ({"edit": replacing("blk.0.attn_k.weight", ones(31, 64))}, "attn_k has the shape (31, 64)"),
        ({"edit": replacing("blk.0.ffn_down.weight", ones(64, 64))}, "down matrix has the shape"),
        ({"edit": replacing("blk.0.ffn_up.weight", ones(2, 48, 64))}, "shape (2, 48, 64)"),
        ({"edit": replacing("blk.0.attn_q.bias", ones(3))}, "64 rows and 3 biases"),
        ({"edit": replacing("output_norm.weight", ones(63))}, "last norm has the shape"),
        ({"edit": replacing("output_norm.weight", ones(64) * numpy.nan)}, "finite numbers"),
        ({"edit": replacing("rope_freqs.weight", ones(7))}, "rope_freqs is not 8 positive"),
        ({"metadata": {"llama.block_count": 2**31}}, "lacks the tensor blk.2147483647."),
        ({"metadata": {"llama.attention.head_count": 0}}, "head_count is 0"),
        ({"metadata": {"llama.attention.head_count": "4"}}, "cannot be '4'"),
        ({"metadata": {"llama.attention.layer_norm_rms_epsilon": None}}, "lacks the key"),
        ({"metadata": {"llama.rope.dimension_count": 2**30}}, "of a head's 16 values"),
        ({"model": lambda: gguf_model(vocab_size=300), "metadata": {
            "tokenizer.ggml.tokens": [*"abĠ", *map(str, range(400))],
            "tokenizer.ggml.token_type": None,
        }}, "403 tokens, and weights for 300"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)  # fmt: skip
def test_a_file_that_contradicts_itself_is_called_damaged(write, problem, change, cause):
    message = problem(write(**change | {"model": change.get("model", gguf_model)()}))
    assert "is damaged" in message and cause in message


def test_weights_that_are_not_numbers_are_refused(write, problem):
    assert "not numbers" in problem(
        write(edit=replacing("blk.0.ffn_up.weight", ones(96, 64) * numpy.nan))
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"forward_pass": "llama.cpp"}, "forward_pass asks"), ({"device": "cuda"}, "on a GPU")],
)
def test_options_can_ask_for_llama_cpp(write, problem, no_llama_cpp, options, cause):
    message = problem(write(), **options)
    assert cause in message and install_command() in message


def test_a_build_of_llama_cpp_for_the_gpu_is_preferred(write, problem, no_llama_cpp, monkeypatch):
    monkeypatch.setattr(selection, "has_gpu", lambda: True)
    assert "on a GPU" in problem(write(), device="auto")


def test_a_gpu_that_stays_unused_is_reported(write, load, monkeypatch):
    monkeypatch.setattr(selection, "has_gpu", lambda: False)
    monkeypatch.setattr(selection, "choose_device", lambda _: (torch.device("cuda"), ""))
    facts = load(write(), device="auto").facts
    assert facts.device == "cpu" and "llama.cpp" in facts.gpu_problem


@pytest.mark.slow
@needs_llama_cpp
def test_another_architecture_runs_in_llama_cpp(write, load, problem):
    model = gguf_model("gemma2")
    loaded = load(write(model))
    assert loaded.runner.name == "llama.cpp"
    assert error_of(loaded, model) < 0.03
    assert "99" in problem(write(edit=unknown_format))


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="needs /proc")
def test_the_file_is_not_mapped_once_the_kernel_has_its_weights(write, load):
    loaded = load(path := write(gguf_model("qwen2"), "Q8_0"))
    assert str(path) not in Path("/proc/self/maps").read_text()
    assert logits_of(loaded.runner).isfinite().all()
