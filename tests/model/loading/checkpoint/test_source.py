"""What the loader makes of the hub's answers."""

import json
from types import SimpleNamespace

import pytest
from huggingface_hub.errors import EntryNotFoundError

from samplecord.model.errors import ModelError
from samplecord.model.loading import memory
from samplecord.model.loading.checkpoint import source
from support.models import SMOL

GIB = 2**30


@pytest.fixture
def hub(monkeypatch, tokenizer):
    """A hub with the small model's config, a newer commit, and the files put into this dict."""
    sizes = {"config.json": 1}
    cached = source.try_to_load_from_cache

    def ask(name, file):
        if file not in sizes:
            raise EntryNotFoundError(file)
        return SimpleNamespace(commit_hash="newer", size=sizes[file])

    def config_alone(name, file):
        return cached(name, file) if file == "config.json" else None

    monkeypatch.setattr(source, "_ask_hub", ask)
    monkeypatch.setattr(source, "try_to_load_from_cache", config_alone)
    return sizes


@pytest.mark.parametrize(
    ("options", "needed"),
    [({}, "32.5"), ({"weights": "q4_0"}, "9.5"), ({"forward_pass": "transformers"}, "64.5")],
)
def test_a_model_that_will_not_fit_is_refused_before_its_download(
    hub, load, monkeypatch, options, needed
):
    hub["model.safetensors"] = 32 * GIB
    monkeypatch.setattr(memory, "memory_bytes", lambda: 8 * GIB)
    with pytest.raises(ModelError, match=f"needs at least {needed} GiB"):
        load(model=SMOL, **options)


def test_the_size_of_shards_comes_from_their_index(hub, monkeypatch, tmp_path):
    index = {"metadata": {"total_size": 7 * GIB}, "weight_map": {"a": "1.st", "b": "2.st"}}
    (tmp_path / "index").write_text(json.dumps(index))
    monkeypatch.setattr(source, "hf_hub_download", lambda name, file: tmp_path / "index")
    hub["model.safetensors.index.json"] = 100
    assert source.Source(SMOL, offline=False).download_bytes() == 7 * GIB
    monkeypatch.setattr(source, "try_to_load_from_cache", lambda name, file: "here")
    assert source.Source(SMOL, offline=False).download_bytes() == 0


def test_a_newer_commit_counts_unless_offline(hub):
    assert not source.Source(SMOL, offline=False).is_latest()
    assert source.Source(SMOL, offline=True).is_latest()


def test_a_name_that_the_hub_does_not_allow(load):
    with pytest.raises(ModelError, match="Check its spelling"):
        load(model="two--dashes/model")
