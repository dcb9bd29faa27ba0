import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from rich.console import Console

from samplecord.bot.lab.comparison import Comparison, Entry
from samplecord.bot.lab.explanation import Explanation
from samplecord.bot.lab.views import canvas
from samplecord.bot.lab.views.figures import comparison_figure, explanation_figure
from samplecord.strategies import Vocabulary
from samplecord.strategies.trace import Contender, TokenTrace
from support.models import byte_fallback_tokenizer

AWKWARD = "a 你好 🦜\n$x^2$ **b** [red]c[/red] สวัสดี 한글"


def traces_of(tokens, steps=1):
    return [
        TokenTrace(n, n, -1, (9,) * (steps + 1), (Contender(n, data.hex(), (0.4,) * (steps + 1)),))
        for n, data in enumerate(tokens)
    ]


def printed(figure, width=80):
    console = Console(file=io.StringIO(), width=width, color_system=None)
    console.print(figure.table(True))
    return console.file.getvalue()


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["byte level", "byte fallback"])
def test_the_spellings_add_up_to_the_text(kind, tokenizer):
    tokenizer = tokenizer if kind == "byte level" else byte_fallback_tokenizer()
    ids = tokenizer.encode(AWKWARD, add_special_tokens=False)
    assert (
        b"".join(map(Vocabulary.from_tokenizer(tokenizer).bytes_of, ids)).decode().strip()
        == AWKWARD
    )


@pytest.mark.slow
def test_no_character_is_drawn_as_an_empty_box():
    for character in AWKWARD.replace(" ", "").replace("\n", "") + "␣↵⇥‹›·◌⚠∎→日本語かなПривет":
        font = canvas._font(canvas.face_of(character), 34)
        assert bytes(font.getmask(character)) != bytes(font.getmask("\U0010fffd")), character
    assert canvas._runs("\U00013000") == [("DejaVuSans", "‹U+13000›")]


def test_markup_stays_text_in_the_terminal():
    tokens = [word.encode() for word in ("[red]c[/red]", ":smile:", "\x1b[2J", "$x$")]
    figure = explanation_figure(Explanation("greedy", 1, traces_of(tokens)), 0)
    assert "[red]c[/red]:smile:‹U+001B›[2J$x$" in printed(figure)


def test_a_table_has_each_steps_value_and_counts_that_add_up():
    contenders = (Contender(0, b"a".hex(), (0.4, 0.5, 0.6, 0.6)),)
    counts = [(900, 50, 22, 22), (900, 50, 2, 2)]
    traces = [TokenTrace(0, 0, -1, survivors, contenders) for survivors in counts]
    explanation = Explanation("top_k(50) -> top_p(0.9) -> multinomial", 1, traces)
    lines = [line.split() for line in printed(explanation_figure(explanation, 0)).splitlines()]
    assert ["50", "0.9"] in lines
    assert lines[-2:] == [["removed", "850", "28", "0"], ["left", "900", "50", "22", "22"]]
    assert "top_p 38.0" in printed(explanation_figure(explanation, None))


def test_compared_replies_read_as_they_were_written():
    replies = ["如果你想去。\n好 👨\u200d👩", "如果你惧怕"]
    entries = []
    for letter, reply in zip("AB", replies, strict=True):
        # A token for each byte, so that they part inside a character.
        contenders = [Contender(byte, f"{byte:02x}", (1, 1)) for byte in reply.encode()]
        traces = [TokenTrace(one.token, one.token, -1, (9, 1), (one,)) for one in contenders]
        entries.append(Entry(letter, "", "greedy", traces))
    comparison = Comparison("Hi", 1, entries)
    figure = comparison_figure(comparison)
    assert all(f"\n{reply}\n" in figure.text for reply in replies)
    assert "如果你想去。" in printed(figure) and "after “如果你”" in comparison.verdict
    assert [entry.pieces[comparison.highlighted(entry)] for entry in entries] == ["想", "惧"]


def test_a_long_pipeline_shows_every_step(registry):
    pipeline = registry.parse(" -> ".join(["top_k(5)"] * 20))
    figure = explanation_figure(Explanation(str(pipeline), 1, traces_of([b"a"], steps=21)), 0)
    assert printed(figure).count("40.0%") == 22
    assert Image.open(io.BytesIO(figure.picture())).height > 4 * 200


@pytest.mark.slow
@settings(max_examples=15)
@given(st.lists(st.binary(max_size=90) | st.text(max_size=60).map(str.encode), min_size=1))
def test_any_tokens_can_be_shown_and_stay_on_the_page(tokens):
    explanation = Explanation("greedy", 1, traces_of(tokens))
    spans = canvas.flow(explanation.pieces, 34, 500, gap=6)
    assert {span.piece for span in spans} == set(range(len(tokens)))
    assert all(span.left + span.width <= 500 for span in spans)
    entries = [Entry("A", "", "greedy", explanation.traces), Entry("B", "", "x", [], "It failed.")]
    for figure in (
        explanation_figure(explanation, len(tokens) - 1),
        comparison_figure(Comparison("Hi", 1, entries)),
    ):
        assert figure.picture().startswith(b"\x89PNG")
        assert "\x1b" not in printed(figure) + figure.text
