import random
import sys

import pytest
import torch

from samplecord.strategies import Registry
from support.plugins import write_plugin

LOGITS = torch.tensor([0.5, 0.3, 0.2]).log()


def survivors(registry, text):
    return int(registry.parse(text).start().probabilities(LOGITS).count_nonzero())


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Lay a plugin out as pip would, and return its module's file."""
    site = tmp_path / "site"
    site.mkdir()
    monkeypatch.syspath_prepend(site)
    names = []

    def install(name, *change):
        names.append(name)
        record = site / f"{name}-1.dist-info"
        record.mkdir()
        (record / "METADATA").write_text(f"Name: {name}\nVersion: 1\n")
        (record / "entry_points.txt").write_text(f"[samplecord]\n{name} = {name}\n")
        return write_plugin(site / f"{name}.py", *change)

    yield install
    for name in names:
        sys.modules.pop(name, None)


def test_plugins_come_from_entry_points_files_and_a_folder(tmp_path, install):
    install("packaged", '"cutoff"', '"one"')
    file = write_plugin(tmp_path / "file.py", '"cutoff"', '"two"')
    in_folder = write_plugin(tmp_path / "folder" / "Third.PY", '"cutoff"', '"three"')
    for skipped in ("_draft.py", ".#third.py", "notes.txt"):
        in_folder.with_name(skipped).write_text("not Python at all")
    registry = Registry.discover([file, in_folder], in_folder.parent)
    assert registry.failures == []
    for name, supplier in {"one": "packaged", "two": "file.py", "three": "Third.PY"}.items():
        assert survivors(registry, f"{name}(0.25)") == 2
        assert registry.suppliers[name].source.name == supplier


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows(tmp_path, encoding):
    file = write_plugin(tmp_path / "plugin.py", "\n", " \r\n", encoding)
    assert survivors(Registry.discover([file]), "cutoff(0.4)") == 1


def test_a_file_cannot_shadow_a_module(tmp_path):
    assert "cutoff" in Registry.discover([write_plugin(tmp_path / "random.py")]).steps
    assert sys.modules["random"] is random


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("from pydantic", "from pydantik", "No module named 'pydantik' (line 1)"),
        ("class Cutoff(Step):", "class Cutoff(Step)", "line 4"),
        ("@hookimpl", "raise SystemExit(1)\n@hookimpl", "SystemExit"),
        ("def sampling_steps", "def sampling_step", "Did you mean sampling_steps?"),
        ("@hookimpl\n", "", "marked with @hookimpl"),
        ("sampling_steps()", "sampling_steps(app)", "sampling_steps"),
        ("return [Cutoff]", "return 1 / 0", "ZeroDivisionError: division by zero (line 14)"),
        ("return [Cutoff]", "pass", "returned no steps"),
        ("return [Cutoff]", "return Cutoff", "a list of Step classes"),
        ("return [Cutoff]", "return [Cutoff()]", "not a Step class"),
        ("return [Cutoff]", "return [Cutoff, Cutoff]", "two steps called cutoff"),
        ('"cutoff"', '"top_k"', "top_k is already taken (built-in)"),
        ('"cutoff"', '"Cut Off"', "lower-case letters"),
        ('name = "cutoff"', "", "Cutoff needs a name"),
        ("def apply", "def aply", "no apply() method"),
    ],
)
def test_a_broken_plugin_is_reported_by_name_and_the_others_load(tmp_path, old, new, reason):
    write_plugin(tmp_path / "broken.py", old, new)
    write_plugin(tmp_path / "sound.py", '"cutoff"', '"sound"')
    registry = Registry.discover(folder=tmp_path)
    ((name, problem),) = registry.failures
    assert name == "broken.py" and reason in problem and "\n" not in problem
    assert "cutoff" not in registry.steps
    assert survivors(registry, "top_k(2) -> sound(0.5)") == 1


def test_a_broken_package_and_a_missing_file_do_not_stop_later_ones(tmp_path, install):
    install("a_broken", "from pydantic", "from pydantik")
    install("b_sound")
    registry = Registry.discover([tmp_path / "missing.py"])
    assert [name for name, _ in registry.failures] == ["a_broken", "missing.py"]
    assert survivors(registry, "cutoff(0.4)") == 1


@pytest.mark.parametrize("packaged", [False, True])
def test_a_reload_takes_new_code_and_keeps_the_old_if_the_new_fails(tmp_path, install, packaged):
    file = install("edited") if packaged else write_plugin(tmp_path / "edited.py")
    files = [] if packaged else [file]
    first = Registry.discover(files)
    # Of the same length and within the same second, which Python's bytecode cache cannot see.
    write_plugin(file, ">=", "<=")
    second = first.reloaded(files, None)
    write_plugin(file, ">=", "> >")
    third = second.reloaded(files, None)

    assert [survivors(version, "cutoff(0.4)") for version in (first, second, third)] == [1, 2, 2]
    assert "The earlier version stays. SyntaxError" in third.failures[0][1]
    versions = [version.fingerprints(version.parse("cutoff")) for version in (first, second, third)]
    assert versions[0] != versions[1] == versions[2]
    # The worker is given the code that the bot has. A package it can only keep while it runs.
    assert survivors(Registry(third.sources, second if packaged else None), "cutoff(0.4)") == 2


def test_an_edit_cannot_take_a_name_from_a_plugin_that_has_it(tmp_path):
    write_plugin(tmp_path / "a.py", '"cutoff"', '"mine"')
    write_plugin(tmp_path / "b.py")
    registry = Registry.discover(folder=tmp_path)
    write_plugin(tmp_path / "a.py", ">=", "<=")
    registry = registry.reloaded([], tmp_path)
    assert [name for name, _ in registry.failures] == ["a.py"]
    assert survivors(registry, "cutoff(0.4)") == survivors(registry, "mine(0.4)") == 1
