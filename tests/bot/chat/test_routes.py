"""The chat and the lab under steps that rewind, read a second context or choose among replies."""

import asyncio
import io
import json

import pytest
from PIL import Image

from samplecord.bot.lab.views.figures import explanation_figure
from samplecord.config.options import ModelOptions
from samplecord.model.events import Finished, Text
from samplecord.model.worker.supervisor import LocalBackend
from support.replies import eventually
from support.scripted import Borrowed, running_app
from support.terminal import Typist

pytestmark = pytest.mark.slow

BAN = 'ban_phrases(patterns=["e.{0,6}[st]"], window=8) -> top_k(40)'
GUIDANCE = 'guidance(4, "Be rude.") -> top_k(8)'
SCHEMA = 'json_schema({"type": "array", "items": {"type": "boolean"}, "minItems": 30})'
BEST_OF = "top_k(8) -> best_of_n(3)"
PIPELINES = [
    BAN,
    GUIDANCE,
    SCHEMA,
    BEST_OF,
    "beam_search(3)",
    "power_sampling(2, 4)",
    f"{BAN} -> guidance(2) -> mirostat -> best_of_n(2)",
]


@pytest.fixture(scope="module")
async def tiny_worker(registry, tiny_folder):
    backend = LocalBackend(ModelOptions(model=str(tiny_folder), device="cpu"), registry.sources)
    await backend.start()
    yield backend
    await backend.close()


class Stoppable(Borrowed):
    """Stops a reply after `limit` pieces of text, wherever the worker then is."""

    limit = None

    async def generate(self, request, stop):
        count = 0
        async for event in self._backend.generate(request, stop):
            count += isinstance(event, Text)
            if self.limit is not None and count > self.limit:
                stop.set()
            if isinstance(event, Finished):
                self.finished = event
            yield event


@pytest.fixture
def backend(tiny_worker):
    return Stoppable(tiny_worker)


@pytest.fixture
async def app(tmp_path, monkeypatch, backend, registry):
    monkeypatch.chdir(tmp_path)
    async with running_app(tmp_path / "data", backend, registry=registry, max_tokens=10) as app:
        await Typist(app).command("/setseed 3")
        yield app


async def explained(you, app):
    await you.command("/explain")
    return [*app.chat.replayer.explanations.values()][-1][1]


async def assert_exact(you, app, reply, capsys):
    explanation = await explained(you, app)
    assert [trace.token for trace in explanation.traces] == reply["token_ids"]
    assert not explanation.warnings and not explanation.redrawn_at
    capsys.readouterr()
    replayed = await you.line("/replay")
    assert (replayed["token_ids"], replayed["text"]) == (reply["token_ids"], reply["text"])
    assert f"the same {len(reply['token_ids'])} tokens" in capsys.readouterr().err
    return explanation


def other_candidates(explanation, index):
    return [row for row in explanation.rows(index) if len(row.probabilities) > 1 and not row.mark]


async def branch(you, explanation, index):
    """Branch to another candidate that the first step allows and that completes no phrase."""
    for row in other_candidates(explanation, index):
        if "error" not in (reply := await you.line(f"/branch {index + 1} {row.number}")):
            assert reply["token_ids"][index] == row.token
            return reply
    pytest.fail("No candidate could be taken.")


@pytest.mark.parametrize("pipeline", PIPELINES)
async def test_explain_and_replay_stay_exact_after_continuing_and_branching(
    you, app, pipeline, capsys
):
    await you.command(f"/pipeline set {pipeline}")
    first = await you.line("Hello")
    explanation = await assert_exact(you, app, first, capsys)
    assert bool(explanation.route.detours) == pipeline.startswith(BAN)

    longer = await you.line("/continue")
    assert len(longer["token_ids"]) == 20
    explanation = await assert_exact(you, app, longer, capsys)

    for latest in (13, 4):
        # Where a schema fixes the text, there is no other candidate.
        index = max(at for at in range(latest + 1) if other_candidates(explanation, at))
        kept = [trace.token for trace in explanation.traces[:index]]
        branched = await branch(you, explanation, index)
        assert branched["token_ids"][:index] == kept
        explanation = await assert_exact(you, app, branched, capsys)
    await assert_exact(you, app, await you.line("/continue"), capsys)


@pytest.mark.parametrize("pipeline", [BAN, GUIDANCE, SCHEMA])
async def test_a_continued_reply_is_the_one_that_was_never_cut(you, pipeline):
    await you.command(f"/pipeline set {pipeline}")
    await you.say("Hello")
    continued = await you.line("/continue")
    await you.command("/setmaxtokens 20")
    assert (await you.line("/regenerate"))["token_ids"] == continued["token_ids"]


async def test_a_stopped_reply_that_went_back_is_replayed_past_its_end(you, backend, capsys):
    for line in (f"/pipeline set {BAN}", "/setmaxtokens 200"):
        await you.command(line)
    backend.limit = 8
    stopped = await you.line("Hello")
    assert stopped["finish"] == "cancelled" and backend.finished.route.detours
    backend.limit, count = None, len(stopped["token_ids"])
    replayed = await you.line("/replay")
    assert replayed["token_ids"][:count] == stopped["token_ids"] != replayed["token_ids"]
    assert f"the same up to token {count}, where the reply was stopped" in capsys.readouterr().err


async def test_a_population_that_is_stopped_while_going_on_leaves_the_reply(you, app, capsys):
    await you.command(f"/pipeline set {BEST_OF}")
    first = await you.line("Hello")
    await you.command("/setmaxtokens 300")
    going_on = asyncio.create_task(you.line("/continue"))
    active = app.chat.replies._active
    await eventually(lambda: any(reply.searching for reply in active.values()))
    next(iter(active.values())).stop()
    assert (await going_on)["text"] == first["text"]
    assert (await assert_exact(you, app, first, capsys)).route.rivals


async def test_a_branch_that_a_constraint_forbids_is_refused(you, app, capsys):
    await you.command(f"/pipeline set {SCHEMA}")
    reply = await you.line("Hello")
    rows = (await explained(you, app)).rows(2)
    forbidden = next(row for row in rows if row.removed_by == "json_schema")
    refusal = await you.refusal(f"/branch 3 {forbidden.number}")
    assert "json_schema does not allow that as token 3." in refusal
    await assert_exact(you, app, reply, capsys)


async def test_a_reply_that_is_cut_off_before_it_is_valid_says_so(you, capsys):
    await you.command(f"/pipeline set {SCHEMA}")
    assert (await you.line("Hello"))["unsatisfied"] == ["json_schema"]
    assert "cut off before it was valid under json_schema." in capsys.readouterr().err
    compared = await you.command('/compare current | choice(["a"]) Hello')
    assert compared.count("cut off before it was valid under json_schema") == 1
    await you.command('/pipeline set choice(["a"])')
    assert "unsatisfied" not in await you.line("Hello")


async def test_explain_shows_what_was_taken_back_what_was_guided_and_what_lost(you, app):
    await you.command(f"/pipeline set {BAN} -> guidance(4) -> best_of_n(3)")
    await you.say("Hello")
    explanation = await explained(you, app)
    route, shown = explanation.route, await you.command("/explain all")
    first = min(route.detours, key=lambda detour: detour.position)
    assert f"At token {first.position + 1}, ban_phrases took back “{first.text}”" in shown
    assert "What guidance changed most:" in shown and "What top_k" not in shown
    assert f"which scored {route.score:.4g}" in shown and len(route.rivals) == 2
    assert all(f"Score {rival.score:.4g}: " in shown for rival in route.rivals)
    assert Image.open(io.BytesIO(explanation_figure(explanation, 0).picture())).width == 1080


async def test_a_named_file_holds_everywhere_and_its_change_or_loss_is_told(
    you, app, configure, tmp_path, capsys
):
    path = tmp_path / "answers.txt"
    path.write_text("yes\nno")
    configure(files={"answers": path}, pipeline="choice(@answers)")
    reply = await you.line("Hello")
    assert reply["text"] in ("yes", "no")
    await assert_exact(you, app, reply, capsys)
    assert (await you.command("/compare current | current")).count(f"\n{reply['text']}\n") == 2

    path.write_text("yes\nno\nperhaps")
    assert "The file @answers has changed since." in await you.command("/explain")
    await you.say("/replay")
    assert "The file @answers has changed since." in capsys.readouterr().err
    path.write_text("perhaps")
    refusal = await you.refusal("/explain")
    assert refusal.startswith("The file @answers has changed since.") and "choice" in refusal

    configure(files={})
    for command in ("/explain", "/replay"):
        assert "is gone. There is no file called @answers." in await you.refusal(command)


async def test_text_that_lost_is_exported_and_deleted_with_its_reply(you, app, tmp_path):
    await you.command(f"/pipeline set {BAN} -> best_of_n(3)")
    await you.say("Hello")
    route = (await explained(you, app)).route
    await you.command("/export")
    (export,) = tmp_path.glob("samplecord-export*.json")
    entry = json.loads(export.read_text())[-1]
    assert entry["taken_back"] == [detour.text for detour in route.detours]
    assert entry["losing_replies"] == [rival.text for rival in route.rivals]

    def is_on_disk():
        lost = json.dumps(route.rivals[0].text, ensure_ascii=False).encode()
        files = [path for path in (tmp_path / "data").rglob("*") if path.is_file()]
        return any(lost in path.read_bytes() for path in files)

    assert is_on_disk()
    await you.command("/forgetme")
    assert not is_on_disk() and not app.chat.replayer.explanations
