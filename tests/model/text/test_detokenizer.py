"""From tokens to the text that people see."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from samplecord.model.text.detokenizer import Detokenizer
from samplecord.strategies import Vocabulary
from support.models import byte_fallback_tokenizer

pytestmark = pytest.mark.slow

SENTENCEPIECE = Vocabulary.from_tokenizer(byte_fallback_tokenizer())


def streamed(vocabulary, ids):
    detokenizer = Detokenizer(vocabulary)
    return "".join(map(detokenizer.add, ids)) + detokenizer.flush()


@given(st.lists(st.integers(17, 400) | st.integers(17, 49151), max_size=30))
def test_any_tokens_stream_to_the_whole_decoding(vocabulary, ids):
    assert streamed(vocabulary, ids) == vocabulary.decode(ids).replace("\ufffd", "")


@given(st.text("xy 🦊你é\n", max_size=12), st.integers(0, 3))
def test_text_cut_anywhere_keeps_its_whole_characters(vocabulary, text, cut):
    for words in (vocabulary, SENTENCEPIECE):
        ids = words.encode("a" + text)
        assert streamed(words, ids) == "a" + text
        shortened = streamed(words, ids[: len(ids) - cut])
        assert ("a" + text).startswith(shortened)
    assert len(shortened) >= len(text) + 1 - cut


def test_special_and_padding_tokens_show_nothing(vocabulary):
    assert streamed(vocabulary, [1, *vocabulary.encode("a"), 60000]) == "a"
    assert SENTENCEPIECE.texts[SENTENCEPIECE.encode("a b")[-1]] == " b"
