import pytest

from samplecord.config.options import ModelOptions
from samplecord.model.engine.engine import Engine
from samplecord.model.loading.loader import load_model
from support.models import SMOL


@pytest.fixture(scope="session")
def make_engine(registry):
    def make(model, clock=lambda: 0.0, **options):
        """The clock stands still, so that a busy machine does not make a reply count as slow."""
        options = ModelOptions(model=str(model), device="cpu", **options)
        return Engine(load_model(options), registry, clock=clock)

    return make


@pytest.fixture(scope="session")
def smol_engine(make_engine):
    return make_engine(SMOL)


@pytest.fixture(scope="session")
def tiny_engine(make_engine, tiny_folder):
    return make_engine(tiny_folder)
