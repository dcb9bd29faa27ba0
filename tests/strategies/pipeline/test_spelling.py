"""Pipelines as people first type them: with no brackets, short names or a Chinese keyboard."""

import contextlib
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from samplecord.strategies import PipelineError
from samplecord.strategies.pipeline.fullwidth import outline, plain
from samplecord.strategies.pipeline.parser import read_calls, read_value
from support.terminal import full_width


@pytest.mark.parametrize(
    ("text", "right"),
    [
        ("temperature 0.8", "temperature(0.8)"),
        ("temp(0.8)", "temperature(0.8)"),
        ("temp 0.8", "temperature(0.8)"),
        ("Temperature = 0,8", "temperature(0.8)"),
        ("top_k(3) -> top-p: .9 -> greedy", "top_p(0.9)"),
        ("rep_pen 1.1, 64", "repetition_penalty(1.1, 64)"),
        ("ｔｅｍｐ　０．８", "temperature(0.8)"),
    ],
)
def test_a_refusal_has_a_spelling_that_works(registry, text, right):
    with pytest.raises(PipelineError) as refusal:
        registry.parse(text)
    assert str(refusal.value).endswith(f"Write {right}.")
    registry.parse(right)


def test_text_that_could_be_a_secret_is_not_repeated(registry):
    with pytest.raises(PipelineError, match="Did you mean ban") as refusal:
        registry.parse('bam("hunter2")')
    assert "hunter2" not in str(refusal.value)


def test_the_full_width_block_becomes_what_unicode_says():
    block = "".join(map(chr, range(0xFF01, 0xFF5F))) + "\u3000"
    assert plain(block) == unicodedata.normalize("NFKC", block)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("top_k（５）", "top_k(5)"),
        ("top_p（0。9）-》greedy", "top_p(0.9) -> greedy"),
        ("ban（【“你好，（世界）”、「１」，＇ａ＇】）", 'ban(["你好，（世界）", "１", "ａ"])'),
        ('ban（［＂ａ"\\＂\\n＂，"＂）"］）', 'ban(["ａ\\"＂\\n", "＂）"])'),
        ("logit_bias（｛“，”：－１｝）", 'logit_bias({"，": -1})'),
        ("ban([第１章])", 'ban(["第１章"])'),
        ("ban_phrases（＠ｓｌｏｐ）", "ban_phrases(@slop)"),
    ],
)
def test_full_width_forms_are_plain_outside_quotes_only(registry, typed, meant):
    assert registry.parse(typed) == registry.parse(meant)


def test_quoted_text_is_kept_as_typed():
    assert read_calls('ban（"（５｜。＂"）')[0].arguments == ["（５｜。＂"]


@pytest.mark.parametrize(
    ("typed", "value"),
    [("０．８", 0.8), ("０，８", 0.8), ("ｔｒｕｅ", True), ("【注意】好，１", "【注意】好，１")],
)
def test_one_value(typed, value):
    assert read_value(typed) == value


_PIECES = [*"()[],= -.", "->", "top_k", "dry", "k", "1", "0.5", "true", "@a"]


@given(st.lists(st.sampled_from(_PIECES), max_size=12).map("".join))
def test_any_text_is_read_alike_in_both_widths(text):
    def read(text):
        with contextlib.suppress(PipelineError):
            return read_calls(text)

    assert read(full_width(text)) == read(text)


@given(st.text("\"'＂＇“”„‘’「」\\|a （"))
def test_an_outline_keeps_positions(text):
    assert len(outline(text)) == len(text)
