import csv
import io

import pytest
from PIL import Image

from samplecord.bot.cli.errors import UsageError
from samplecord.bot.cli.lab.spreadsheet import as_text
from samplecord.bot.cli.lab.sweep import plan_sweep, read_prompts, run_sweep
from samplecord.config.schema import Config
from samplecord.model.queue import FairQueue
from samplecord.strategies import PipelineError
from support.models import SMOL
from support.replies import say


@pytest.fixture
def config():
    """The real model, behind the tightest queue that there can be."""
    return Config(model=SMOL, device="cpu", queued_per_person=1, queue_size=1)


@pytest.mark.slow
async def test_a_sweep_writes_a_table_and_a_plot(config, registry, tmp_path, capsys):
    (tmp_path / "prompts.txt").write_bytes("Name a café.\r\n\r\n=1+1\r\n".encode("utf-16"))
    (tmp_path / "out.png").write_text("kept")
    prompts = read_prompts([], tmp_path / "prompts.txt")
    arguments = ("top_k(200)", "temperature=0.01,3", prompts, 3, 6, tmp_path / "out.csv")
    await run_sweep(config, registry, *arguments)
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


@pytest.mark.slow
async def test_model_text_stays_text_in_a_spreadsheet(config, registry, tmp_path):
    text = '=HYPERLINK("x"), b\nc'
    arguments = (say(text), "temperature=1", ["Hi"], 1, 30, tmp_path / "out")
    await run_sweep(config, registry, *arguments)
    (row,) = csv.DictReader(io.StringIO((tmp_path / "out.csv").read_text("utf-8-sig")))
    assert row["text"] == f"'{text}"
    assert [as_text(cell)[0] for cell in (" +1", "-1", "@a", "\tx", "plain")] == [
        "'",
        "'",
        "'",
        "'",
        "p",
    ]


@pytest.mark.slow
async def test_seeds_run_side_by_side_and_the_queue_refuses_none(
    tiny_folder, registry, tmp_path, monkeypatch
):
    config = Config(model=str(tiny_folder), device="cpu", queued_per_person=1, queue_size=1)
    running, join = [], FairQueue.join

    def counting_join(queue, *arguments):
        ticket = join(queue, *arguments)
        running.append((queue.running, queue.max_concurrent(ticket.model)))
        return ticket

    monkeypatch.setattr(FairQueue, "join", counting_join)
    await run_sweep(config, registry, "top_k(9)", "top_k=5", ["Hi"], 70, 2, tmp_path / "out")
    most, slots = max(running)
    assert len(running) == 70 and 1 < most == slots < 70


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
        ("top_k.size=1", "has no parameter called size"),
        ("top_p=2", "from 0 to 1"),
        ("top_k", "1 to 100 values"),
        ("top_k=1:9:0", "1 to 100 values"),
        ("top_k=1:999999999:1", "1 to 100 values"),
    ],
)
def test_a_bad_sweep_is_refused_before_it_starts(registry, vary, problem):
    with pytest.raises((UsageError, PipelineError), match=problem):
        plan_sweep(registry, registry.parse("top_k(9)"), vary, ["Hi"], 1)


@pytest.mark.slow
async def test_populations_wait_for_their_places_and_get_their_files(
    registry, tiny_folder, tmp_path
):
    (tmp_path / "bans.txt").write_text("e\na")
    files = {"bans": tmp_path / "bans.txt"}
    config = Config(model=str(tiny_folder), device="cpu", queue_size=1, files=files)
    arguments = ("ban_phrases(@bans) -> guidance(2)", "best_of_n=1,4", ["Hi"], 12, 3)
    await run_sweep(config, registry, *arguments, tmp_path / "out")
    rows = list(csv.DictReader(io.StringIO((tmp_path / "out.csv").read_text("utf-8-sig"))))
    assert len(rows) == 24 and rows[-1]["pipeline"].endswith("best_of_n(4)")
    assert all(row["tokens"] == "3" and not {"e", "a"} & set(row["text"]) for row in rows)
