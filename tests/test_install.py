"""deploy/install.py, in a checkout whose installation must fail."""

import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.fixture
def checkout(tmp_path):
    (tmp_path / "deploy").mkdir()
    for name in ("deploy/install.py", "constraints.txt"):
        shutil.copy(ROOT / name, tmp_path / name)
    (tmp_path / "pyproject.toml").write_text('[build-system]\nrequires = ["torch==0"]\n')
    return tmp_path


@pytest.mark.parametrize("version", [(3, 9, 0), (3, 15, 0)])
def test_a_python_without_the_pinned_torch_is_refused_with_what_to_run(
    checkout, monkeypatch, version
):
    main = runpy.run_path(str(checkout / "deploy/install.py"))["main"]
    with monkeypatch.context() as patch, pytest.raises(SystemExit) as raised:
        patch.setattr(sys, "version_info", version)
        main()
    assert raised.match(rf"this is 3\.{version[1]}\..*(make PYTHON=python3|py -3)\.1\d")
    assert not (checkout / ".venv").exists()


@pytest.mark.parametrize(
    ("exit_code", "extras"), [(0, "test"), (1, "test,compiler"), (None, "test,compiler")]
)
def test_a_compiler_is_installed_only_where_none_works(checkout, monkeypatch, exit_code, extras):
    if exit_code is not None:
        (checkout / "cc").write_text(f"#!/bin/sh\nexit {exit_code}\n")
        (checkout / "cc").chmod(0o755)
    monkeypatch.setenv("PATH", str(checkout))
    monkeypatch.delenv("CC", raising=False)
    assert runpy.run_path(str(checkout / "deploy/install.py"))["extras"]() == extras


@pytest.mark.slow
def test_a_foreign_environment_is_replaced_and_a_failure_shows_pips_words(checkout):
    (checkout / ".venv").mkdir()
    (checkout / ".venv/.installed").touch()
    ran = subprocess.run(
        [sys.executable, checkout / "deploy/install.py"],
        env=os.environ | {"PIP_NO_INDEX": "1"},
        capture_output=True,
        text=True,
    )
    assert (ran.returncode, ran.stdout) == (1, "")
    assert "Replacing .venv" in ran.stderr and "torch==0" in ran.stderr
    assert (checkout / ".venv/.half-built").exists()
    assert not (checkout / ".venv/.installed").exists()
