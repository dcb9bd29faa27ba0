import asyncio
import csv
import io
import json
import re
from pathlib import Path

import pytest
import torch
from PIL import Image

from samplecord.bot.cli.errors import UsageError
from samplecord.bot.cli.lab.evaluation import run_evaluation
from samplecord.config.schema import Config
from samplecord.model import factory
from samplecord.model.events import Failed, Logprob, TokenLogprobs
from samplecord.model.queue import FairQueue
from samplecord.strategies import Registry
from support.command_line import run
from support.models import SMOL
from support.replies import eventually
from support.scripted import ScriptedBackend

WORDPLAY = Path(__file__).parents[4] / "examples" / "wordplay" / "samplecord_wordplay.py"


def echo_if_greedy(request):
    text = request.messages[0].text if "greedy" in request.pipeline else "No idea"
    return [text, *(TokenLogprobs(Logprob(token, "", -0.5)) for token in range(5))]


@pytest.fixture
def backend(monkeypatch):
    backend = ScriptedBackend(echo_if_greedy)
    monkeypatch.setattr(factory, "_make_backend", lambda *arguments: backend)
    return backend


@pytest.fixture
def evaluate(registry, tmp_path, monkeypatch):
    """Runs an evaluation of prompts.jsonl behind the tightest queue, and gives its JSON."""
    monkeypatch.chdir(tmp_path)
    write_prompts({"prompt": f"Say {n}.", "expect": f"say {n}."} for n in range(10))

    async def evaluate(pipelines="top_k(5) | greedy", seeds=2, registry=registry, **keys):
        config, stream = Config(queued_per_person=1, queue_size=1, **keys), io.StringIO()
        files = Path("prompts.jsonl"), Path("out")
        await run_evaluation(config, registry, pipelines, files[0], seeds, 40, files[1], stream)
        return json.loads(stream.getvalue())

    return evaluate


def write_prompts(lines, encoding="utf-8", folder=Path()):
    text = "".join(json.dumps(line, ensure_ascii=False) + "\r\n" for line in lines)
    (folder / "prompts.jsonl").write_bytes(text.encode(encoding))


def rows_of(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def replies_asked(backend):
    """The requests, without those that only fill the prefix cache."""
    return [request for request in backend.requests if request.max_tokens > 1]


async def test_the_figures_and_the_files(evaluate, backend):
    Path("out.png").write_text("kept")
    first, second = (await evaluate())["pipelines"]
    assert (first["pipeline"], second["pipeline"]) == ("top_k(5) -> multinomial", "greedy")
    assert " ".join(first["metrics"]) == (
        "accuracy repetition loops diversity log_probability length speed"
    )
    wilson = {"mean": 1, "low": pytest.approx(0.7225, abs=1e-4), "high": pytest.approx(1)}
    assert first["metrics"]["accuracy"]["mean"] == 0 and second["metrics"]["accuracy"] == wilson
    assert second["metrics"]["log_probability"] == {"mean": -0.5, "low": -0.5, "high": -0.5}
    assert first["differences"] == {} and second["differences"]["accuracy"]["shown"]
    assert second["differences"]["length"] == {"mean": 0, "low": 0, "high": 0, "shown": False}
    rows = rows_of("out-2.csv")
    assert [(row["letter"], row["line"], row["accuracy"], row["text"]) for row in rows[:2]] == [
        ("A", "1", "0.0", "No idea"),
        ("B", "1", "1.0", "Say 0."),
    ]
    assert len(rows) == 40 and len(rows_of("out-2.summary.csv")) == 14
    assert Image.open("out-2.png").width > 1000 and Path("out.png").read_text() == "kept"


async def test_pipelines_get_the_same_seeds_and_fill_the_batch(evaluate, backend, monkeypatch):
    running, join = [], FairQueue.join

    def counting_join(queue, *arguments):
        ticket = join(queue, *arguments)
        running.append(queue.running)
        return ticket

    monkeypatch.setattr(FairQueue, "join", counting_join)
    await evaluate(seeds=1)
    seeds = {}
    for request in replies_asked(backend):
        seeds.setdefault(request.pipeline, {})[request.messages] = request.seed
    first, second = seeds.values()
    assert first == second and len(set(first.values())) == 10
    assert running[-10:].count(backend.info.max_concurrent) > 1


async def test_text_stays_text_in_the_csv(evaluate, backend):
    text = '=HYPERLINK("x"), café\nb'
    write_prompts([{"prompt": text, "expect": "-1"}], "utf-16")
    await evaluate('greedy | ban(["a|b"])', seeds=1)
    row, other = rows_of("out.csv")
    assert (row["prompt"], row["text"], row["expect"]) == (f"'{text}", f"'{text}", "'-1")
    assert row["log_probability"] == "-0.5" and other["pipeline"].startswith('ban(["a|b"])')


async def test_it_goes_on_after_an_interruption(evaluate, backend, capsys):
    never = asyncio.Event()
    backend.script = lambda one: [never] if len(replies_asked(backend)) > 7 else echo_if_greedy(one)
    task = asyncio.create_task(evaluate())
    await eventually(lambda: len(replies_asked(backend)) == 7 + backend.info.max_concurrent)
    task.cancel()
    await asyncio.wait([task])
    assert "7 of 40 replies are kept" in capsys.readouterr().err
    with Path("out.replies.jsonl").open("ab") as journal:
        journal.write(b'["half of a line \xe4')
    backend.script, backend.requests = echo_if_greedy, []
    resumed = await evaluate()
    assert len(replies_asked(backend)) == 33 and "Reusing 7 replies" in capsys.readouterr().err
    assert await evaluate() == resumed and len(replies_asked(backend)) == 33
    Path("out.replies.jsonl").unlink()
    afresh = await evaluate()
    for pipeline in (*resumed["pipelines"], *afresh["pipelines"]):
        del pipeline["metrics"]["speed"]
        pipeline["differences"].pop("speed", None)
    assert resumed == afresh


@pytest.mark.parametrize(
    ("change", "made"),
    [
        ({"seeds": 3}, 20),
        ({"pipelines": "greedy | top_k(6) | top_k(5)"}, 20),
        ({"pipelines": "top_k(6) | top_k(6)"}, 20),
        ({"system": "Be brief."}, 40),
        ({"template_arguments": {"style": "short"}}, 40),
    ],
)
async def test_only_replies_that_would_be_the_same_are_reused(evaluate, backend, change, made):
    await evaluate()
    backend.requests.clear()
    await evaluate(**change)
    assert len(replies_asked(backend)) == made


async def test_another_model_or_file_needs_new_replies_and_another_answer_none(evaluate, backend):
    async def made():
        backend.requests.clear()
        found = await evaluate("ban_phrases(@bans) | greedy", files={"bans": "bans.txt"})
        return len(replies_asked(backend)), found["pipelines"][0]["metrics"]["accuracy"]["mean"]

    Path("bans.txt").write_text("cat")
    assert await made() == (40, 0)
    Path("bans.txt").write_text("horse")
    assert await made() == (20, 0)
    backend.info = ScriptedBackend(revision="2").info
    assert await made() == (40, 0)
    write_prompts({"prompt": f"Say {n}.", "expect": "idea"} for n in reversed(range(10)))
    assert await made() == (0, 1)


async def test_a_failed_reply_is_named_and_the_others_are_kept(evaluate, backend, capsys):
    def fail_once(request):
        is_bad = request.messages[0].text == "Say 9." and "top_k" in request.pipeline
        return [Failed("The step broke.")] if is_bad else echo_if_greedy(request)

    backend.script = fail_once
    with pytest.raises(UsageError, match=r"A failed on line 10, with seed \d+: The step broke"):
        await evaluate()
    assert re.search(r"3\d of 40 replies are kept", capsys.readouterr().err)


@pytest.mark.parametrize(
    ("pipelines", "text", "problem"),
    [
        ("greedy", None, "Give 2 to 26 pipelines"),
        ("greedy | top_kk(5)", None, "Pipeline B: .*Did you mean top_k"),
        ("ban_phrases(@bans) | greedy", None, "Pipeline A: There is no file called @bans"),
        ("current | Precise", " \n", "has no prompts"),
        ("current | Precise", '{"prompt": "Hi"}\n{"prompt"', "prompts.jsonl:\n  line 2: "),
        pytest.param("current | Precise", '{"prompt": "Hi"}\n' * 25_001, "100,000", id="many"),
        pytest.param("current | Precise", " " * (2**24 + 1), "over 16 MiB", id="large"),
    ],
)
async def test_a_mistake_is_refused_before_the_model_starts(
    evaluate, monkeypatch, pipelines, text, problem
):
    monkeypatch.setattr(factory, "_make_backend", None)
    if text:
        Path("prompts.jsonl").write_text(text)
    with pytest.raises(UsageError, match=problem):
        await evaluate(pipelines)
    assert [path.name for path in Path().iterdir()] == ["prompts.jsonl"]


@pytest.mark.slow
async def test_a_prompt_that_does_not_fit_is_named_before_any_reply(evaluate, tiny_folder):
    write_prompts([{"prompt": "Hi"}, {"prompt": "word " * 500}])
    with pytest.raises(UsageError, match="line 2: "):
        await evaluate(model=str(tiny_folder), device="cpu", context_tokens=128)
    assert not Path("out.replies.jsonl").exists()


@pytest.mark.slow
async def test_the_watermarks_detector_scores_both_pipelines(evaluate, tiny_folder):
    write_prompts({"prompt": prompt} for prompt in "abcd")
    found = await evaluate(
        "top_k(500) | top_k(500) -> watermark(@Key, 4) | top_k(500) -> best_of_n(2)",
        seeds=1,
        registry=Registry.discover([WORDPLAY]),
        model=str(tiny_folder),
        device="cpu",
        secrets_env={"key": "KEY"},
        secret_values={"key": "open sesame"},
    )
    plain, marked, population = (pipeline["metrics"] for pipeline in found["pipelines"])
    assert abs(plain["watermark_z"]["mean"]) < 1.5 and marked["watermark_z"]["low"] > 4
    assert population["length"]["mean"] == 40
    assert not any(b"sesame" in path.read_bytes() for path in Path().iterdir())


@pytest.mark.slow
def test_the_command_agrees_with_transformers(tmp_path, oracle, tokenizer):
    question = "What is the capital of France?"
    lines = [{"prompt": question, "expect": "PARIS"}, {"prompt": "Hi", "expect": "Paris"}]
    write_prompts(lines, "utf-8-sig", tmp_path)
    options = ["--prompts", "prompts.jsonl", "--seeds", "2", "--max-tokens", "8", "--json"]
    done = run(tmp_path, "eval", 'greedy | choice(["Paris"])', *options, "--model", SMOL)
    assert done.returncode == 0 and "8/8" in done.stderr
    pipelines = json.loads(done.stdout)["pipelines"]
    assert [pipeline["metrics"]["accuracy"]["mean"] for pipeline in pipelines] == [0.5, 1]
    prompt = tokenizer.apply_chat_template(
        [{"role": "user", "content": question}], add_generation_prompt=True, return_tensors="pt"
    )
    made = oracle.generate(
        **prompt,
        max_new_tokens=8,
        do_sample=False,
        output_logits=True,
        return_dict_in_generate=True,
    )
    expected = torch.cat(made.logits).log_softmax(-1).amax(-1)
    row = rows_of(tmp_path / "eval.csv")[0]
    assert float(row["length"]) == len(expected)
    assert float(row["log_probability"]) == pytest.approx(float(expected.mean()), abs=1e-3)
