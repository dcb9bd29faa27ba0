import pytest

from samplecord.config.options import ModelOptions
from samplecord.model.errors import ModelError
from samplecord.model.loading.gguf import selection
from samplecord.model.loading.loader import load_model
from support.gguf_files import write_tiny_gguf


@pytest.fixture(scope="session")
def tiny_bytes(tmp_path_factory):
    return write_tiny_gguf(
        tmp_path_factory.mktemp("gguf") / "tiny.gguf", format="Q8_0"
    ).read_bytes()


@pytest.fixture
def write(tmp_path):
    return lambda *given, **more: write_tiny_gguf(tmp_path / "tiny.gguf", *given, **more)


@pytest.fixture
def load():
    def load(model, offline=False, **options):
        small = {"device": "cpu", "threads": 1, "context_tokens": 256, "cache_megabytes": 1}
        return load_model(ModelOptions(model=str(model), **small | options), offline)

    return load


@pytest.fixture
def problem(load):
    """The one line with which a model is refused."""

    def problem(model, **options):
        with pytest.raises(ModelError) as raised:
            load(model, **options)
        assert str(raised.value).isprintable()
        return str(raised.value)

    return problem


@pytest.fixture
def no_llama_cpp(monkeypatch):
    monkeypatch.setattr(selection, "is_installed", lambda: False)
