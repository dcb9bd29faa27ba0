import contextlib
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from samplecord.strategies import PipelineError
from samplecord.strategies.pipeline import editing
from samplecord.strategies.pipeline.lint import advise
from samplecord.strategies.pipeline.parameters import example_call, parameters_of
from samplecord.strategies.reference import step_reference
from samplecord.strategies.steps import BUILT_IN_STEPS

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
def test_any_text_gives_a_pipeline_or_a_pipeline_error(registry, text):
    with contextlib.suppress(PipelineError):
        pipeline = registry.parse(text)
        assert registry.parse(str(pipeline)) == pipeline


@pytest.mark.parametrize("kind", BUILT_IN_STEPS)
def test_every_step_is_described_bounded_and_credited(registry, kind):
    assert kind.__doc__ and kind.credit
    assert kind.name in str(registry.parse(example_call(kind)))
    for parameter in parameters_of(kind):
        assert parameter.description
        assert "number" not in parameter.allowed or " from " in parameter.allowed


def test_the_step_reference_is_fresh():
    page = Path(__file__).parents[2] / "docs" / "steps.md"
    assert page.read_text(encoding="utf-8") == step_reference(), "run: make docs"


@pytest.mark.parametrize(
    ("text", "added", "expected"),
    [
        ("top_k(5)", "temperature(2)", "temperature top_k multinomial"),
        ("temperature(2) -> top_p(1)", "top_k(5)", "temperature top_k top_p multinomial"),
        ("slow -> top_k(5)", 'ban(["a"])', "ban slow top_k multinomial"),
        ("temperature(2) -> top_k(5)", "slow", "temperature slow top_k multinomial"),
        ("top_k(5) -> greedy", "mirostat", "top_k mirostat"),
    ],
)
def test_default_places(registry, text, added, expected):
    edited = editing.add(registry.parse(text), registry.build_steps(added)[0])
    assert " ".join(step.name for step in edited.steps) == expected


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("top_k(1) -> repetition_penalty(1.2)", "so repetition_penalty after it can do nothing"),
        ("temperature(0) -> dry(1) -> greedy", "so dry after it"),
        ('top_p(0.9) -> ban(["a"])', "ban comes after top_p(0.9)"),
        ('min_p(0.1) -> logit_bias({"a": 5})', "logit_bias comes after"),
        ("top_k(5) -> top_k(9)", "top_k(9) can do nothing after top_k(5)"),
        ("top_k(5) -> mirostat", "may never reach its target"),
        ("dry(1) -> temperature(2) -> top_k(5) -> greedy", "temperature and top_k before it"),
        ('top_k(0) -> top_p(1) -> ban(["a"]) -> top_k(1)', None),
        ("top_k(5) -> repetition_penalty(2) -> greedy", None),
        ("temperature(0.7) -> repetition_penalty(1.1) -> top_k(50) -> top_p(0.9)", None),
    ],
)
def test_advice(registry, text, advice):
    notes = advise(registry.parse(text))
    assert advice in " ".join(notes) if advice else not notes
