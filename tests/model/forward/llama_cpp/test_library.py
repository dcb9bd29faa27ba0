import shlex
import sys
import tomllib
from pathlib import Path

import pytest

from samplecord.config.options import ModelOptions
from samplecord.model.errors import ModelError
from samplecord.model.forward.llama_cpp import library
from samplecord.model.forward.llama_cpp.runner import LlamaCppRunner


def test_the_command_installs_the_extra_into_this_python():
    project = tomllib.loads((Path(__file__).parents[4] / "pyproject.toml").read_text())["project"]
    expected = [sys.executable, "-m", "pip", "install"]
    expected += project["optional-dependencies"]["llama-cpp"]
    assert shlex.split(library.install_command()) == expected


@pytest.mark.parametrize("source", ["", "raise RuntimeError('Failed to load shared library')"])
def test_an_old_or_broken_install_gets_the_command(tmp_path, monkeypatch, source):
    (tmp_path / "llama_cpp.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    # The first call records what to put back.
    monkeypatch.setitem(sys.modules, "llama_cpp", None)
    monkeypatch.delitem(sys.modules, "llama_cpp")
    library.load_library.cache_clear()
    assert not library.has_gpu()
    with pytest.raises(ModelError, match="cannot be imported") as raised:
        LlamaCppRunner(Path("model.gguf"), ModelOptions(), 64, 1)
    assert library.install_command() in str(raised.value)
