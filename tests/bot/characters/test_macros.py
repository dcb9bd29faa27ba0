"""The macros in a card's text."""

import dataclasses

import pytest

from samplecord.bot.characters.macros import Macros

MACROS = Macros("Mira", "Ana", seed=1, conversation="general")


@pytest.mark.parametrize(
    ("text", "filled"),
    [
        ("{{char}} <BOT> <char> {{ Char }}", "Mira Mira Mira Mira"),
        ("{{USER}} <user>", "Ana Ana"),
        ("a{{// a note\non {{user}} }}b{{comment: x}}", "ab"),
        ("{{random:{{char}}}} {{pick::a, b}} {{random:c\\,d}}", "Mira a, b c,d"),
        ("{{roll:d1}} {{roll:1}} {{roll 3d1+2}}", "1 1 5"),
        ("{{original}} and {{original}}", "Be kind. and "),
        ("{{unknown:{{user}}}} {{roll:d0}} {{", "{{unknown:Ana}} {{roll:d0}} {{"),
        ('{"a": {"b": 1}}', '{"a": {"b": 1}}'),
        ("{{{char}}} <b>", "{Mira} <b>"),
    ],
)
def test_macros_are_filled_in(text, filled):
    assert MACROS.fill(text, original="Be kind.") == filled


def test_random_follows_the_seed_and_pick_does_not():
    def drawn(text):
        return [dataclasses.replace(MACROS, seed=seed).fill(text) for seed in range(60)]

    assert drawn("{{random:a,b,c}}") == drawn("{{random:a,b,c}}")
    assert set(drawn("{{random:a, b, c}}")) == set("abc")
    assert set(drawn("{{roll:d6}}")) == set("123456")
    assert len(set(drawn("{{pick:a,b,c}}"))) == 1


def test_a_name_stays_text():
    assert Macros("{{user}}", r"\1 <bot>").fill("{{char}} {{user}}") == r"{{user}} \1 <bot>"


def test_deep_nesting_stays_text():
    text = "{{a" * 50_000 + "}}" * 50_000
    assert MACROS.fill(text) == text
