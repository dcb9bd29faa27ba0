"""Building and keeping the kernel, with real compilers and a stand-in for its source."""

import sys
from pathlib import Path

import pytest

from samplecord.model.forward.cpu import compiler


@pytest.fixture(autouse=True)
def sources(tmp_path, monkeypatch):
    folder = tmp_path / "sources"
    folder.mkdir()
    (folder / "kernel.c").write_text('#include "answer.h"\nint answer(void) { return ANSWER; }\n')
    (folder / "answer.h").write_text("#define ANSWER 42\n")
    monkeypatch.setattr(compiler, "_SOURCE_FOLDER", folder)
    monkeypatch.setattr(compiler, "_load", compiler._load.__wrapped__)
    monkeypatch.setattr(compiler.platformdirs, "user_cache_path", lambda name: tmp_path)
    return folder


def test_a_changed_header_is_compiled_again(sources):
    assert compiler.load_kernel().answer() == 42
    (sources / "answer.h").write_text("#define ANSWER 43\n")
    assert compiler.load_kernel().answer() == 43


def test_the_kernel_is_compiled_once_and_a_doubtful_copy_is_passed_over(tmp_path, monkeypatch):
    library = Path(compiler.load_kernel()._name)
    built = library.stat().st_ino
    compiler.load_kernel()
    assert [*library.parent.iterdir()] == [library] and library.stat().st_ino == built
    library.parent.chmod(0o777)
    assert Path(compiler.load_kernel()._name) != library
    damaged = tmp_path / "other" / "kernels" / library.name
    damaged.parent.mkdir(0o700, parents=True)
    damaged.write_text("cut short")
    monkeypatch.setattr(compiler.platformdirs, "user_cache_path", lambda name: tmp_path / "other")
    assert Path(compiler.load_kernel()._name) != damaged


@pytest.fixture(params=["missing", "without headers"])
def no_system_compiler(request, tmp_path, monkeypatch):
    if request.param == "without headers":
        (tmp_path / "cc").write_text("#!/bin/sh\necho 'math.h: No such file' >&2\nexit 1\n")
        (tmp_path / "cc").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CC", raising=False)


def test_with_no_compiler_at_all_the_error_gives_the_command(no_system_compiler, monkeypatch):
    monkeypatch.setitem(sys.modules, "ziglang", None)
    with pytest.raises(compiler.CompilerError, match=r"run: .*python.* -m pip install ziglang$"):
        compiler.load_kernel()
