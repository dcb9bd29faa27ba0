"""Prompts under other families' templates and tokenizers."""

import pytest

from samplecord.model.prompt.marks import find_marks
from samplecord.model.prompt.template import PromptBuilder
from samplecord.model.request import Message
from support.models import family_tokenizer
from support.replies import request

TURNS = "{% for m in messages %}{{ m.content }}|{% endfor %}"
HARMONY = "{# <|channel|> <|message|> #}{{ reasoning_effort | default('medium') }}"


def builder(tokenizer, window=4096, **arguments):
    return PromptBuilder(tokenizer, window, arguments, find_marks(tokenizer, arguments))


@pytest.mark.parametrize(
    ("ending", "default", "on", "off"),
    [
        ("{{ '<think></think>' if enable_thinking is false }}", "", "", "<think></think>"),
        ("{{ '<think>' if thinking else '</think>' }}", "</think>", "<think>", "</think>"),
        ("{{ 'Skip it.' if thinking_budget == 0 }}", "", "", "Skip it."),
        ("{{ reasoning_effort | default('none') }}", "none", "high", "none"),
        (HARMONY, "medium", "medium", "low<|channel|>analysis<|message|><|end|>"),
        ("<think>\n\n", "<think>\n", "<think>\n", "<think>\n\n</think>\n\n"),
        ("{# [THINK] thinking #}", "", "", "[THINK][/THINK]"),
        ("", "", "", ""),
    ],
)
def test_thinking_is_switched_as_the_template_allows(ending, default, on, off):
    prompts = builder(family_tokenizer(TURNS + ending))
    texts = [prompts.build(request(thinking=value)).text for value in (None, True, False)]
    assert texts == [f"Hi|{default}", f"Hi|{on}", f"Hi|{off}"]


@pytest.mark.parametrize(
    ("ending", "choices"), [("{{ thinking }}", (True, False)), ("<think>", (False,)), ("", ())]
)
def test_a_template_tells_which_choices_it_heeds(ending, choices):
    assert builder(family_tokenizer(TURNS + ending)).thinking.choices == choices


def test_the_request_wins_over_the_configs_template_arguments():
    prompts = builder(family_tokenizer(TURNS + "{{ enable_thinking }}"), enable_thinking=False)
    assert prompts.build(request()).text == "Hi|False"
    assert prompts.build(request(thinking=True)).text == "Hi|True"


def test_a_template_prints_the_requests_date():
    prompts = builder(family_tokenizer(TURNS + "{{ strftime_now('%d %b %Y') }}"))
    assert prompts.build(request(asked_at="2024-02-29T23:59:00+09:00")).text == "Hi|29 Feb 2024"


def test_among_thousands_of_added_tokens_only_control_tokens_are_split():
    control = ["<start_of_turn>", "<tool_call>", "<|fim|>", "<think>", "</think>"]
    ordinary = ["<b>", "</b>", "[multimodal]", *(f"<unused{n}>" for n in range(6200))]
    tokenizer = family_tokenizer("{# <tool_call> #}" + TURNS, control[:1], control[1:] + ordinary)
    prompts = builder(tokenizer)
    text = "a <b>bold</b> [multimodal] <unused6199>"
    expected = tokenizer.apply_chat_template([{"role": "user", "content": text}])["input_ids"]
    assert list(prompts.build(request(text)).ids) == expected
    typed = prompts.build(request("".join(control))).ids
    assert set(typed).isdisjoint(tokenizer.convert_tokens_to_ids(control))
    assert tokenizer.decode(typed) == "".join(control) + "|"


@pytest.mark.parametrize(
    ("window", "text", "whole_quotes"),
    [
        (400, f"{'a' * 200}|{'b' * 100}|short|", True),
        (200, f"{'c' * 100}|", True),
        (100, "short|", False),
    ],
)
def test_a_quote_is_whole_if_its_message_is_trimmed_and_it_fits(window, text, whole_quotes):
    question = Message("user", "short", quote_distance=1, with_whole_quote="c" * 100)
    asked = request("a" * 200, Message("assistant", "b" * 100), question)
    prompt = builder(family_tokenizer(TURNS), window).build(asked)
    assert (prompt.text, prompt.whole_quotes) == (text, whole_quotes)
