"""Imports run one way, and importing does nothing."""

import ast
import importlib.util
import sys
import tomllib
from pathlib import Path

from support.command_line import run

ROOT = Path(__file__).parents[1]
MAY_IMPORT = {
    "bot": {"bot", "model", "strategies", "config"},
    "model": {"model", "strategies", "config"},
    "strategies": {"strategies"},
    "config": {"config"},
}
SOURCES = sorted(
    path.relative_to(ROOT) for top in MAY_IMPORT for path in (ROOT / top).rglob("*.py")
)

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


def imports_of(path):
    for node in ast.walk(ast.parse((ROOT / path).read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            relative = "." * node.level + (node.module or "")
            module = importlib.util.resolve_name(relative, package_of(path))
            yield from (f"{module}.{alias.name}" for alias in node.names)


def test_imports_run_one_way():
    for path in SOURCES:
        for library, layer, *_ in (f"{name}.".split(".") for name in imports_of(path)):
            assert library != "samplecord" or layer in MAY_IMPORT[path.parts[0]], path
            assert library != "discord" or path.parts[:2] == ("bot", "discord"), path
            assert library != "transformers" or path.parts[0] == "model", path


def test_every_package_is_in_the_wheel():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    assert set(project["tool"]["setuptools"]["packages"]) == set(map(package_of, SOURCES))


def test_importing_does_nothing(tmp_path):
    modules = [f"{package_of(path)}.{path.stem}".removesuffix(".__init__") for path in SOURCES]
    ran = run(tmp_path, *modules, program=[sys.executable, "-c", IMPORT_ALL])
    assert (ran.returncode, ran.stdout, ran.stderr) == (0, "", "")
