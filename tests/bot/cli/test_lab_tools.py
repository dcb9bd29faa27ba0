import csv
import io
import json
import math
import subprocess
import sys

import pytest
from PIL import Image

from samplecord.bot.cli.lab import authoring, runs
from samplecord.bot.cli.lab.errors import LabError
from samplecord.bot.cli.lab.sweep import as_text, plan_sweep
from samplecord.bot.cli.lab.trial import trace_table
from samplecord.bot.cli.lab.typed_logits import read_logits
from samplecord.config.schema import Config
from samplecord.strategies import PipelineError
from support.command_line import run
from support.models import SMOL
from support.replies import say

CLEAN = {"cat": 2.5, "dog": 1, " the": -0.5}


@pytest.fixture
def config():
    """The real model, behind the tightest queue that there can be."""
    return Config(model=SMOL, device="cpu", queued_per_person=1, queue_size=1)


@pytest.mark.parametrize(
    "text",
    [
        'cat=2.5, dog=1, " the"=-0.5',
        "cat:2.5 dog:1 ' the':−.5",
        'cat 2,5; dog 1; " the" -0,5',
        'cat=2.5,dog=1," the"=-5e-1',
        '\nToken,Score\r\ncat,2.5\r\n,\r\n"dog","1"\r\n" the",-0.5\r\n',
        'token;logit\ncat;2,5\ndog;1\n" the";-0,5',
        'cat\t2.5\rdog\t1\r" the"\t-0.5',
        json.dumps(CLEAN),
    ],
)
def test_a_table_reads_the_same_however_it_is_typed(text):
    assert read_logits(text) == CLEAN


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("cat=high", "Cannot read 'cat=high'"),
        ("cat=nan", "Cannot read"),
        ("cat=1, cat=2", "twice"),
        ("cat=1e99", "too large"),
        ("cat=-inf", "needs a token"),
        ("", "needs a token"),
        (" ".join(f"t{n}=1" for n in range(10_001)), "10,000 tokens"),
    ],
    ids=lambda value: value[:12],
)
def test_a_bad_table_is_explained(text, problem):
    with pytest.raises(LabError, match=problem):
        read_logits(text)


def test_typed_logits_give_figures_that_can_be_checked_by_hand(registry):
    pipeline = registry.parse("repetition_penalty(2) -> top_k(2)")
    table = {" cat": math.log(16), " dog": math.log(3), " emu": 0}
    trace = trace_table(pipeline, table, "my cat", seed=1)
    assert trace.survivors == (3, 3, 2, 2)
    expected = [(0.8, 4 / 8, 4 / 7, 4 / 7), (0.15, 3 / 8, 3 / 7, 3 / 7), (0.05, 1 / 8)]
    for contender, probabilities in zip(trace.contenders, expected, strict=True):
        assert contender.probabilities == pytest.approx(probabilities)


async def test_try_prints_the_reply_and_saves_the_picture(config, registry, tmp_path, capsys):
    picture = tmp_path / "why.png"
    await runs.run_trial(config, registry, "precise", "Hi", None, 1, 5, "2", picture)
    printed = capsys.readouterr().out
    assert printed.startswith("Hello") and "Token 2 of 5" in printed and "(drawn)" in printed
    assert Image.open(picture).width == 1080


async def test_a_sweep_writes_a_table_and_a_plot(config, registry, tmp_path, capsys):
    (tmp_path / "prompts.txt").write_bytes("Name a café.\r\n\r\n=1+1\r\n".encode("utf-16"))
    (tmp_path / "out.png").write_text("kept")
    prompts = runs.read_prompts([], tmp_path / "prompts.txt")
    arguments = ("top_k(200)", "temperature=0.01,3", prompts, 3, 6, tmp_path / "out.csv")
    await runs.run_parameter_sweep(config, registry, *arguments)
    rows = list(csv.DictReader(io.StringIO((tmp_path / "out-2.csv").read_text("utf-8-sig"))))
    assert [(row["value"], row["prompt"], row["seed"]) for row in rows] == [
        (value, prompt, seed)
        for value in ("0.01", "3")
        for prompt in ("Name a café.", "'=1+1")
        for seed in "123"
    ]
    cold, hot = rows[0], rows[6]
    assert float(cold["diversity"]) < float(hot["diversity"])
    assert float(cold["mean_log_probability"]) > float(hot["mean_log_probability"])
    assert Image.open(tmp_path / "out-2.png").width > 1000
    assert (tmp_path / "out.png").read_text() == "kept"
    assert "12/12" in capsys.readouterr().err


async def test_model_text_stays_text_in_a_spreadsheet(config, registry, tmp_path):
    text = '=HYPERLINK("x"), b\nc'
    arguments = (say(text), "temperature=1", ["Hi"], 1, 30, tmp_path / "out")
    await runs.run_parameter_sweep(config, registry, *arguments)
    (row,) = csv.DictReader(io.StringIO((tmp_path / "out.csv").read_text("utf-8-sig")))
    assert row["text"] == f"'{text}"
    assert [as_text(cell)[0] for cell in (" +1", "-1", "@a", "\tx", "plain")] == [*"''''p"]


@pytest.mark.parametrize(
    ("vary", "pipelines"),
    [
        ("top_k=1:5:2", ["top_k(1)", "top_k(3)", "top_k(5)"]),
        ("1.k=7", ["top_k(7)"]),
        ("Top_P=0.1:0.3:0.1", [f"top_k(9) -> top_p(0.{n})" for n in (1, 2, 3)]),
    ],
)
def test_what_a_sweep_varies(registry, vary, pipelines):
    sweep = plan_sweep(registry, registry.parse("top_k(9)"), vary, ["Hi"], 1)
    assert [*sweep.pipelines.values()] == [*map(registry.parse, pipelines)]


@pytest.mark.parametrize(
    ("vary", "problem"),
    [
        ("temprature=1", "Did you mean temperature"),
        ("top_k.size=1", "has no parameter size"),
        ("top_p=2", "from 0 to 1"),
        ("top_k", "1 to 100 values"),
        ("top_k=1:9:0", "1 to 100 values"),
        ("top_k=1:999999999:1", "1 to 100 values"),
    ],
)
def test_a_bad_sweep_is_refused_before_it_starts(registry, vary, problem):
    with pytest.raises((LabError, PipelineError), match=problem):
        plan_sweep(registry, registry.parse("top_k(9)"), vary, ["Hi"], 1)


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


def test_plugin_check_names_what_fails(tmp_path, registry, capsys):
    authoring.write_package(str(tmp_path / "mine"), registry)
    assert authoring.check_plugin(str(tmp_path / "mine"), registry) == 0
    assert authoring.check_plugin("top_k(3)", registry) == 0
    file = tmp_path / "mine" / "samplecord_mine.py"
    file.write_text("import random\n" + file.read_text().replace("context.rng", "random"))
    assert authoring.check_plugin(str(file), registry) == 1
    assert "FAIL  same seed twice" in capsys.readouterr().out
    file.write_text("def (")
    for wanted, problem in ((str(file), "did not load. SyntaxError"), ("top_kk", "Did you mean")):
        with pytest.raises(LabError, match=problem):
            authoring.check_plugin(wanted, registry)
    for name, problem in (("mine", "exists and is kept"), ("top_k", "already"), ("1x", "cannot")):
        with pytest.raises(LabError, match=problem):
            authoring.write_package(str(tmp_path / name), registry)
