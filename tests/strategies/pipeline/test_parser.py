import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from samplecord.strategies import PipelineError

FULL = "temperature(0.7) -> repetition_penalty(1.1, window=64) -> top_k(50) -> top_p(0.9) -> greedy"


@pytest.mark.parametrize(
    ("text", "printed"),
    [
        (FULL, FULL),
        ("top_k(3)", "top_k(3) -> multinomial"),
        ("  TOP_K( K = 3, )→Greedy() ", "top_k(3) -> greedy"),
        ("top_p(.5)\r\n\r\ntemperature(1)\n-> greedy", "top_p(0.5) -> temperature(1.0) -> greedy"),
        (
            "repetition_penalty(1.2, 8, reply, spare_special=False)->greedy",
            'repetition_penalty(1.2, window=8, scope="reply", spare_special=false) -> greedy',
        ),
        ("ban([“a -> b”, 'c)']) -> greedy", 'ban(["a -> b", "c)"]) -> greedy'),
        ('logit_bias({"\\n": -1}) -> mirostat', 'logit_bias({"\\n": -1.0}) -> mirostat(5.0)'),
    ],
)
def test_printing(registry, text, printed):
    assert str(registry.parse(text)) == printed
    assert registry.parse(text) == registry.parse(printed) != registry.parse("top_k(4)")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "At character 1: Expected a step's name"),
        ("top_k(3) -> temprature(1)", "At character 13: .*Did you mean temperature"),
        ("top-k(3)", "Did you mean top_k"),
        ("top_k(3", r"At character 8: Expected a comma or \)"),
        ("top_k(3) top_p(1)", "At character 10: Expected ->"),
        ("top_k(3) ->", "found the end"),
        ("top_k", r"needs k, .* as in top_k\(50\)"),
        ("top_k(2.5)", "must be a whole number"),
        ("top_k(true)", "must be a whole number"),
        ("top_p(1.5)", "must be a number from 0 to 1, not 1.5"),
        ("top_p(0,9)", "Write decimals with a point"),
        ("temperature(nan)", "from 0 to 100"),
        ("temperature(1e999)", "from 0 to 100"),
        ("temperature(" + "9" * 5000 + ")", "from 0 to 100"),
        ("top_k(3, k=4)", "k is given twice"),
        ("repetition_penalty(1.1, windw=3)", "Did you mean window"),
        ("repetition_penalty(window=3, 1.1)", "Expected name=value"),
        ("repetition_penalty(1.1, scope=all)", 'must be "context" or "reply"'),
        ("frequency_penalty(1, 64)", "takes only penalty without a name"),
        ("dynamic_temperature(2, 1)", "low must not be above high"),
        ("greedy -> top_k(3)", "At position 1: greedy .* must be last"),
        ('ban([" "])', "words cannot hold"),
        ('ban(["\\ud800"])', "bad backslash escape"),
        ('__import__("os").system("x")', "At character 17"),
        ("ban(" + "[" * 3000, "may nest 4 deep"),
        ("ban([" + '"a",' * 501 + "])", "may have 500 items"),
        ("p_less->" * 64 + "greedy", "may have 64 steps"),
        ("x" * 10**6, "may have 6,000 characters"),
    ],
    ids=lambda value: value[:30],
)
def test_refusals(registry, text, message):
    with pytest.raises(PipelineError, match=message):
        registry.parse(text)


pieces = [
    *'()[]{},="\\:\n -.',
    "->",
    "top_k",
    "ban",
    "dry",
    "greedy",
    "k",
    "1",
    "1e9",
    '"a"',
    "null",
]


@settings(max_examples=500)
@given(st.text() | st.lists(st.sampled_from(pieces)).map("".join))
@pytest.mark.slow
def test_any_text_gives_a_pipeline_or_a_pipeline_error(registry, text):
    with contextlib.suppress(PipelineError):
        pipeline = registry.parse(text)
        assert registry.parse(str(pipeline)) == pipeline
