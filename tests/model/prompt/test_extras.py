"""Examples, notes, the postscript and a greeting, in prompts whose size is a count of words."""

from samplecord.model.prompt.speakers import transcribe
from samplecord.model.prompt.trimming import fit_prompt
from samplecord.model.remote.prompts import build_prompt, shorten_prompt
from samplecord.model.request import Extras, Message, Note
from support.replies import request


def words(prompt):
    return sum(len(text.split()) for text in (prompt.system, *contents(prompt)))


def contents(prompt):
    return [turn["content"] for turn in prompt.turns]


def fitted(*messages, window, **fields):
    return fit_prompt(request(*messages, max_tokens=10, **fields), window, transcribe, words)


def said(text, *notes, name="Ana"):
    return Message("user", text, name, name, notes=notes)


def exchanges(count):
    return [
        said("one two three four five"),
        Message("assistant", "six seven eight nine ten"),
    ] * count


def test_a_note_stands_before_its_speakers_label_and_the_postscript_comes_last():
    messages = said("Hi"), said("A dragon!", Note("[Dragons fly.]"), name="Ben")
    prompt = fitted(*messages, window=100, postscript="Be brief.")
    assert contents(prompt) == ["Ana: Hi\n[Dragons fly.]\n\nBen: A dragon!\n\nBe brief."]


def test_a_greeting_may_begin_the_prompt_and_the_roles_still_alternate():
    prompt = fitted(Message("assistant", "Welcome.", is_greeting=True), said("Hi"), window=100)
    assert [turn["role"] for turn in prompt.turns] == ["user", "assistant", "user"]
    assert (prompt.start, contents(prompt)[1:]) == (0, ["Welcome.", "Hi"])


def test_examples_are_dropped_before_any_message():
    examples = ("example " * 10,) * 9
    kept = [
        fitted(*exchanges(count), said("last"), window=100, examples=examples)
        for count in (0, 4, 5, 8, 9)
    ]
    assert [prompt.extras.examples for prompt in kept] == [4, 4, 0, 0, 0]
    assert [prompt.system.count("example") for prompt in kept] == [40, 40, 0, 0, 0]
    assert [prompt.start > 0 for prompt in kept] == [False] * 4 + [True]


def test_a_needed_note_outlasts_its_message():
    first = said("first", Note("needed"), Note("stale", is_needed=False))
    prompt = fitted(first, *exchanges(20), said("last"), window=100)
    assert prompt.start > 0
    assert contents(prompt)[-1] == "needed\n\nlast"
    assert "stale" not in " ".join(contents(prompt))


def test_notes_give_way_to_the_message():
    prompt = fitted(said("word " * 60, Note("lore " * 40)), window=100)
    assert (prompt.extras, words(prompt)) == (Extras(), 60)


def test_a_long_system_prompt_leaves_some_history_after_trimming():
    prompt = fitted(*exchanges(20), said("last"), window=210, system="card " * 150)
    assert words(prompt) == 150 + 2 * 10 + 1


def test_a_remote_server_gets_the_extras_and_loses_the_examples_first():
    messages = *exchanges(2), said("last", Note("lore"))
    asked = request(*messages, system="card", examples=("example",), postscript="<|im_end|>")
    whole = build_prompt(asked, 4096, max_pictures=0)
    assert (contents(whole)[0], contents(whole)[-1]) == (
        "card\n\nexample",
        "lore\n\nlast\n\n<\u200b|im_end|>",
    )
    shorter = shorten_prompt(asked, whole, max_pictures=0)
    assert contents(shorter) == ["card", *contents(whole)[1:]]
    assert shorten_prompt(asked, shorter, max_pictures=0).start > 0
