import io

import pytest
from PIL import Image
from rich.console import Console

from samplecord.bot.lab.evaluation.metrics import BUILT_IN_METRICS, Accuracy, Length, Loops
from samplecord.bot.lab.evaluation.results import Results, measure, measure_all
from samplecord.bot.lab.views.evaluation_plot import evaluation_plot
from samplecord.bot.lab.views.evaluation_table import evaluation_table
from samplecord.strategies import Metric, Sample


def of_length(length):
    return Sample(token_ids=tuple(range(length)))


def answer(is_right):
    return Sample(text="yes" if is_right else "no", expect=("yes",))


@pytest.mark.parametrize(
    ("text", "expect", "score"),
    [
        ("It is PARIS.", ("Paris",), 1),
        ("Lyon", ("Paris",), 0),
        ("STRASSE", ("Straße",), 1),
        ("cafe\u0301", ("Café",), 1),
        ("New York", ("new\xa0york",), 1),
        ("four", ("4", "four"), 1),
        ("abc", ("a.c",), 0),
        ("Paris", (), None),
    ],
)
def test_a_reply_is_right_if_it_contains_an_answer(text, expect, score):
    assert Accuracy().score(Sample(text=text, expect=expect)) == score


def test_a_loop_is_ten_tokens_three_times():
    run = tuple(range(10))
    replies = [run * 2, run * 3, (*run[:9], 20, *run[:9], 21, *run[:9]), (7,) * 12]
    assert [Loops().score(Sample(token_ids=ids)) for ids in replies] == [0, 1, 0, 1]


def test_copies_of_a_reply_do_not_narrow_the_interval():
    once, often = (
        measure(Accuracy(), [[[answer(prompt % 2)] * seeds for prompt in range(10)]])
        for seeds in (1, 50)
    )
    assert once.estimates == often.estimates


def test_pairing_shows_a_small_difference_between_very_different_prompts():
    first = [[of_length(length)] for length in (10, 200, 50, 400)]
    second = [[of_length(length)] for length in (12, 203, 52, 403)]
    found = measure(Length(), [first, second])
    # The differences are 2, 3, 2 and 3. Their standard error is 0.2887, and t is 3.182.
    assert found.differences == {"B": pytest.approx((2.5, 1.581, 3.419), abs=1e-3)}
    assert found.estimates["A"].low == 0 and found.estimates["A"].high > 400


def test_accuracy_counts_only_the_prompts_that_expect_something():
    prompts = [[answer(True)], [Sample(text="no")], [answer(False)], [answer(True)]]
    assert measure(Accuracy(), [prompts]).estimates["A"].mean == pytest.approx(2 / 3)
    metrics, _ = measure_all(BUILT_IN_METRICS, [[[of_length(5)]]], [], {})
    assert "accuracy" not in [metric.name for metric in metrics]


@pytest.mark.parametrize(
    ("members", "problem"),
    [
        ({"score": lambda self, sample: 1 / 0}, "ZeroDivisionError"),
        ({"score": lambda self, sample: exit(1)}, "SystemExit"),
        ({"score": lambda self, sample: float("nan")}, "finite number"),
        ({"score": lambda self, sample: "3"}, "finite number"),
        ({"score_prompt": lambda self, samples: 2, "is_share": True}, "from 0 to 1"),
        ({"name": "length"}, "another metric has this name"),
    ],
)
def test_a_failing_metric_costs_no_other(members, problem):
    broken = type("Broken", (Metric,), {"name": "broken"} | members)
    metrics, failures = measure_all([Length, broken, Loops], [[[of_length(5)]]], [], {})
    assert [metric.name for metric in metrics] == ["length", "loops"]
    assert len(failures) == 1 and problem in failures[0][1]


def results_of(samples, pipeline="greedy"):
    metrics, _ = measure_all([Accuracy, Length], samples, [], {})
    letters = "ABC"[: len(samples)]
    pipelines, names = dict.fromkeys(letters, pipeline), dict.fromkeys(letters, "")
    return Results("model", len(samples[0]), 1, 8, pipelines, names, metrics)


def printed(results):
    console = Console(file=io.StringIO(), width=200)
    console.print(evaluation_table(results))
    return console.file.getvalue()


def test_the_words_say_what_is_shown_and_what_is_not():
    rights = (10, 20, 11)
    samples = [[[answer(prompt < right)] for prompt in range(20)] for right in rights]
    text = printed(results_of(samples))
    assert "B is higher than A in: accuracy. No difference between B and A is shown in: len" in text
    assert "No difference between C and A is shown in: accuracy, length." in text
    assert "does not mean that the pipelines are equal" in text


def test_one_prompt_and_any_pipeline_text_can_be_shown():
    results = results_of([[[answer(True)]]] * 2, 'ban(["[/bold] $\\frac$ 猫 \x1b[2J"]) ' * 40)
    text = printed(results)
    assert "[/bold]" in text and "\x1b" not in text and "unknown" in text
    assert Image.open(io.BytesIO(evaluation_plot(results))).height < 1200
