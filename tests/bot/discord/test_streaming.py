"""How a reply appears: edits, splitting, notices and pings."""

import asyncio
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from samplecord.bot.discord.splitting import LIMIT, length, split_message
from samplecord.model.events import Failed, Finished, Reasoning, Searching
from support.discord_server import Fault, until
from support.discord_server.entities import SUPPRESS_EMBEDS


def visible(text):
    return re.sub(r"```(python)?|\s", "", text)


async def test_a_reply_grows_by_edits_to_one_message(world, bot, gate):
    await world.mention(world.ben, world.general, "Hello", wait=False)
    (reply,) = await until(lambda: world.general.from_bot)
    assert (reply.content, reply.buttons) == ("Before", ["Stop"])
    gate.set()
    await world.settle()
    assert world.general.from_bot == [reply]
    assert (reply.content, reply.buttons) == ("Before after", ["Regenerate", "Explain"])


@pytest.mark.parametrize("text", ["", " \n "])
async def test_a_blank_reply_gets_a_visible_notice(world, bot, text):
    bot.backend.script = lambda request: text
    reply = await world.ask(world.ben, world.general, "Hello")
    asked = await world.slash(world.ben, world.general, "ask", prompt="Hello")
    assert reply.content == asked.text == "-# The model's reply was empty."


@pytest.mark.parametrize(
    "text",
    ["```python\n" + "print('a line of code')\n" * 125 + "```", "x" * 5000, "😀" * 1500],
    ids=["code", "no space", "emoji"],
)
async def test_a_long_reply_is_split_and_nothing_is_lost(world, bot, text):
    bot.backend.script = lambda request: text
    await world.mention(world.ben, world.general, "Go")
    await world.slash(world.ben, world.random, "ask", prompt="Go")
    for parts in (world.general.from_bot, world.random.from_bot):
        assert len(parts) > 1 and visible("".join(part.content for part in parts)) == visible(text)
        assert [bool(part.buttons) for part in parts] == [False] * (len(parts) - 1) + [True]
        for part in parts if "```" in text else ():
            assert part.content.startswith("```python\n") and part.content.endswith("\n```")
    await world.ask(world.ben, world.general, "Next")
    assert bot.prompt[1] == text


def test_splitting_prefers_paragraph_and_then_sentence_ends():
    sentence = "This sentence has six words here. "
    paragraph = sentence * 40 + "\n\n"
    assert split_message(paragraph * 2)[0] == paragraph
    assert split_message(sentence * 100)[0] == sentence * (LIMIT // len(sentence))


@settings(max_examples=60)
@given(
    st.lists(
        st.tuples(
            st.sampled_from(
                ["a", "b. ", "\n", "\n\n", "😀", "e\u0301", "\n```python\n", "\n```\n"]
            ),
            st.integers(1, 900),
        ),
        max_size=12,
    )
)
@pytest.mark.slow
def test_any_text_is_split_into_parts_that_fit(runs):
    text = "".join(piece * (1 if "`" in piece else count) for piece, count in runs)
    parts = split_message(text)
    assert all(part.strip() and length(part) <= LIMIT for part in parts)
    assert all(part.count("```") % 2 == 0 for part in parts)
    assert visible("".join(parts)) == visible(text)


async def test_a_failed_reply_is_reported_and_the_next_works(world, bot):
    scripts = iter([["Half", Failed("Out of memory.")], "Whole"])
    bot.backend.script = lambda request: next(scripts)
    failed = await world.ask(world.ben, world.general, "One")
    assert "Out of memory." in failed.content and failed.buttons == ["Regenerate"]
    assert (await world.ask(world.ben, world.general, "Two")).content == "Whole"


async def test_reasoning_is_kept_apart_and_shown_on_request(world, bot):
    gate = asyncio.Event()
    bot.backend.script = lambda request: [Reasoning("Two and two."), gate, "Four."]
    await world.mention(world.ben, world.general, "Sum?", wait=False)
    (reply,) = await until(lambda: world.general.from_bot)
    gate.set()
    await world.settle()
    shown = await world.press(world.cho, reply, "Reasoning")
    assert reply.versions[0] == "-# Thinking…" and reply.content == "Four."
    assert "Two and two." in shown.text and shown.private


async def test_the_second_part_fails_and_the_next_prompt_works(world, bot):
    scripts = iter(["x" * 3000, "Fine"])
    bot.backend.script = lambda request: next(scripts)
    world.faults.add("send", Fault(403, 50013), after=1)
    await world.mention(world.ben, world.general, "Long")
    first, notice = world.general.from_bot
    assert set(first.content) == {"x"} and "the rest of this reply" in notice.content
    assert (await world.ask(world.ben, world.general, "Short")).content == "Fine"


@pytest.mark.slow
async def test_fast_tokens_and_429s_give_few_edits_and_the_whole_text(world, bot):
    words = [f"w{n}" for n in range(200)]
    posted = asyncio.Event()
    bot.backend.script = lambda request: [words[0], posted, " " + " ".join(words[1:])]
    bot.backend.seconds_per_token = 1 / 200
    world.faults.add("send", Fault(429, is_global=True))
    world.faults.add("edit", Fault(429, retry_after=0.2), times=2)
    await world.mention(world.ben, world.general, "Go", wait=False)
    reply = await bot.first_message(world.general)
    posted.set()
    await world.settle()
    assert reply.content.split() == words and len(reply.versions) < len(words)
    assert all(reply.content.startswith(version) for version in reply.versions)
    assert world.faults.injected == {"global 429": 1, "429": 2}


async def test_nobody_is_pinged_on_send_or_edit(world, bot):
    gate = asyncio.Event()
    shout = f"@everyone @here {world.moderators.mention} {world.cho.mention} "
    bot.backend.script = lambda request: [shout, gate, "x" * 2000, " ", shout]
    await world.mention(world.ben, world.general, "Go", wait=False)
    asked = await world.slash(world.ben, world.random, "ask", prompt="Go", wait=False)
    await until(lambda: world.general.from_bot and "@everyone" in asked.text)
    gate.set()
    await world.slash(world.ana, world.general, "setsystem", value=shout)
    await world.slash(world.ana, world.general, "access block", target=world.cho.mention)
    await world.press(world.ben, world.random.from_bot[-1], "Regenerate")
    posted = [
        message for channel in (world.general, world.random) for message in channel.by_id.values()
    ]
    assert sum("@everyone" in message.content for message in posted) == 5
    assert [message.pinged for message in posted if message.is_own and message.pinged] == []


async def test_links_get_no_preview(world, bot):
    bot.backend.script = lambda request: "See https://example.com " + "x" * 2000
    await world.mention(world.ben, world.general, "Go")
    await world.slash(world.ben, world.general, "ask", prompt="Go")
    assert all(message.flags & SUPPRESS_EMBEDS for message in world.general.from_bot)


async def test_an_ask_that_outlives_its_token_is_answered_in_the_channel(world, bot, gate):
    await world.mention(world.ana, world.general, "First", wait=False)
    await until(lambda: world.general.from_bot)
    asked = await world.slash(world.ben, world.general, "ask", prompt="Second", wait=False)
    await until(lambda: "Waiting in line" in asked.text)
    asked.expired = True
    gate.set()
    await world.settle()
    _, answer = world.general.from_bot
    assert answer.content == "Before after" and answer not in asked.messages
    await world.ask(world.ben, world.general, "Third")
    assert bot.prompt[2:] == ["Second", "Before after", "Third"]


async def test_a_population_shows_progress_until_it_has_chosen(world, bot):
    gate = asyncio.Event()
    bot.backend.script = lambda request: [Searching(4, 12), gate, "Four."]
    await world.mention(world.ben, world.general, "Sum?", wait=False)
    (reply,) = await until(lambda: world.general.from_bot)
    assert reply.content == "-# Writing 4 replies to choose from: token 12…"
    assert reply.buttons == ["Stop"]
    gate.set()
    await world.settle()
    assert reply.content == "Four."


async def test_a_reply_that_is_cut_off_before_it_is_valid_names_the_step(world, bot):
    bot.backend.script = lambda request: ["[1,", Finished("length", (1,), unsatisfied=("regex",))]
    reply = await world.ask(world.ben, world.general, "List?")
    assert reply.content.endswith("-# The reply was cut off before it was valid under regex.")
