"""What the terminal asks of a person, and does not ask of a script."""

import asyncio

import pytest
from prompt_toolkit.application import create_app_session
from prompt_toolkit.input import create_pipe_input
from prompt_toolkit.output import DummyOutput

from samplecord.bot.terminal.inputs import KeyboardInput

ALT_ENTER = "\x1b\r"


async def at_the_keyboard(you, line, keys):
    with create_pipe_input() as keyboard, create_app_session(keyboard, DummyOutput()):
        keyboard.send_text(keys)
        await asyncio.wait_for(
            you.terminal.handle(line, KeyboardInput([], you.terminal.complete)), 30
        )


@pytest.mark.parametrize(
    ("keys", "is_kept"),
    [("y\r", False), ("YES\r", False), ("\r", True), ("no\r", True), ("\x04", True)],
)
async def test_reset_asks_a_person(you, backend, keys, is_kept):
    await you.say("One")
    await at_the_keyboard(you, "/reset", keys)
    await you.say("Two")
    assert len(backend.requests[-1].messages) == (3 if is_kept else 1)


async def test_reset_answers_a_script_as_the_release_did(you):
    await you.say("One")
    assert await you.line("/reset") == {
        "message": "The conversation is cleared. The settings stay."
    }
    assert "nothing to undo" in await you.refusal("/undo")


async def test_a_form_starts_with_the_old_text_and_takes_line_breaks(you, backend):
    await you.command("/setsystem Be brief.")
    await at_the_keyboard(you, "/system edit", f"{ALT_ENTER}Be kind.\r")
    await you.say("One")
    await at_the_keyboard(you, "/edit", f"{ALT_ENTER}And more.\r")
    await you.say("Two")
    request = backend.requests[-1]
    assert request.system == "Be brief.\nBe kind."
    assert request.messages[1].text == "You said: One\nAnd more."
