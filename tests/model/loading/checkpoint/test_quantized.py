"""The key `weights`, with the gguf package's rounding and transformers as the oracle."""

from unittest import mock

import gguf
import pytest
import torch
from safetensors import SafetensorError

from samplecord.model.loading.checkpoint import cache, quantized
from support.families import SEQUENCES, make_model, oracle_logits, run_together

pytestmark = pytest.mark.slow


@pytest.fixture
def roundings(monkeypatch):
    """A mock that is called whenever a checkpoint is quantised."""
    spy = mock.Mock(wraps=quantized._quantized)
    monkeypatch.setattr(quantized, "_quantized", spy)
    return spy


def logits_of(loaded):
    return run_together(loaded.runner, SEQUENCES)


def rounded(model, block_format):
    for name, weight in model.named_parameters():
        if weight.ndim == 2:
            kind = gguf.GGMLQuantizationType[block_format if ".layers." in name else "Q8_0"]
            blocks = gguf.quantize(weight.detach().numpy(), kind)
            weight.data = torch.from_numpy(gguf.dequantize(blocks, kind))
    return model


@pytest.mark.parametrize("name", ["llama biases", "phi3 sliding", "gemma3"])
@pytest.mark.parametrize(
    ("options", "block_format"), [({"weights": "q4_0"}, "Q4_0"), ({"int8_weights": True}, "Q8_0")]
)
def test_it_runs_the_rounded_model(save, load, slow_starts, name, options, block_format):
    expected = oracle_logits(rounded(save(make_model(name)), block_format))
    first, second = load(**options), load(**options)
    assert (first.runner.name, first.facts.weights) == ("kernel", block_format)
    # What remains comes from the kernel's 8-bit activations.
    assert (logits_of(first) - expected).std() / expected.std() < 0.05
    assert logits_of(second).equal(logits_of(first)) and slow_starts.call_count == 1


def test_other_options_share_the_copy_and_a_new_checkpoint_replaces_it(
    save, load, roundings, cache_folder
):
    save(make_model("qwen3"))
    old = logits_of(load(weights="q8_0"))
    load(int8_weights=True, context_tokens=64)
    assert roundings.call_count == 1
    save(make_model("qwen3", initializer_range=0.1))
    assert not logits_of(load(weights="q8_0")).equal(old)
    assert len([*cache_folder.rglob("*.safetensors")]) == 1


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:-1],
        lambda data: data[:-5] + bytes([data[-5] ^ 1]) + data[-4:],
        lambda data: data.replace(b"Q4_0", b"Q4_1", 1),
    ],
)
def test_a_damaged_copy_is_made_again(save, load, roundings, cache_folder, damage):
    save(make_model("qwen3"))
    expected = logits_of(load(weights="q4_0"))
    (path,) = cache_folder.rglob("*.safetensors")
    path.write_bytes(damage(path.read_bytes()))
    assert all(logits_of(load(weights="q4_0")).equal(expected) for _ in range(2))
    assert roundings.call_count == 2


def test_a_cache_that_cannot_be_written_only_costs_time(save, load, monkeypatch, tmp_path, caplog):
    save(make_model("qwen3"))
    expected = logits_of(load(weights="q4_0"))
    # Permissions would not stop root.
    monkeypatch.setattr(cache, "cache_folder", lambda: tmp_path / "config.json")
    assert logits_of(load(weights="q4_0")).equal(expected)
    assert "next start will be as slow" in caplog.text


def test_a_full_disk_leaves_no_part_of_a_copy(save, load, monkeypatch, cache_folder):
    def fill_disk(tensors, path, notes):
        path.write_bytes(b"a part")
        raise SafetensorError("No space left on device")

    save(make_model("qwen3"))
    monkeypatch.setattr(quantized, "save_file", fill_disk)
    assert load(weights="q4_0").facts.weights == "Q4_0"
    assert not any(path.stat().st_size for path in (cache_folder / "weights").iterdir())


def test_other_passes_say_that_they_do_not_quantise(save, load, roundings, caplog):
    save(make_model("qwen3"))
    assert load(weights="q4_0", forward_pass="torch").facts.weights == "F32"
    assert "not quantised" in caplog.text and not roundings.called
