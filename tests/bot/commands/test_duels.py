"""Blind votes. The scripted model gives its pipeline away only in a word that the tests know."""

import json
import re
import time
from pathlib import Path

import pytest

from samplecord.bot.chat.caller import Rank
from samplecord.config.storage import duels
from samplecord.model.events import Failed
from support.scripted import ScriptedBackend, running_app
from support.terminal import Typist

WORDS = {"top_k(1)": "Apple", "top_k(2)": "Berry", "top_k(3)": "Cherry"}


def word_for(request):
    return WORDS.get(request.pipeline.split()[0], "Plain")


@pytest.fixture
def backend():
    return ScriptedBackend(word_for)


@pytest.fixture
async def manager(visitor):
    manager = visitor(9, Rank.MANAGER)
    await manager.command("/voting on top_k(1) | top_k(2)")
    return manager


def sides(duel):
    """The letter of each word."""
    return {word: letter for letter, word in re.findall(r"(?m)^([AB]):\n(\w+)$", duel)}


async def exported(person):
    return json.loads(Path((await person.command("/export")).rpartition("to ")[2]).read_text())


async def test_only_a_manager_turns_it_on_and_off(visitor):
    member, manager = visitor(1, Rank.TUNER), visitor(9, Rank.MANAGER)
    assert "Voting is off" in await member.refusal("/duel Hi")
    assert "Manage Channels" in await member.refusal("/voting on")
    assert "precise: " in await manager.command("/voting on")
    assert "Duel 1" in await member.command("/duel Hi")
    assert "Voting is off" in await visitor(1, channel=101).refusal("/duel Hi")
    assert "is not here" in await visitor(1, channel=101).refusal("/vote a 1")
    await manager.command("/voting off")
    assert "Voting is off" in await member.refusal("/duel Hi")


@pytest.mark.parametrize(
    ("pipelines", "cause"),
    [
        ("precise", "two or more different"),
        ("top_k(1) | top_k(k=1)", "two or more different"),
        ("precise | creatve", "Did you mean creative"),
        (" | ".join(f"top_k({k})" for k in range(1, 10)), "up to 8"),
    ],
)
async def test_bad_contenders_are_named_and_change_nothing(manager, pipelines, cause):
    assert cause in await manager.refusal(f"/voting on {pipelines}")
    assert set(sides(await manager.command("/duel Hi"))) == {"Apple", "Berry"}


async def test_nothing_tells_the_names_or_the_tally_before_the_end(manager, visitor, backend):
    await manager.command("/setseed 5")
    duel = await visitor(1).command("/duel Hi")
    before = await visitor(2).command("/ranking")
    seen = [duel, await visitor(2).command("/vote A"), await visitor(2).refusal("/vote B")]
    seen += [await visitor(2).refusal("/reveal"), json.dumps(await exported(visitor(2)))]
    seen += [await manager.refusal(line) for line in ("/explain", "/replay", "/adopt A")]
    assert not any("top_k" in text for text in seen)
    assert await visitor(2).command("/ranking") == before
    assert backend.requests[0].seed == backend.requests[1].seed != 5

    revealed = await visitor(1).command("/reveal")
    assert "Votes: A 1, B 0, tie 0." in revealed
    assert f"{sides(duel)['Apple']}  top_k(1)" in revealed
    assert "not counted" in await visitor(3).command("/vote B")
    assert await visitor(3).command("/reveal") == revealed


async def test_a_failure_shows_neither_reply_and_makes_no_duel(manager, backend):
    backend.script = lambda request: [Failed("top_k broke.")] if backend.requests[1:] else "Fine"
    assert await manager.refusal("/duel Hi") == "top_k broke."
    assert "no duel here" in await manager.refusal("/vote a")


async def test_the_pairs_and_their_order_vary_and_the_ranking_finds_the_taste(you):
    await you.command("/setseed 5")
    await you.command("/voting on top_k(1) | top_k(2) | top_k(3)")
    orders = set()
    for _ in range(120):
        letters = sides(await you.command("/duel Hi"))
        orders.add(tuple(letters))
        await you.command(f"/vote {letters[max(letters)]}")
        await you.command("/reveal")
    assert len(orders) == 6
    ranking = await you.command("/ranking")
    assert re.findall(r"(?m)^\d\. (\S+)", ranking) == ["top_k(3)", "top_k(2)", "top_k(1)"]
    assert "120 duels are counted" in ranking and "more than chance" in ranking


async def test_a_forgotten_duel_closes_by_itself(manager, visitor, monkeypatch):
    await manager.command("/duel Hi")
    await visitor(1).command("/vote tie")
    monkeypatch.setattr(duels, "OPEN_SECONDS", -1)
    assert "not counted" in await visitor(2).command("/vote a")
    assert "There was 1 vote." in await visitor(2).command("/ranking")


async def test_export_and_forgetme_cover_a_persons_votes_and_spare_the_others(
    manager, visitor, app
):
    await visitor(1).command("/duel A private prompt")
    await visitor(1).command("/vote a")
    await visitor(2).command("/vote b")
    await manager.command("/reveal")
    (entry,) = await exported(visitor(1))
    assert (entry["asked"], entry["vote"], set(entry["pipelines"])) == (True, "A", {"A", "B"})
    await visitor(1).command("/forgetme")
    assert await exported(visitor(1)) == []
    assert "Votes: A 0, B 1" in await manager.command("/reveal")
    stored = b"".join(file.read_bytes() for file in app.config.current.data_dir.iterdir())
    assert b"user:2" in stored and b"user:1" not in stored and b"private prompt" not in stored


@pytest.mark.parametrize("way", ["retention", "channel"])
async def test_votes_outlast_a_reset_but_not_retention_or_their_channel(manager, app, way):
    await manager.command("/duel Hi")
    await manager.command("/vote a")
    await manager.command("/reset")
    assert len(await exported(manager)) == 1
    if way == "retention":
        await app.chat.conversations.delete_older_than(time.time() + 1)
    else:
        await app.chat.conversations.delete_location("100")
    assert await exported(manager) == []


async def test_each_model_has_its_own_ranking_and_a_remote_one_can_duel(tmp_path):
    models = {"near": ScriptedBackend(word_for), "far": ScriptedBackend(word_for, has_logits=False)}
    async with running_app(tmp_path, models) as app:
        you = Typist(app)
        for line in (
            "/model far",
            "/voting on top_k(1) | top_k(2)",
            "/duel Hi",
            "/vote a",
            "/reveal",
        ):
            await you.command(line)
        assert "scores on far" in await you.command("/ranking")
        await you.command("/model near")
        assert "No duel on near" in await you.command("/ranking")
