"""Which forward pass a checkpoint gets, with transformers in float32 as the oracle."""

import copy
from unittest import mock

import pytest
import torch
import transformers
from transformers.models.llama.modeling_llama import LlamaMLP

from samplecord.model.loading.checkpoint import fast_path
from support.families import (
    GEMMA,
    MODELS,
    SEQUENCES,
    WINDOW,
    make_model,
    oracle_logits,
    run_together,
    worst_error,
)

pytestmark = pytest.mark.slow


def assert_both_starts_equal_transformers(load, oracle, slow_starts):
    first, second = load(), load()
    logits = run_together(first.runner, SEQUENCES)
    assert (first.runner.name, first.facts.weights, slow_starts.call_count) == ("kernel", "BF16", 1)
    assert worst_error(logits, oracle_logits(oracle)) < 0.02
    assert run_together(second.runner, SEQUENCES).equal(logits)
    assert (second.facts, second.marks) == (first.facts, first.marks)


@pytest.mark.parametrize("name", MODELS)
def test_every_family_gets_the_kernel_at_both_starts(save, load, slow_starts, name):
    assert_both_starts_equal_transformers(load, save(make_model(name)), slow_starts)


def test_a_checkpoint_in_shards(save, load, slow_starts, tmp_path):
    oracle = save(make_model("llama biases"), max_shard_size="10KB")
    assert len([*tmp_path.glob("*.safetensors")]) > 2
    assert_both_starts_equal_transformers(load, oracle, slow_starts)


def test_the_text_model_of_a_gemma_that_sees_pictures(save, load, slow_starts):
    # The root of 96, which scales the embedding, is far from any bfloat16.
    text = make_model("gemma3", hidden_size=96).config.to_dict() | copy.deepcopy(GEMMA)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "image_size": 28, "patch_size": 14}
    vision = sizes | {"num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.Gemma3Config(
        text_config=text, vision_config=vision, mm_tokens_per_image=4, initializer_range=0.2
    )
    oracle = save(transformers.AutoModelForCausalLM.from_config(config))
    assert_both_starts_equal_transformers(load, oracle, slow_starts)
    assert load(weights="q4_0").facts.weights == load(weights="q4_0").facts.weights == "Q4_0"
    assert slow_starts.call_count == 2


def test_pickled_weights_get_the_kernel_too(save, load, tmp_path):
    oracle = save(make_model("qwen3"))
    (tmp_path / "model.safetensors").unlink()
    torch.save(oracle.state_dict(), tmp_path / "pytorch_model.bin")
    assert [load().runner.name for _ in range(2)] == ["kernel", "kernel"]


@pytest.mark.parametrize(
    ("name", "config", "options", "runner", "reason"),
    [
        ("qwen3", {}, {"forward_pass": "torch"}, "torch", ""),
        ("qwen3", {}, {"dtype": "bfloat16"}, "torch", ""),
        ("qwen3", {}, {"forward_pass": "transformers"}, "transformers", ""),
        ("llama tied", {"intermediate_size": 50}, {}, "torch", ""),
        ("llama tied", {"hidden_act": "gelu"}, {}, "transformers", "its activation is gelu"),
        ("gemma3", {"final_logit_softcapping": 3.0}, {}, "transformers", "softcapping"),
        ("phi3 partial longrope", {}, {"context_tokens": WINDOW + 1}, "transformers", "over 128"),
    ],
)
def test_each_pass_is_chosen_only_for_what_it_implements(
    save, load, caplog, name, config, options, runner, reason
):
    save(make_model(name, **config))
    assert [load(**options).runner.name for _ in range(2)] == [runner, runner]
    assert reason in caplog.text and "slower forward pass" not in caplog.text


def test_windows_does_without_the_kernel(save, load, monkeypatch, caplog):
    save(make_model("qwen3"))
    monkeypatch.setattr(fast_path, "sys", mock.Mock(platform="win32"))
    assert load().runner.name == "torch"
    assert "slower forward pass" not in caplog.text


@pytest.mark.parametrize("weights", ["stored", "q4_0"])
def test_a_pass_that_disagrees_with_transformers_is_not_used(
    save, load, monkeypatch, caplog, weights
):
    save(make_model("llama tied"))
    forward, factor = LlamaMLP.forward, 1.1 if weights == "stored" else -1
    monkeypatch.setattr(LlamaMLP, "forward", lambda self, x: factor * forward(self, x))
    assert load(weights=weights).runner.name == "transformers"
    assert "logits are off by" in caplog.text


def test_a_kernel_that_failed_is_tried_again_at_the_next_start(save, load):
    save(make_model("qwen3"))
    with mock.patch.object(fast_path, "KernelRunner", side_effect=OSError("no compiler")):
        assert load().runner.name == "torch"
    assert load().runner.name == "kernel"
