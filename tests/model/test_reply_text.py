"""From tokens to the text that people see."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from samplecord.model.text.detokenizer import Detokenizer
from samplecord.model.text.parser import ReplyParser
from samplecord.strategies import Vocabulary
from support.models import byte_fallback_tokenizer
from support.replies import Outcome, request

SENTENCEPIECE = Vocabulary.from_tokenizer(byte_fallback_tokenizer())


def streamed(vocabulary, ids):
    detokenizer = Detokenizer(vocabulary)
    return "".join(map(detokenizer.add, ids)) + detokenizer.flush()


@given(st.lists(st.integers(17, 400) | st.integers(17, 49151), max_size=30))
def test_row_9_any_tokens_stream_to_the_whole_decoding(vocabulary, ids):
    assert streamed(vocabulary, ids) == vocabulary.decode(ids).replace("\ufffd", "")


@given(st.text("xy 🦊你é\n", max_size=12), st.integers(0, 3))
def test_row_9_text_cut_anywhere_keeps_its_whole_characters(vocabulary, text, cut):
    for words in (vocabulary, SENTENCEPIECE):
        ids = words.encode("a" + text)
        assert streamed(words, ids) == "a" + text
        shortened = streamed(words, ids[: len(ids) - cut])
        assert ("a" + text).startswith(shortened)
    assert len(shortened) >= len(text) + 1 - cut


def test_special_and_padding_tokens_show_nothing(vocabulary):
    assert streamed(vocabulary, [1, *vocabulary.encode("a"), 60000]) == "a"
    assert SENTENCEPIECE.texts[SENTENCEPIECE.encode("a b")[-1]] == " b"


def filtered(pieces, speakers=(), prompt="", **fields):
    sieve = ReplyParser(request(**fields), speakers, prompt)
    events = [event for piece in pieces for event in sieve.add(piece)]
    return Outcome(events + sieve.add("", last=True)), sieve.stopped


@pytest.mark.parametrize("split", [list, lambda text: [text]])
@pytest.mark.parametrize(
    ("text", "given", "answer", "reasoning", "stopped"),
    [
        # Row 11
        ("one STOP two", {"stop": ("STOP",)}, "one ", "", True),
        ("one STO", {"stop": ("STOP",)}, "one STO", "", False),
        ("aaab", {"stop": ("aab", "b")}, "a", "", True),
        # Row 15
        ("\n<think>hm STOP</think>\n\nYes", {"stop": ("STOP",)}, "Yes", "hm STOP", False),
        ("<think>never closed </thi", {}, "", "never closed </thi", False),
        ("hm</think> Yes", {"prompt": "assistant\n<think>\n"}, "Yes", "hm", False),
        ("Use a <think> tag", {}, "Use a <think> tag", "", False),
        ("<thi", {}, "<thi", "", False),
        # Row 16
        ("Sure.\nBen: thanks", {"speakers": ("Ana", "Ben")}, "Sure.", "", True),
        (" Ana: Hello", {"speakers": ("Ana", "Ben")}, "Hello", "", False),
        ("Sammy: Hello", {"bot_name": "Sammy"}, "Hello", "", False),
        ("Ana likes tea", {"speakers": ("Ana", "Ben")}, "Ana likes tea", "", False),
        ("A play.\nBen: Hi", {}, "A play.\nBen: Hi", "", False),
    ],
)
def test_rows_11_15_16_stops_reasoning_and_labels(split, text, given, answer, reasoning, stopped):
    outcome, was_stopped = filtered(split(text), **given)
    assert (outcome.text, outcome.reasoning, was_stopped) == (answer, reasoning, stopped)
