"""A second start repeats the first without transformers' models, unless something has changed."""

import json
import subprocess
import sys

import pytest
import transformers

from samplecord.model.errors import ModelError
from samplecord.model.loading.checkpoint import record
from support.families import SEQUENCES, make_model, oracle_logits, run_together, worst_error
from support.models import SMOL

pytestmark = pytest.mark.slow

SECOND_START = """
import pathlib, sys
from samplecord.config.options import ModelOptions
from samplecord.model.loading.checkpoint import cache
from samplecord.model.worker.child import load_model
cache.cache_folder = lambda: pathlib.Path(sys.argv[2])
loaded = load_model(ModelOptions(model=sys.argv[1], device="cpu", context_tokens=128))
print(loaded.runner.name, *sys.modules)
"""


def test_a_second_start_imports_neither_configs_nor_models(save, load, tmp_path, cache_folder):
    save(make_model("qwen3"))
    load()
    command = [sys.executable, "-c", SECOND_START, tmp_path, cache_folder]
    runner, *modules = subprocess.check_output(command, text=True).split()
    slow = {"transformers.modeling_utils", "transformers.configuration_utils", "torch._dynamo"}
    assert runner == "kernel" and not slow & {*modules}


def test_the_real_model_starts_the_second_time_as_it_did_the_first(load, slow_starts, tokenizer):
    first, second = load(model=SMOL), load(model=SMOL)
    assert slow_starts.call_count == 1
    assert (second.facts, second.marks) == (first.facts, first.marks)
    assert type(second.tokenizer) is type(tokenizer)
    assert second.tokenizer.backend_tokenizer.to_str() == tokenizer.backend_tokenizer.to_str()
    assert second.tokenizer.chat_template == tokenizer.chat_template


def test_a_changed_checkpoint_is_read_again(save, load, tmp_path):
    save(make_model("mistral sliding"))
    load()
    oracle = save(make_model("mistral sliding", sliding_window=30))
    assert worst_error(run_together(load().runner, SEQUENCES), oracle_logits(oracle)) < 0.02
    (tmp_path / "generation_config.json").write_text('{"eos_token_id": 77}')
    assert 77 in load().marks.end_ids
    (tmp_path / "model.safetensors").write_bytes(b"cut short")
    with pytest.raises(ModelError, match="could not be loaded"):
        load()


def test_other_options_or_versions_are_checked_anew(save, load, slow_starts, monkeypatch):
    save(make_model("qwen3"))
    load()
    assert load(parallel_replies=3, threads=1).facts.options.parallel_replies == 3
    assert slow_starts.call_count == 1
    assert load(context_tokens=64).facts.window == 64
    monkeypatch.setattr(record.transformers, "__version__", f"{transformers.__version__}.1")
    load()
    assert slow_starts.call_count == 3


@pytest.mark.parametrize("damage", ["cut", "wrong"])
def test_a_damaged_record_is_replaced(save, load, slow_starts, cache_folder, damage):
    save(make_model("qwen3"))
    expected = run_together(load().runner, SEQUENCES)
    (path,) = cache_folder.rglob("*.json")
    wrong = json.loads(path.read_bytes())
    wrong["recipe"]["hyperparameters"]["activation"] = "gelu"
    path.write_bytes(path.read_bytes()[:99] if damage == "cut" else json.dumps(wrong).encode())
    assert all(run_together(load().runner, SEQUENCES).equal(expected) for _ in range(2))
    assert slow_starts.call_count == 2


def test_old_records_are_removed(save, load, cache_folder, monkeypatch):
    save(make_model("qwen3"))
    monkeypatch.setattr(record, "_MOST_RECORDS", 2)
    for window in (64, 65, 66):
        load(context_tokens=window)
    assert len([*cache_folder.rglob("*.json")]) == 2
