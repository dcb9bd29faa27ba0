"""Completion, help, and the text that a person at the terminal sees."""

import asyncio
import io
import textwrap
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from samplecord.bot.commands.table import COMMANDS
from samplecord.bot.terminal.outputs import TextOutput
from samplecord.bot.terminal.wrapping import Wrapper
from samplecord.model.events import Failed, Reasoning, Text, WasReasoning
from support.replies import eventually


async def completions(you, line):
    """Each line that Tab could make."""
    found = await you.terminal.complete(line)
    return [line[: len(line) + one.start_position] + one.text for one in found]


@pytest.mark.parametrize(
    ("line", "first"),
    [
        ("/sette", "/settemp"),
        ("/chan", "/channel"),
        ("/pipeline mo", "/pipeline move"),
        ("/settemp ", "/settemp 0.7"),
        ("/setgreedy t", "/setgreedy true"),
        ("/pipeline add min", "/pipeline add min_p(0.05)"),
        ("/pipeline add slo", "/pipeline add slow"),
        ("/pipeline add dry(0.8, ba", "/pipeline add dry(0.8, base="),
        ("/pipeline add p_less ", "/pipeline add p_less 1"),
        ("/pipeline set top_k(5) -> xt", "/pipeline set top_k(5) -> xtc(0.5)"),
        ("/pipeline set top_k(5)->xt", "/pipeline set top_k(5)->xtc(0.5)"),
        ("/pipeline remove rep", "/pipeline remove repetition_penalty"),
        ("/pipeline move top_k ", "/pipeline move top_k 1"),
        ("/pipeline param 2 win", "/pipeline param 2 window"),
        ("/pipeline param 2 scope r", '/pipeline param 2 scope "reply"'),
        ("/preset use cre", "/preset use creative"),
        ("/preset import mi", "/preset import mine.json"),
        ("/strategies miro", "/strategies mirostat"),
        ("/unset max", "/unset max_tokens"),
    ],
)
async def test_completion(you, line, first):
    Path("mine.json").touch()
    assert (await completions(you, line))[0] == first


async def test_help_lists_and_explains_every_command(you):
    overview = await you.command("/help")
    for name, command in COMMANDS.items():
        assert all(word in overview for word in name.split())
        assert command.summary in await you.command(f"/help /{name}")
    assert "/channel NAME" in overview and "/user NAME" in await you.command("/help user")


WORDS = [
    "top_k",
    "top_k(",
    "1",
    "0",
    "-1",
    "all",
    "seed",
    "k",
    "[",
    '"',
    "->",
    "#2",
    "\0",
    "é",
    "~x",
]


@settings(max_examples=250)
@given(
    st.sampled_from([*COMMANDS, "channel", "user"]), st.lists(st.sampled_from(WORDS), max_size=3)
)
async def test_no_line_meets_a_bug(you, name, words):
    line = " ".join([f"/{name}", *words])
    await you.terminal.complete(line)
    assert "went wrong" not in (await you.line(line)).get("error", "")


@pytest.mark.parametrize(
    ("script", "shown"),
    [
        ("\n Hello \x1b[2Jthere", "Hello [2Jthere\n"),
        ("", "(The model's reply was empty.)\n"),
        (" \n", "(The model's reply was empty.)\n"),
        ("a b c d e", "a b c d\n(Cut off at the length limit of 4 tokens. /continue goes on.)\n"),
        (["Half", Failed("It broke.")], "Half\nIt broke.\n"),
        ([Reasoning("Hm"), "Yes"], "(Thinking. /reasoning shows it afterwards.)\nYes\n"),
    ],
)
async def test_a_reply_as_text(you, app, backend, script, shown):
    await you.command("/setmaxtokens 4")
    backend.script, screen = lambda request: script, io.StringIO()
    reply = await you.terminal._run(COMMANDS["ask"], {"prompt": "Hi"})
    await TextOutput(screen, colour=False).reply(reply)
    assert screen.getvalue() == shown


async def test_text_that_turns_out_to_be_reasoning_is_followed_by_the_answer(you, backend):
    gate, screen = asyncio.Event(), io.StringIO()
    backend.script = lambda request: [Text("Hm."), gate, WasReasoning(), "Yes"]
    reply = await you.terminal._run(COMMANDS["ask"], {"prompt": "Hi"})
    showing = asyncio.create_task(TextOutput(screen, colour=False).reply(reply))
    await eventually(screen.getvalue)
    gate.set()
    await showing
    assert screen.getvalue() == "Hm.\n(That was the model's reasoning.)\nYes\n"
    assert (reply.turn.text, reply.turn.reasoning) == ("Yes", "Hm.")


@given(st.lists(st.text("abc", min_size=1, max_size=12), max_size=30), st.integers(1, 9))
def test_streamed_text_is_broken_between_words(words, size):
    text, wrapper = " ".join(words), Wrapper(lambda: 20)
    pieces = [text[start : start + size] for start in range(0, len(text), size)]
    assert "".join(map(wrapper.add, [*pieces, "\n"])) == textwrap.fill(text, 20) + "\n"


def test_indents_stay_and_text_without_spaces_streams():
    wrapper = Wrapper(lambda: 20)
    assert wrapper.add("if x:\n    y\n") == "if x:\n    y\n"
    assert [wrapper.add(piece) for piece in ("天空", "是蓝色的" * 4, " a b\n")] == [
        "天空",
        "是蓝色的" * 4,
        " a b\n",
    ]
