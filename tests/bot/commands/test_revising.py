"""/undo, /edit, /begin, /versions, and what deletion and export do with versions."""

import asyncio
import itertools
import json
import re
import time
from pathlib import Path

import pytest

from samplecord.bot.chat.caller import Rank
from samplecord.config.storage import versions
from support.discord_server import until
from support.models import greedy_oracle
from support.scripted import Borrowed, ScriptedBackend, running_app
from support.terminal import Typist


@pytest.fixture
def backend():
    takes = itertools.count(1)
    return ScriptedBackend(lambda request: f"Take {next(takes)}")


async def context_of(person, backend):
    await person.say("Next")
    return [message.text for message in backend.requests[-1].messages][:-1]


def stored_bytes(app):
    return b"".join(file.read_bytes() for file in app.config.current.data_dir.iterdir())


async def exported(person):
    path = (await person.command("/export")).rpartition("Saved to ")[2]
    return json.loads(Path(path).read_text())


async def test_undo_removes_one_exchange_at_a_time(you, backend, app):
    await you.say("One")
    await you.say("A regret")
    await you.say("/regenerate")
    assert "“A regret”" in await you.command("/undo")
    assert not any(text in stored_bytes(app) for text in (b"A regret", b"Take 2", b"Take 3"))
    assert await context_of(you, backend) == ["One", "Take 1"]
    await you.command("/undo")
    await you.command("/undo")
    assert "nothing to undo" in await you.refusal("/undo")


@pytest.mark.parametrize("line", ["/undo", "/edit Mine", "/begin Mine", "/versions 1"])
async def test_only_the_asker_or_a_manager_may_change_a_reply(visitor, backend, line):
    await visitor(1).say("Hello")
    await visitor(1).say("/regenerate")
    assert "Only the person who asked" in await visitor(2, Rank.TUNER).refusal(line)
    assert "error" not in await visitor(3, Rank.MANAGER).line(line)


async def test_an_edit_is_what_the_model_reads_and_can_be_taken_back(you, backend):
    await you.say("Hello")
    text = "#1 fan, see https://example.org"
    assert await you.line(f"/edit {text}") == {"message": text, "version": 2, "versions": 2}
    assert await context_of(you, backend) == ["Hello", text]
    await you.command("/undo")
    assert (await you.command("/versions")).splitlines()[1:] == ["1: Take 1", f"2 (edited): {text}"]
    assert await you.command("/versions previous") == "Take 1"
    assert await context_of(you, backend) == ["Hello", "Take 1"]


async def test_an_edited_reply_is_never_explained_as_the_models(you):
    await you.say("Hello")
    await you.command("/edit Mine")
    for line in ("/explain", "/replay", "/branch 1 1"):
        assert "A person edited that reply" in await you.refusal(line)
    await you.command("/versions 1")
    assert "text" in await you.line("/replay")


async def test_an_edit_that_changes_nothing_keeps_the_record(you):
    await you.say("Hello")
    assert (await you.line("/edit Take 1"))["versions"] == 1
    assert "Give the new text" in await you.command("/edit")
    assert "text" in await you.line("/replay")


async def test_an_earlier_replys_version_can_be_chosen_and_keeps_its_own_seed(you, backend):
    first = (await you.line("Hello"))["seed"]
    await you.say("/regenerate")
    await you.say("Later")
    assert await you.command("/versions #2 1") == "Take 1"
    assert (await you.line("/replay #2"))["seed"] == first
    assert await context_of(you, backend) == ["Hello", "Take 1", "Later", "Take 3"]
    assert "from 1 to 2, not 3" in await you.refusal("/versions #2 3")


async def test_continuing_and_failing_make_no_version(you, backend):
    await you.command("/setmaxtokens 1")
    await you.say("Hello")
    await you.say("/continue")
    backend.script = lambda request: 1 / 0
    await you.refusal("/regenerate")
    assert "one version" in await you.command("/versions")


async def test_only_the_latest_versions_are_kept(you, monkeypatch):
    monkeypatch.setattr(versions, "MOST_VERSIONS", 3)
    await you.say("Hello")
    for _ in range(3):
        await you.say("/regenerate")
    await you.command("/versions 1")
    await you.say("/regenerate")
    assert (await you.command("/versions")).splitlines() == [
        "Version 3 of 3 is in the conversation.",
        "1: Take 3",
        "2: Take 4",
        "3: Take 5",
    ]


async def test_a_reply_that_is_being_written_can_be_undone_but_not_edited(visitor, backend):
    backend.script = lambda request: ["Half", asyncio.Event()]
    asking = asyncio.create_task(visitor(1).line("Hello"))
    await until(lambda: backend.requests)
    assert "still being written" in await visitor(1).refusal("/edit Mine")
    await visitor(1).command("/undo")
    await asking
    assert await exported(visitor(1)) == []


async def test_a_fixed_seed_is_blamed_only_if_nothing_changes(you, backend, capsys):
    await you.command("/setseed 7")
    await you.say("Hello")
    await you.say("/regenerate")
    assert "seed" not in capsys.readouterr().err
    backend.script = lambda request: "Take 1"
    await you.say("/regenerate")
    assert "because the seed is fixed at 7" in capsys.readouterr().err
    assert "Version 1 of 2" in await you.command("/versions")


async def test_export_has_every_version(you):
    await you.say("Hello")
    await you.command("/edit Mine")
    _, reply = await exported(you)
    assert (reply["text"], reply["by_a_person"], reply["version"]) == ("Mine", "edited", 2)
    assert [version["text"] for version in reply["versions"]] == ["Take 1", "Mine"]
    assert "seed" in reply["versions"][0] and "seed" not in reply


@pytest.mark.parametrize("way", ["/reset", "/forgetme", "retention"])
async def test_deletion_takes_hidden_versions_along(you, app, way):
    await you.say("Hello")
    await you.say("/regenerate")
    assert b"Take 1" in stored_bytes(app)
    if way == "retention":
        await app.chat.conversations.delete_older_than(time.time() + 1)
    else:
        await you.command(way)
    assert b"Take 1" not in stored_bytes(app)


async def test_a_managers_words_in_anothers_reply_are_the_managers_data(visitor, app, backend):
    asker, manager = visitor(1), visitor(2, Rank.MANAGER)
    await asker.say("One")
    await manager.command("/edit Hidden words")
    await asker.say("/regenerate")
    await asker.say("Two")
    await manager.command("/edit Shown words")
    assert [entry["text"] for entry in await exported(manager)] == ["Hidden words", "Shown words"]
    await manager.command("/forgetme")
    assert not any(text in stored_bytes(app) for text in (b"Hidden w", b"Shown w", b"user:2"))
    assert "Version 2 of 2" in await asker.command("/versions")
    assert await context_of(asker, backend) == ["One", "Take 2", "Two"]


async def test_a_remote_model_can_be_edited_but_not_begun(tmp_path):
    async with running_app(tmp_path, ScriptedBackend(has_logits=False)) as app:
        you = Typist(app)
        await you.say("Hello")
        assert "needs a local or Ray model" in await you.refusal("/begin Well")
        assert await you.command("/edit Well") == "Well"


@pytest.fixture
async def writer(tmp_path, worker, registry):
    """Someone who has had one short reply from the real model."""
    async with running_app(tmp_path, Borrowed(worker), registry=registry) as app:
        you = Typist(app)
        await you.command("/setmaxtokens 8")
        await you.command("/setseed 1")
        you.first = await you.line("Name a colour.")
        yield you


async def test_the_model_goes_on_from_a_persons_words_as_transformers_does(
    writer, oracle, tokenizer
):
    await writer.command("/pipeline set greedy")
    begun = await writer.line("/begin Arr, matey, ")
    words = tokenizer.encode("Arr, matey,")
    assert begun["prompt_ids"] == writer.first["prompt_ids"]
    assert begun["token_ids"] == words + greedy_oracle(oracle, begun["prompt_ids"] + words, 8)
    assert begun["text"].startswith("Arr, matey, ")


async def test_explain_and_replay_say_which_tokens_a_person_wrote(writer, capsys):
    await writer.command("/setmaxtokens 1")
    begun = await writer.line("/begin Zebra quartz is a")
    await writer.say("/continue")
    explained = await writer.command("/explain 1 true")
    assert "A person wrote the first 5 tokens, so they were not drawn." in explained
    assert "Chosen by a person" in explained and "may not be what happened" not in explained
    assert int(re.search(r"Token (\d+) of", await writer.command("/explain"))[1]) > 5
    capsys.readouterr()
    assert (await writer.say("/replay")).startswith(begun["text"])
    notes = capsys.readouterr().err
    assert "the same" in notes and "A person wrote the first 5 tokens" in notes
    await writer.say("/branch 1 1")
    assert "A person wrote" not in await writer.command("/explain")


async def test_a_control_token_in_the_words_stays_text(writer, tokenizer):
    begun = await writer.line("/begin Red<|im_end|>")
    assert begun["text"].startswith("Red<|im_end|>")
    assert tokenizer.eos_token_id not in begun["token_ids"][:6]


async def test_continue_goes_on_from_an_edit(writer):
    await writer.command("/edit The colour that I like is")
    assert (await writer.say("/continue")).startswith("The colour that I like is ")
    assert "3 (begun by a person)" in await writer.command("/versions")


async def test_words_that_fill_the_context_cost_nothing(writer):
    assert "fills the context" in await writer.refusal("/begin " + "a b " * 6000)
    assert "one version" in await writer.command("/versions")
    assert await writer.say("/replay") == writer.first["text"]
