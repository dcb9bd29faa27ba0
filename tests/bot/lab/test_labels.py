import pytest

from samplecord.bot.lab.labels import label, percent, running_text


@pytest.mark.parametrize(
    ("data", "pending", "shown"),
    [
        (b" the", b"", "␣the"),
        (b"\n\t", b"", "↵⇥"),
        (b" " * 12, b"", "␣×12"),
        (b" \xe4\xbd", b"", "␣‹E4 BD›"),
        (b"\xf0\x9f\xa6", b"", "‹F0 9F A6›"),
        (b"\xa0", b"\xe4\xbd", "‹A0› 你"),
        ("\u202e\x1b".encode(), b"", "‹U+202E›‹U+001B›"),
        ("\u0301".encode(), b"", "◌\u0301"),
        (b"", b"", "‹empty›"),
    ],
)
def test_every_token_has_a_legible_label(data, pending, shown):
    assert label(data, pending) == shown


def test_a_character_that_spans_tokens_reads_as_itself():
    assert running_text([b"\xe4", b"\xbd", b"\xa0!", b"\xff"]) == ["·", "·", "你!", "‹FF›"]


def test_nearly_sure_is_not_shown_as_sure():
    assert [*map(percent, (0, 1e-9, 0.456, 0.99999, 1))] == [
        "0%",
        "<0.1%",
        "45.6%",
        ">99.9%",
        "100%",
    ]
