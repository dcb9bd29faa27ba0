import subprocess
import sys

import pytest

from samplecord.bot.cli.errors import UsageError
from samplecord.bot.cli.lab.plugin import check_plugin, write_package
from support.command_line import run


@pytest.mark.slow
def test_a_new_plugin_installs_and_passes_its_tests(tmp_path):
    assert run(tmp_path, "plugin", "new", "Odd-One").returncode == 0
    folder, python = tmp_path / "Odd-One", [sys.executable, "-m"]
    offline = ["--no-index", "--no-build-isolation", "--disable-pip-version-check", "--quiet"]
    tested = subprocess.run([*python, "pytest", "-q"], cwd=folder, capture_output=True, text=True)
    assert "2 passed" in tested.stdout, tested.stdout
    site = tmp_path / "site"
    subprocess.run([*python, "pip", "install", *offline, "--target", site, folder], check=True)
    ran = run(tmp_path, "try", "odd_one(1)", "--logits", "a=9, b=1", PYTHONPATH=str(site))
    assert (ran.returncode, ran.stderr) == (0, "")
    assert "b (drawn)" in ran.stdout


@pytest.mark.slow
def test_each_kind_of_new_plugin_passes_its_tests(tmp_path, registry):
    kinds = ["constraint", "rewinder", "companion"]
    for kind in kinds:
        write_package(str(tmp_path / f"my_{kind}"), registry, kind)
    assert run(tmp_path, "plugin", "new", "my_population", "--kind", "population").returncode == 0
    assert "(Population)" in (tmp_path / "my_population/samplecord_my_population.py").read_text()
    command = [sys.executable, "-m", "pytest", "-q"]
    tested = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "8 passed" in tested.stdout, tested.stdout


@pytest.mark.slow
def test_plugin_check_reads_the_file_that_it_is_given(tmp_path, registry, capsys):
    file = tmp_path / "schema.json"
    with pytest.raises(UsageError, match="cannot be read"):
        check_plugin("json_schema(@mine)", registry, file)
    file.write_text("[1")
    assert check_plugin("json_schema(@mine)", registry, file) == 1
    assert "the schema is not valid JSON" in capsys.readouterr().out


@pytest.mark.slow
def test_plugin_check_names_what_fails(tmp_path, registry, capsys):
    write_package(str(tmp_path / "mine"), registry)
    assert check_plugin(str(tmp_path / "mine"), registry) == 0
    assert check_plugin("top_k(3)", registry) == 0
    file = tmp_path / "mine" / "samplecord_mine.py"
    file.write_text("import random\n" + file.read_text().replace("context.rng", "random"))
    assert check_plugin(str(file), registry) == 1
    assert "FAIL  same seed twice" in capsys.readouterr().out
    file.write_text("def (")
    for wanted, problem in ((str(file), "did not load. SyntaxError"), ("top_kk", "Did you mean")):
        with pytest.raises(UsageError, match=problem):
            check_plugin(wanted, registry)
    for name, problem in (("mine", "exists and is kept"), ("top_k", "already"), ("1x", "cannot")):
        with pytest.raises(UsageError, match=problem):
            write_package(str(tmp_path / name), registry)
