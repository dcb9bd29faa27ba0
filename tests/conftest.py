import os

import hypothesis
import pytest
import torch
import transformers

from samplecord.strategies import Registry, Vocabulary
from support.models import SMOL, save_tiny_model
from support.replies import TRICK_STEPS

# These need real servers or Chromium: see `make test-integration` and `make test-browser`.
collect_ignore = ["integration", "bot/web/playground/browser"]
pytest_plugins = ["support.discord_bot"]

# The tests expect English, whatever the shell's locale.
os.environ["LANGUAGE"] = "en"

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A test that needs the real model or its tokenizer is slow, whether it says so or not."""
    for item in items:
        if {"tokenizer", "oracle", "worker"} & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def registry():
    return Registry.discover(files=[TRICK_STEPS])


@pytest.fixture(scope="session")
def tokenizer():
    return transformers.AutoTokenizer.from_pretrained(SMOL)


@pytest.fixture(scope="session")
def vocabulary(tokenizer):
    return Vocabulary.from_tokenizer(tokenizer)


@pytest.fixture(scope="session")
def oracle():
    """The real model as transformers runs it. Left to itself it would load in bfloat16."""
    return transformers.AutoModelForCausalLM.from_pretrained(SMOL, dtype=torch.float32)


@pytest.fixture(scope="session")
def tiny_folder(tmp_path_factory, tokenizer):
    """A model folder that loads and runs in no time, with the real model's tokenizer."""
    return save_tiny_model(tmp_path_factory.mktemp("tiny"), tokenizer)
