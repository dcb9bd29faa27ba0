"""The fast forward passes, with transformers in float32 as the oracle."""

import shutil
from unittest import mock

import pytest
import torch

from samplecord.config.options import ModelOptions
from samplecord.model.forward import torch_runner
from samplecord.model.forward.cpu.kernel_runner import KernelRunner
from samplecord.model.forward.cpu.packing import exact_dtype
from samplecord.model.forward.runner import ForwardChunk
from samplecord.model.forward.torch_runner import TorchRunner
from samplecord.model.forward.transformers_runner import TransformersRunner
from support.families import (
    MODELS,
    SEQUENCES,
    VOCAB,
    WINDOW,
    make_model,
    oracle_logits,
    run_together,
    worst_error,
)
from support.models import architecture_of, tiny_model
from support.replies import request, run_engine

pytestmark = pytest.mark.slow

needs_compiler = pytest.mark.skipif(not shutil.which("cc"), reason="no C compiler")
KERNEL = pytest.param("kernel", marks=needs_compiler)

OPTIONS = ModelOptions(cache_megabytes=1, parallel_replies=8)
# The most that a logit may be off, as a share of the logits' standard deviation. A greedy token
# can therefore differ only where the best two are within twice that.
MARGIN = {"kernel": 0.02, "torch": 0.0005}


def runner_of(path, model, options=OPTIONS, threads=2):
    if path == "kernel":
        return KernelRunner(architecture_of(model), options, WINDOW, threads)
    return TorchRunner(architecture_of(model), options, WINDOW)


@pytest.mark.parametrize("path", [KERNEL, "torch"])
@pytest.mark.parametrize("name", MODELS)
def test_whole_and_alone_or_chunked_and_batched_equal_transformers(name, path):
    model = make_model(name)
    expected, runner = oracle_logits(model), runner_of(path, model)
    alone = torch.cat([run_together(runner, [tokens]) for tokens in SEQUENCES])
    together = run_together(runner, SEQUENCES, chunks=(1, 13, 1, 2, 37))
    assert max(worst_error(alone, expected), worst_error(together, expected)) < MARGIN[path]
    assert path == "torch" or together.equal(alone)


@pytest.mark.parametrize("path", [KERNEL, "torch"])
@pytest.mark.parametrize("stored", [torch.bfloat16, torch.float16, torch.float32])
def test_weights_are_not_rounded(stored, path):
    model = make_model("llama biases", stored)
    assert exact_dtype(model.lm_head.weight) == stored
    logits = run_together(runner_of(path, model), SEQUENCES)
    assert worst_error(logits, oracle_logits(model)) < MARGIN[path]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("name", ["llama biases", "qwen3 sliding", "gemma3"])
def test_the_gpu_code_in_16_bits_is_as_close_as_transformers_in_16_bits(name, dtype):
    model = make_model(name)
    expected = oracle_logits(model)
    runner = TorchRunner(architecture_of(model), OPTIONS, WINDOW, dtype=dtype)
    ours = run_together(runner, SEQUENCES, chunks=(1, 13, 37))
    theirs = oracle_logits(model.to(dtype))
    assert (ours - expected).std() < 1.5 * (theirs - expected).std()


def test_the_gpu_code_never_reads_a_value_back():
    """The meta device has no values, and refuses to mix with tensors left on the CPU."""
    architecture = architecture_of(make_model("gemma3"))
    runner = TorchRunner(architecture, OPTIONS, WINDOW, torch.device("meta"), torch.float16)
    logits = runner.forward([ForwardChunk(runner.new_state(), tokens) for tokens in SEQUENCES])
    assert (logits.device.type, logits.shape) == ("meta", (len(SEQUENCES), VOCAB))


@needs_compiler
def test_the_thread_count_changes_no_bit():
    model = make_model("qwen3")
    one, five = (run_together(runner_of("kernel", model, threads=n), SEQUENCES) for n in (1, 5))
    assert one.equal(five)


@pytest.mark.parametrize("path", [KERNEL, "torch"])
def test_forks_share_pages_and_do_not_disturb_each_other(path):
    model, (_, other, tokens, _) = make_model("qwen2 sliding"), SEQUENCES
    runner = runner_of(path, model)
    runner.pool.memory.fill_(torch.nan)
    state = runner.new_state()
    assert not len(runner.forward([ForwardChunk(state, tokens[:50], 0)]))
    fork = state.fork(40)
    assert runner.pool.used_bytes == state.nbytes
    state.rewind(35)
    first = runner.forward([ForwardChunk(state, other, len(other))])
    second = runner.forward(
        [ForwardChunk(fork, tokens[40:], 60), ForwardChunk(runner.new_state(), tokens[:60], 0)]
    )
    assert worst_error(first, oracle_logits(model, [tokens[:35] + other])[35:]) < MARGIN[path]
    assert worst_error(second, oracle_logits(model, [tokens])[40:]) < MARGIN[path]


@pytest.mark.parametrize("path", [KERNEL, "torch"])
def test_chunks_out_of_bounds_are_refused_and_change_no_state(path):
    runner = runner_of(path, make_model("llama tied"))
    good = runner.new_state()
    for tokens, outputs in [([VOCAB], 1), ([-1], 1), ([1] * (WINDOW + 1), 1), ([1], 2)]:
        with pytest.raises(ValueError):
            runner.forward(
                [ForwardChunk(good, [1, 2]), ForwardChunk(runner.new_state(), tokens, outputs)]
            )
    assert good.tokens == []


@pytest.mark.parametrize("prompt_length", [28, 32, 33])
def test_longrope_equals_transformers_on_both_sides_of_the_original_window(
    tokenizer, prompt_length
):
    rope = {"rope_type": "longrope", "short_factor": [1.0] * 4, "long_factor": [4.0] * 4}
    model = tiny_model(
        tokenizer,
        "phi3",
        vocab_size=VOCAB,
        original_max_position_embeddings=32,
        rope_parameters=rope,
    )
    runner, tokens = TransformersRunner(model), SEQUENCES[2]
    state = runner.new_state()
    for length in range(prompt_length, 38):
        logits = runner.forward([ForwardChunk(state, tokens[len(state.tokens) : length])])
        assert worst_error(logits, oracle_logits(model, [tokens[:length]])[-1:]) < MARGIN["torch"]


def test_a_cpu_without_prepacking_runs_on_plain_products():
    model = make_model("qwen3")
    with mock.patch.object(torch_runner.torch.ops, "quantized", object()):
        logits = run_together(runner_of("torch", model), SEQUENCES)
    assert worst_error(logits, oracle_logits(model)) < MARGIN["torch"]


CHAT = [
    "Hi",
    "Repeat this twice: the quick brown fox jumps over the lazy dog.",
    "Explain in a few words why the sky is blue by day and red in the evening. " * 3,
]


@needs_compiler
def test_the_real_model_is_within_the_margin_of_float32(smol_engine, oracle, tokenizer):
    sequences = [tokenizer.encode(text) for text in CHAT]
    logits = run_together(smol_engine._scheduler.runner, sequences, chunks=(1, 13, 37))
    expected = oracle_logits(oracle, sequences)
    divergence = torch.kl_div(logits.log_softmax(1), expected.log_softmax(1), log_target=True)
    assert smol_engine._scheduler.runner.name == "kernel"
    assert divergence.sum(1).mean() < 1e-4
    assert worst_error(logits, expected) < MARGIN["kernel"]


@needs_compiler
def test_a_seed_gives_the_real_model_s_reply_batched_chunked_cached_or_drafted(
    smol_engine, monkeypatch
):
    pipelines = ["top_p(0.9)", "temperature(0.4) -> mirostat(3)", "xtc(0.5) -> top_k(9)"]
    requests = [
        request(text, conversation=text, pipeline=pipeline, max_tokens=24)
        for text, pipeline in zip(CHAT, pipelines, strict=True)
    ]
    batch = smol_engine._scheduler

    def run(groups, caching, **options):
        monkeypatch.setattr(batch, "_caching", caching)
        monkeypatch.setattr(batch, "_options", ModelOptions(**options))
        with mock.patch.object(batch.runner, "forward", wraps=batch.runner.forward) as forward:
            ends = [outcome.end for group in groups for outcome in run_engine(smol_engine, *group)]
        return [end.token_ids for end in ends], forward.call_count, ends[-1].cached_tokens

    one_by_one = [[asked] for asked in requests]
    plain, passes, _ = run(one_by_one, False, speculate=False)
    batched, _, _ = run([requests], True, chunk_tokens=17)
    drafted, fewer_passes, cached = run(one_by_one, True)
    assert plain == batched == drafted
    assert fewer_passes < passes and cached > 50
