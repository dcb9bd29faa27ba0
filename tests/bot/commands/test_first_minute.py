"""What a newcomer meets: help, suggestions and typing on a Chinese keyboard."""

import re

import pytest

from samplecord.bot.chat.errors import ChatError
from samplecord.bot.commands.help import greeting
from samplecord.bot.commands.table import COMMANDS, GROUPS, find_command
from samplecord.bot.terminal.inputs import is_stop
from samplecord.bot.terminal.parsing import may_hold_secret
from samplecord.strategies.pipeline.fullwidth import plain
from support.terminal import full_width


async def test_help_and_the_greeting_begin_with_three_things_and_then_the_topics(you):
    overview, lines = (await you.command("/help")).splitlines(), greeting(GROUPS)
    assert overview[:4] == lines[:4]
    assert [line.split()[1] for line in lines[1:4]] == ["/ask", "/explain", "/compare"]
    topics = lines[-1].partition(": ")[2].rstrip(".").split(", ")
    for topic, group in zip(topics, GROUPS, strict=False):
        assert any(line.startswith(f"{group.title}: /") for line in overview[4:])
        text = await you.command(f"/help {topic}")
        assert all(command.usage in text for command in group.commands())


@pytest.mark.parametrize(
    ("word", "found"),
    [
        ("temperature", ["/pipeline add temperature(", "/settemp VALUE"]),
        ("Top-K", ["/pipeline add top_k(", "/settopk VALUE"]),
        ("min_p(0.1)", ["/pipeline add min_p("]),
        ("delete", ["/reset", "/preset delete"]),
        ("seed", ["/setseed", "/replay"]),
        ("penalty", ["/setpenalty", "frequency_penalty"]),
    ],
)
async def test_help_finds_steps_and_words(you, word, found):
    text = await you.command(f"/help {word}")
    assert all(part in text for part in found) and "/regenerate" not in text


@pytest.mark.parametrize(
    ("line", "hint"),
    [
        ("/help temp", "Did you mean /help temperature?"),
        ("/help explian", "Did you mean /help explain?"),
        ("/help reste", "/help lists the topics."),
        ("/temperature 0.8", "Did you mean /settemp?"),
        ("/temp 0.8", "Did you mean /settemp?"),
        ("/top_k 5", "Did you mean /settopk?"),
        ("/set 1", "Did you mean /settemp?"),
        ("/preset creative", "export, import."),
        ("/pipeline set ban_phrases @slop", "values go in brackets."),
        ("/rest", "/help lists them."),
        ("/pipeline add temperature 0.8", "Write temperature(0.8)."),
        ("/pipeline add top_k 5", "Write top_k(5)."),
        ("/pipeline add temp 1", "Write temperature(1)."),
        ("/pipeline add temp(0.8)", "Write temperature(0.8)."),
        ("/pipeline set temperature 0.8", "Write temperature(0.8)."),
    ],
)
async def test_a_mistake_gets_the_right_spelling(you, line, hint):
    assert (await you.refusal(line)).endswith(hint)


def test_no_typo_is_pointed_to_a_command_that_deletes():
    suggested = set()
    for name in COMMANDS:
        for typo in (name[:at] + name[at + 1 :] for at in range(len(name))):
            try:
                find_command(typo)
            except ChatError as error:
                suggested.update(re.findall(r"Did you mean /(.*)\?", str(error)))
    deleting = {name for name, command in COMMANDS.items() if command.deletes}
    assert {"reset", "forgetme", "regenerate", "undo"} <= deleting
    assert {"settemp", "preset use"} <= suggested and not suggested & deleting


def test_a_command_that_says_it_deletes_is_marked():
    verbs = "delete|remove|reset|clear|unset|undo|forget|erase|discard|rewrite"
    for name, command in COMMANDS.items():
        words = f"{name} {command.summary.split()[0].lower()}"
        assert command.deletes or not re.search(rf"\b({verbs})", words), name


async def test_the_first_word_of_a_family_shows_or_lists(you):
    assert await you.command("/pipeline") == await you.command("/pipeline show")
    assert await you.command("/preset") == await you.command("/preset list")
    assert "takes one of: set, unset" in await you.refusal("/server")


@pytest.mark.parametrize(
    "line",
    [
        "/settemp 0.8",
        "/setgreedy true",
        "/setseed random",
        "/setmaxtokens 64",
        "/setsystem default",
        "/setstop none",
        "/unset max_tokens",
        "/model default",
        "/pipeline set top_k(5) -> dry(0.8, base=2)",
        "/pipeline add dry(0.8, base=2) 2",
        "/pipeline move top_k first",
        "/pipeline remove 2",
        "/pipeline param 2 scope reply",
        "/preset use creative",
        "/steps top_k",
        "/help /settemp",
        "/help quit",
        "/reasoning #2",
    ],
)
async def test_a_line_in_full_width_forms_does_what_the_plain_one_does(you, line):
    await you.say("Hi")
    outcomes = []
    for typed in (line, full_width(line)):
        await you.command("/unset all")
        outcomes.append([plain(await you.command(typed)), await you.command("/settings")])
    assert outcomes[0] == outcomes[1]


async def test_free_and_quoted_text_keep_their_full_width_forms(you, backend):
    await you.command("／setsystem　你好（１），Ａ！")
    await you.command("／setstop ［＂。＂，“（完）”］")
    await you.say("、，１＋１？")
    await you.say("、ask ２＋２？")
    request = backend.requests[-1]
    assert request.system == "你好（１），Ａ！" and list(request.stop) == ["。", "（完）"]
    assert [message.text for message in request.messages[::2]] == ["、，１＋１？", "２＋２？"]


async def test_a_name_that_an_earlier_release_saved_in_full_width_forms_is_still_found(you, app):
    location = you.terminal._caller.location
    await app.chat.saved.save(location, "preset", "角色１", "greedy")
    for name in ("角色１", "角色1"):
        assert "Using the preset" in await you.command(f"/preset use {name}")
    assert "Deleted" in await you.command("/preset delete 角色1")
    assert "角色" not in await you.command("/preset list")


async def test_the_terminal_knows_a_full_width_line_before_it_runs(you):
    assert is_stop("／ｓｔｏｐ")
    assert may_hold_secret(full_width("/secret set key hunter2"))
    assert may_hold_secret("、secret set key hunter2")
    assert [found.text for found in await you.terminal.complete("／ｓｅｔｔｅ")] == ["/settemp"]
