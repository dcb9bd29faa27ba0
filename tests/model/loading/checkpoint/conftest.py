from unittest import mock

import pytest
import torch

from samplecord.config.options import ModelOptions
from samplecord.model.loading.checkpoint import cache, loader
from samplecord.model.loading.loader import load_model
from support.families import WINDOW
from support.models import family_tokenizer


@pytest.fixture(autouse=True)
def cache_folder(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setattr(cache, "cache_folder", lambda: folder)
    return folder


@pytest.fixture
def save(tmp_path):
    """Saves a model, in bfloat16 as real ones are, as the one that `load` loads."""

    def save(model, **how):
        model.to(torch.bfloat16).save_pretrained(tmp_path, **how)
        family_tokenizer().save_pretrained(tmp_path)
        return type(model).from_pretrained(tmp_path, dtype=torch.float32)

    return save


@pytest.fixture
def load(tmp_path):
    def load(**options):
        defaults = {"model": str(tmp_path), "device": "cpu", "context_tokens": WINDOW}
        return load_model(ModelOptions(**defaults | options))

    return load


@pytest.fixture
def slow_starts(monkeypatch):
    """A mock that is called whenever a checkpoint is loaded through transformers."""
    spy = mock.Mock(wraps=loader.Pretrained)
    monkeypatch.setattr(loader, "Pretrained", spy)
    return spy
