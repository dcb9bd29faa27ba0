"""The wheel holds every package, and importing a module does nothing."""

import sys
import tomllib
from pathlib import Path

import pytest

from support.command_line import run

ROOT = Path(__file__).parents[1]
FOLDERS = ("bot", "config", "model", "strategies")
SOURCES = sorted(path.relative_to(ROOT) for top in FOLDERS for path in (ROOT / top).rglob("*.py"))

IMPORT_ALL = """
import importlib, logging, os, signal, sys, threading
import torch

def state():
    handlers = logging.getLogger().handlers[:], signal.getsignal(signal.SIGTERM), sys.stdout
    tensors = torch.get_num_threads(), torch.is_grad_enabled()
    return threading.active_count(), os.listdir(), handlers, tensors

before = state()
for name in sys.argv[1:]:
    try:
        importlib.import_module(name)
    except ModuleNotFoundError as error:
        assert error.name == "ray", error
    assert state() == before, name
"""


def package_of(path):
    return ".".join(["samplecord", *path.parent.parts])


def test_every_package_is_in_the_wheel():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    assert set(project["tool"]["setuptools"]["packages"]) == set(map(package_of, SOURCES))


@pytest.mark.slow
def test_importing_does_nothing(tmp_path):
    modules = [f"{package_of(path)}.{path.stem}".removesuffix(".__init__") for path in SOURCES]
    ran = run(tmp_path, *modules, program=[sys.executable, "-c", IMPORT_ALL])
    assert (ran.returncode, ran.stdout, ran.stderr) == (0, "", "")
