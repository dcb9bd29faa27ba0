"""Who may chat, who may change what, and how often."""

import asyncio
import time
import types

import pytest

from samplecord.bot.chat import access
from samplecord.bot.chat.caller import Rank
from support.replies import eventually

TUNING = [
    "/settemp 1",
    "/settopk 1",
    "/settopp 1",
    "/setpenalty 1",
    "/setgreedy true",
    "/setseed 1",
    "/setsystem a",
    "/setmaxtokens 9",
    "/setstop a",
    "/unset all",
    "/reset",
    "/pipeline set top_k(3)",
    "/pipeline add p_less",
    "/pipeline move 1 2",
    "/pipeline param top_k k 2",
    "/pipeline remove 1",
    "/pipeline undo",
    "/pipeline reset",
    "/pipeline edit",
    "/preset use precise",
    "/model default",
]
MANAGING = ["/preset save a", "/preset delete a", "/persona save a", "/persona delete a"]
MANAGING += ["/listen true", "/playground false"]
ADMINISTERING = ["/server set seed 1", "/server unset seed", "/access show", "/access clear <@9>"]
ADMINISTERING += ["/access allow <@1>", "/access block <@9>", "/access manager <@9>"]


async def allowed(typist, lines):
    answers = {line: await typist.line(line) for line in lines}
    refusals = [answer["error"] for answer in answers.values() if "error" in answer]
    assert all(refusal.startswith(("You need", "Only the bot's owner")) for refusal in refusals)
    return [line for line, answer in answers.items() if "error" not in answer]


@pytest.mark.parametrize(
    ("rank", "expected"),
    [
        (Rank.MEMBER, []),
        (Rank.MANAGER, TUNING + MANAGING),
        (Rank.ADMIN, TUNING + MANAGING + ADMINISTERING),
    ],
)
async def test_what_each_rank_may_do(visitor, rank, expected):
    lines = [*TUNING, *MANAGING, *ADMINISTERING, "/plugins reload", "/plugins list"]
    assert await allowed(visitor(1, rank), lines) == expected


async def test_a_playground_opens_that_channels_settings_and_no_more(visitor):
    await visitor(2, Rank.MANAGER).command("/playground true")
    assert await allowed(visitor(1), TUNING + MANAGING + ADMINISTERING) == TUNING
    assert await allowed(visitor(1, channel=101), TUNING) == []


async def test_named_roles_may_change_settings(visitor, configure):
    configure(access={"manager_roles": "Tuners"})
    await visitor(2, Rank.ADMIN).command("/access manager <@&55>")
    for role, expected in {"tuners": TUNING, 55: TUNING, 56: []}.items():
        assert await allowed(visitor(1, roles=[role]), TUNING + ADMINISTERING) == expected
    assert await allowed(visitor(1, roles=[55], channel=101, server=901), TUNING) == []


@pytest.mark.parametrize(
    ("lists", "who", "answered"),
    [
        ({"block_users": 1}, {}, False),
        ({"block_users": 2}, {}, True),
        ({"allow_users": 2}, {}, False),
        ({"allow_users": 2, "allow_roles": "Friends"}, {"roles": ["friends"]}, True),
        ({"allow_users": 1, "block_roles": 55}, {"roles": [55]}, False),
        ({"allow_channels": 101}, {}, False),
        ({"allow_channels": 900}, {}, True),
        ({"allow_channels": 900, "block_channels": 100}, {}, False),
        ({"allow_channels": 101}, {"in_dm": True}, True),
        ({"dms": False}, {"in_dm": True}, False),
        ({"dms": False}, {}, True),
    ],
)
async def test_the_operators_lists(visitor, configure, backend, lists, who, answered):
    configure(access=lists)
    person = visitor(1, **who)
    for line in ("Hi", "/settings", "/regenerate"):
        assert ("error" not in await person.line(line)) == answered
    assert bool(backend.requests) == answered
    assert "Deleted" in await person.command("/forgetme")


async def test_a_servers_lists_hold_there_alone_and_lock_no_admin_out(visitor):
    admin = visitor(2, Rank.ADMIN)
    await admin.command("/access block <@1>")
    assert "not allowed" in await visitor(1).refusal("Hi")
    await visitor(1, channel=101, server=901).say("Hi")
    await admin.command("/access allow <#105>")
    assert "not available in this channel" in await admin.refusal("Hi")
    assert "Pick a mention" in await admin.refusal("/access allow everyone")
    for target in ("<#105>", "<@!1>"):
        await admin.command(f"/access clear {target}")
    await visitor(1).say("Hi")


async def test_only_the_asker_or_a_manager_may_redo_a_reply(visitor):
    await visitor(1).say("Hi")
    for line in ("/regenerate", "/continue"):
        assert "Only the person who asked" in await visitor(2).refusal(line)
    await visitor(3, Rank.MANAGER).say("/regenerate")
    elsewhere = visitor(1, channel=101)
    assert "not a reply of mine in this conversation" in await elsewhere.refusal("/regenerate #2")


async def test_requests_a_minute_are_counted_for_each_person(visitor, you, configure, monkeypatch):
    configure(requests_per_minute=2)
    await visitor(1).say("One")
    await visitor(1, channel=101).say("/ask Two")
    assert "limit of 2 requests a minute" in await visitor(1).refusal("/regenerate")
    await visitor(1).command("/settings")
    for typist in (visitor(2), you, you, you):
        await typist.say("Hi")
    later = types.SimpleNamespace(monotonic=lambda: time.monotonic() + 60)
    monkeypatch.setattr(access, "time", later)
    await visitor(1).say("Three")


async def test_a_flood_is_refused_politely_and_holds_nobody_up(visitor, backend, app):
    gate = asyncio.Event()
    backend.script = lambda request: [gate] if request.messages[-1].text == "Flood" else "Hello"
    flood = [asyncio.create_task(visitor(1, channel=n).line("Flood")) for n in range(1, 21)]
    await eventually(lambda: sum(task.done() for task in flood) == 17)
    assert await visitor(2).say("Hi") == "Hello"
    gate.set()
    refusals = {line["error"] for line in await asyncio.gather(*flood) if "error" in line}
    assert len(refusals) == 1 and "Please" in refusals.pop()
