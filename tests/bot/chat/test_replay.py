import asyncio
import contextlib
import dataclasses
import json
import re

import pytest
import torch

from samplecord.config.storage.turn import Turn
from samplecord.model.errors import RequestError
from samplecord.strategies import Registry
from support.replies import eventually, request
from support.scripted import Borrowed, ScriptedBackend, running_app
from support.storage import link_messages
from support.terminal import Typist

STATEFUL = "dry(0.8, allowed_length=1) -> temperature(1.2) -> xtc(0.5) -> mirostat(4, eta=0.5)"
STORY = "Tell me about a cat that says meow meow."
# Passes everything on, and writes down what the picker is given.
SPY = """
import json
from samplecord.strategies import hookimpl
from samplecord.strategies.steps.pickers import Mirostat

class Spy(Mirostat):
    name = "spy"
    path: str

    def pick(self, candidates, context):
        seen = dict(zip(candidates.ids.tolist(), candidates.probs.tolist()))
        with open(self.path, "a") as file:
            print(json.dumps(seen), file=file)
        return super().pick(candidates, context)

@hookimpl
def sampling_steps():
    return [Spy]
"""


@pytest.fixture
def start(tmp_path, worker, registry):
    """Starts the app on the real model. Each start finds the data of the one before."""

    def start(**keys):
        keys = {"max_tokens": 16, "registry": registry} | keys
        return running_app(tmp_path / "data", Borrowed(worker), **keys)

    return start


@pytest.fixture
async def app(start):
    async with start() as app:
        yield app


def explanation_of(app):
    return [*app.chat.replayer.explanations.values()][-1][1]


@pytest.fixture
async def spy(tmp_path, worker, registry):
    path = tmp_path / "spy.py"
    path.write_text(SPY)
    with_spy = Registry.discover([path])
    await worker.use_plugins(with_spy.sources)
    yield {"registry": with_spy, "plugins": [path]}
    await worker.use_plugins(registry.sources)


async def test_it_shows_what_the_sampler_drew_from_after_a_restart(start, spy, tmp_path, oracle):
    log = tmp_path / "drawn.jsonl"
    pipeline = STATEFUL.replace("mirostat(", "spy(")[:-1] + f", path={json.dumps(str(log))})"
    async with start(**spy) as app:
        you = Typist(app)
        for line in ("/setseed 5", f"/pipeline set {pipeline}", "/setsystem Be brief."):
            await you.command(line)
        await you.say("Hello")
        log.unlink()
        await you.say(STORY)
        reply = await you.line("/continue")
    lines = [json.loads(line) for line in log.read_text().splitlines()]
    # Continue runs the picker over the first part again, and must find what it had found.
    drawn_from = lines[:16] + lines[32:]
    assert len(drawn_from) == len(reply["token_ids"]) > 24

    async with start(**spy) as app:
        you = Typist(app)
        for line in ("/preset use precise", "/setseed 9", "/setsystem Speak French."):
            await you.command(line)
        assert (await you.command("/explain")).splitlines()[1].startswith("Token ")
        explanation = explanation_of(app)
    assert not explanation.warnings
    ids = torch.tensor([reply["prompt_ids"] + reply["token_ids"]])
    model = oracle(ids).logits[0, len(reply["prompt_ids"]) - 1 :].softmax(1).detach()
    for trace, seen, plain in zip(explanation.traces, drawn_from, model, strict=False):
        assert trace.survivors[-1] == len(seen)
        for one in trace.contenders:
            assert trace.final(one) == pytest.approx(seen.get(str(one.token), 0), abs=1e-4)
            assert one.probabilities[0] == pytest.approx(float(plain[one.token]), abs=2e-3)
    assert [trace.drawn for trace in explanation.traces] == reply["token_ids"]
    removers = {row.removed_by for at in range(len(drawn_from)) for row in explanation.rows(at)}
    assert {"xtc", "spy"} <= removers


async def test_it_opens_on_the_most_contested_token_and_moves_to_any(you, app):
    count = len((await you.line(STORY))["token_ids"])
    opened = await you.command("/explain")
    traces = explanation_of(app).traces
    favourites = [max(map(trace.final, trace.contenders)) for trace in traces]
    assert f"\nToken {favourites.index(min(favourites)) + 1} of {count}, the most" in opened
    assert "top_k 49,102" in await you.command("/explain all")
    assert "\nToken 3 of" in await you.command("/explain 3")
    assert "\nToken 4 of" in await you.command("/explain #2 4")
    assert "\nToken 4 of" in await you.command("／explain ＃２ ４")
    assert (await you.command("/explain all")).count("%]") == count
    assert f"from 1 to {count}" in await you.refusal("/explain 999")
    assert "replies: 2," in await you.command("/status")


async def test_a_changed_or_deleted_turn_is_named(you, app):
    caller = you.terminal._caller
    for number, text in ((11, "My name is Ana."), (12, STORY)):
        turn = Turn(role="user", author="a", speaker="A", text=text, message_ids=(number,))
        await (await app.chat.replies.answer(await app.chat.gate.admit(caller), turn)).done.wait()
    assert "may not be" not in await you.command("/explain")
    await app.chat.conversations.edit_message(11, "My name is Ben.", ())
    assert "A turn that the reply read" in await you.command("/explain")
    await app.chat.conversations.delete_messages([11])
    assert re.search("turns that the reply read, . ha.* deleted", await you.command("/explain"))


async def converse(app, caller, *texts):
    """The questions are the messages 1, 3, … and their replies 2, 4, …"""
    for number, text in enumerate(texts):
        asked = Turn(role="user", author="a", speaker="A", text=text, message_ids=(2 * number + 1,))
        reply = await app.chat.replies.answer(await app.chat.gate.admit(caller), asked)
        await reply.done.wait()
        await link_messages(app, reply.turn.id, [2 * number + 2])


@contextlib.asynccontextmanager
async def held_in_line(app, you, *lines):
    """Types the lines while the conversation is busy, and gives their answers afterwards."""
    busy, answers = (
        app.generator.queue.join(you.terminal._caller.location.conversation, "", "busy"),
        [],
    )
    typed = []
    for line in lines:
        typed.append(asyncio.create_task(Typist(app).line(line)))
        await eventually(lambda: app.generator.queue.waiting == len(typed))
    yield answers
    app.generator.queue.leave(busy)
    answers += await asyncio.gather(*typed)


@pytest.mark.parametrize(
    ("line", "deleted"),
    [("/replay", 1), ("/replay", 4), ("/explain", 4), ("/compare greedy | precise", 3)],
)
async def test_what_waits_in_line_does_not_outlast_a_deleted_message(tmp_path, line, deleted):
    backend = ScriptedBackend()
    async with running_app(tmp_path, backend) as app:
        you = Typist(app)
        await converse(app, you.terminal._caller, "My secret.", "Say it again.")
        async with held_in_line(app, you, line) as answers:
            await app.chat.conversations.delete_messages([deleted])
    assert answers == [{"error": "Stopped, because a message that it needs was deleted."}]
    assert len(backend.requests) == 2


async def test_a_reply_that_is_replaced_or_deleted_leaves_no_explanation(start):
    async with start(max_tokens=3) as app:
        you = Typist(app)
        await converse(app, you.terminal._caller, "Hi", "Hello")
        async with held_in_line(app, you, "/regenerate", "/explain") as answers:
            pass
        assert "has been replaced since" in answers[1]["error"]

        await you.command("/explain")
        async with held_in_line(app, you, "/branch 1 2") as answers:
            (branch,) = app.chat.replies.active(you.terminal._caller.location.conversation)
            await app.chat.conversations.delete_messages([1])
        assert branch.notes == ["Stopped, because a message that it needs was deleted."]
        await app.chat.conversations.delete_messages([3])
        assert "answers has been deleted" in await you.refusal("/branch 1 2")
        assert explanation_of(app)
        await app.chat.conversations.delete_messages([4])
        assert not app.chat.replayer.explanations


async def test_a_warning_goes_when_the_same_tokens_are_made_again(start):
    async with start(max_tokens=1, pipeline='say("Yes")') as app:
        you = Typist(app)
        await you.command("/setseed 1")
        await converse(app, you.terminal._caller, "Hi")
        await app.chat.conversations.edit_message(1, "Hello", ())
        assert "has changed since" in await you.command("/explain")
        await you.say("/regenerate")
        assert "has changed since" not in await you.command("/explain")


async def test_a_replay_that_the_length_limit_cuts_short_does_not_blame_rounding(tmp_path, capsys):
    async with running_app(tmp_path) as app:
        await Typist(app).say("one two three")
    async with running_app(tmp_path, max_tokens=2, max_tokens_limit=2) as app:
        await Typist(app).say("/replay")
    assert ": the same first 2 tokens.\nCut off" in capsys.readouterr().err


async def test_a_trimmed_context_that_starts_with_a_quote_is_no_change(start, worker):
    async with start() as app:
        you = Typist(app)
        await you.say("word " * 200)
        earlier = await app.storage.turns.last_reply(you.terminal._caller.location.conversation)
        await link_messages(app, earlier.id, [7])
        quote = dataclasses.replace(earlier, message_ids=(7,))
        question = Turn(role="user", author=earlier.author, speaker="You", text="Say only yes.")
        # The next prompt may take half the window, which the first turn alone now exceeds.
        await link_messages(app, earlier.refers_to, [6])
        await app.chat.conversations.edit_message(6, "word " * worker.info.context_tokens, ())
        reply = await app.chat.replies.answer(
            await app.chat.gate.admit(you.terminal._caller), question, quote
        )
        await reply.done.wait()
        assert len(reply.turn.record.turns_read) == 1
        assert "may not be" not in await you.command("/explain")


async def test_a_changed_or_missing_plugin_is_named(start, spy, tmp_path):
    async with start(**spy) as app:
        you = Typist(app)
        await you.command(f"/pipeline set spy(path={json.dumps(str(tmp_path / 'log'))})")
        await you.say(STORY)
        assert "plugin" not in await you.command("/explain")
        spy["plugins"][0].write_text(SPY + "# Edited.")
        await you.command("/plugins reload")
        assert "The plugin that supplies spy has changed" in await you.command("/explain")
        await you.say("/branch 15 1")
        assert "The plugin that supplies spy has changed" in await you.command("/explain")
        spy["plugins"][0].write_text(SPY.replace('"spy"', '"other"'))
        await you.command("/plugins reload")
        assert "uses the step spy" in await you.refusal("/explain")


async def test_a_changed_model_is_named(tmp_path):
    async with running_app(tmp_path, ScriptedBackend(revision="old")) as app:
        await Typist(app).say("Hi")
    async with running_app(tmp_path, ScriptedBackend(revision="new")) as app:
        for line in ("/explain", "/replay", "/branch 1 1"):
            assert "The model has changed" in await Typist(app).refusal(line)


async def test_a_remote_model_says_what_is_needed(tmp_path):
    async with running_app(tmp_path, ScriptedBackend(has_logits=False)) as app:
        await Typist(app).say("Hi")
        for line in ("/explain", "/replay", "/branch 1 1"):
            assert "needs a local or Ray model" in await Typist(app).refusal(line)


async def test_replay_gives_the_same_tokens_and_changes_nothing(you):
    await you.command(f"/pipeline set {STATEFUL}")
    await you.say(STORY)
    first = await you.line("/continue")
    context = await you.command("/context")
    await you.command("/preset use precise")
    again = await you.line("/replay")
    for key in ("token_ids", "prompt_ids", "seed", "text"):
        assert again[key] == first[key]
    other = await you.line("/replay temperature(5) -> top_k(500)")
    assert (other["seed"], other["token_ids"] != first["token_ids"]) == (first["seed"], True)
    assert await you.command("/context") == context


async def test_replay_marks_where_it_differs(you, app, capsys):
    await you.command("/setgreedy true")
    await you.say(STORY)
    turn = await app.storage.turns.last_reply(you.terminal._caller.location.conversation)
    # As if rounding had tipped the sixth token at the time.
    tokens = (*turn.record.token_ids[:5], 100, *turn.record.token_ids[6:])
    record = dataclasses.replace(turn.record, token_ids=tokens)
    await app.storage.turns.finish(dataclasses.replace(turn, record=record))
    await you.say("/replay")
    assert re.search("parts from the reply at token 6.*\nRounding", capsys.readouterr().err)
    assert "Token 6 is drawn differently now" in await you.command("/explain")


@pytest.mark.parametrize("pipeline", [STATEFUL, "temperature(0.9) -> top_k(40)"])
async def test_a_branch_keeps_the_prefix_and_takes_the_chosen_token(you, app, pipeline):
    for line in ("/setseed 3", f"/pipeline set {pipeline}"):
        await you.command(line)
    first = (await you.line(STORY))["token_ids"]
    await you.command("/explain 6")
    rows = explanation_of(app).rows(5)
    other = next(row for row in rows if not row.mark)
    branch = await you.line(f"/branch 6 {other.number}")
    assert branch["token_ids"][:6] == [*first[:5], other.token]
    assert branch["text"] in await you.command("/context")
    explained = await you.command("/explain 6")
    assert "Chosen by a person" in explained and "differently" not in explained
    assert (await you.line("/replay"))["token_ids"] == branch["token_ids"]
    original = next(row for row in explanation_of(app).rows(5) if row.mark == "drawn")
    assert (await you.line(f"/branch 6 {original.number}"))["token_ids"] == first


async def test_a_branch_to_the_end_token_ends_the_reply(you, app):
    await you.command('/pipeline set say("Yes.")')
    first = await you.line("Is water wet? CommandResult in one word.")
    count = len(first["token_ids"])
    await you.command("/explain")
    end = next(row for row in explanation_of(app).rows(count - 1) if row.mark)
    branch = await you.line(f"/branch {count} {end.number}")
    assert (branch["token_ids"], branch["finish"]) == (first["token_ids"], "eos")


async def test_compare_uses_one_seed_and_leaves_the_conversation(you, app):
    await you.command("/setseed 4")
    context = await you.command("/context")
    text = await you.command(f"/compare current | top_k(1) -> greedy | Precise | greedy {STORY}")
    assert await you.command("/context") == context
    assert "B parts from A at" in text and "C: precise" in text
    assert text.count("mean log-probability") == text.count("repetition ") == 4
    entries = [part.split("\n", 2) for part in text.partition("\n")[2].split("\n\n")]
    assert entries[1][2] == entries[3][2]
    assert (await you.say(STORY)).strip() in text
    assert "top_k(1) -> greedy" in await you.command("/adopt b")
    assert "top_k(1) -> greedy" in await you.command("/settings")
    assert "Choose one of" in await you.refusal("/adopt e")


async def test_compare_varies_one_parameter_as_setting_it_would(you):
    await you.command("/setseed 4")
    text = await you.command(f"/compare temperature=0.3,1.5 {STORY}")
    await you.command("/settemp 1.5")
    assert (await you.say(STORY)).strip() in text.partition("B: temperature=1.5")[2]
    assert text.count("mean log-probability") == 2


async def test_compare_names_bad_input_and_outlives_one_bad_pipeline(you):
    assert "two to four" in await you.refusal("/compare precise Hi")
    assert "two to four" in await you.refusal("/compare a | b | c | d | e Hi")
    assert "Did you mean precise" in await you.refusal("/compare presice | creative Hi")
    assert "Give a prompt" in await you.refusal("/compare precise | creative")
    assert "none at hand" in await you.refusal("/adopt a")
    text = await you.command('/compare say("a|b") | misbehave("raise") Hi')
    assert "a|b" in text and "misbehave failed" in text


async def test_a_reply_that_no_longer_fits_is_refused(worker):
    with pytest.raises(RequestError, match="prompt is too long"):
        await worker.preview(request("word " * 5000, trim=False))
