import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from samplecord.bot.lab.explanation import Draw
from samplecord.bot.lab.labels import percent
from samplecord.bot.lab.views.decision import decision
from samplecord.strategies.trace import Contender, TokenTrace, trace_token

STEPS = ["repetition_penalty", "cut", "picker"]


def sentence(a, b, survivors, token, drawn=None, **facts):
    contenders = (Contender(0, b"a".hex(), a), Contender(1, b"b".hex(), b))
    trace = TokenTrace(token, token if drawn is None else drawn, -1, survivors, contenders)
    return decision(Draw(STEPS, trace, **facts))


BOTH = (0.6, 0.6, 0.75, 0.75), (0.2, 0.2, 0.25, 0.25), (9, 9, 2, 2)
ONLY_A = (0.6, 0.6, 1, 1), (0.2, 0.2), (9, 9, 1, 1)


@pytest.mark.parametrize(
    ("table", "token", "expected"),
    [
        (BOTH, 0, "The model favoured “a”, at 60.0%, and it was drawn at 75.0%."),
        (BOTH, 1, "Chance decided: “b” was drawn at 25.0%, although “a” had 75.0%."),
        (ONLY_A, 0, "The model favoured “a”, at 60.0%, and the step cut left no other candidate."),
        (
            ((0.6, 0.1, 0.25, 0.25), (0.2, 0.3, 0.75, 0.75), (9, 9, 2, 2)),
            1,
            "The repetition penalty cut “a” from 60.0% to 10.0%, and “b” was drawn at 75.0%.",
        ),
        (
            ((0.6, 0.1, 0.25, 0.25), (0.2, 0.3, 0.75, 0.75), (9, 9, 2, 2)),
            0,
            "The repetition penalty cut “a” from 60.0% to 10.0%, "
            "but “a” was still drawn, at 25.0%.",
        ),
        (
            ((0.6, 0.6), (0.2, 0.2, 0.5, 0.5), (9, 9, 3, 3)),
            1,
            "The step cut removed “a”, which had 60.0%, and “b” was drawn at 50.0%.",
        ),
        (
            ((0.6, 0.3, 0.3), (0.1, 0.6, 0.6, 1), (9, 9, 3, 1)),
            1,
            "The repetition penalty lifted “b” from 10.0% to 60.0%, and only “b” was left.",
        ),
    ],
)
def test_it_names_what_decided_a_draw(table, token, expected):
    assert sentence(*table, token) == expected


def test_it_says_why_other_steps_draw_another_token():
    assert sentence(*ONLY_A, 1, drawn=0) == (
        "Now “a” is drawn, at 100%, since the step cut removes the reply's “b”."
    )
    assert sentence(*BOTH, 1, drawn=0).endswith("in place of the reply's “b”, which has 25.0%.")


def test_a_token_that_was_not_drawn_is_not_put_down_to_chance():
    assert sentence(*BOTH, 1, drawn=0, is_chosen_by_person=True) == (
        "You chose “b” (20.0%), where the steps draw “a”."
    )
    assert sentence(*BOTH, 1, is_kept_by_population=True).startswith("The step picker kept “b”")


@pytest.mark.parametrize(("rival", "shown"), [(b" in", "“of”"), (b"of", "“␣of”")])
def test_a_leading_space_is_shown_only_where_it_tells_tokens_apart(rival, shown):
    contenders = (Contender(0, b" of".hex(), (0.6, 1)), Contender(1, rival.hex(), (0.2,)))
    assert shown in decision(Draw(["greedy"], TokenTrace(0, 0, -1, (9, 1), contenders)))


class Letters:
    def __len__(self):
        return 26

    def bytes_of(self, token):
        return bytes([ord("a") + token])


CUTS = ["temperature(2)", "top_k(2)", "xtc(1)", "typical(0.2)", "repetition_penalty(3)"]


@settings(max_examples=60)
@given(
    st.lists(st.sampled_from([0.0, 1.0, 2.0, 5.0]), min_size=3, max_size=26),
    st.lists(st.sampled_from(CUTS), max_size=3),
    st.sampled_from(["multinomial", "greedy"]),
)
def test_any_draw_gets_one_sentence_with_figures_from_its_table(registry, logits, steps, picker):
    pipeline = registry.parse(" -> ".join([*steps, picker]))
    token, stages = pipeline.start([0, 1], seed=1).draw(torch.tensor(logits), keep_stages=True)
    draw = Draw(
        [step.name for step in pipeline.steps], trace_token(stages, token, token, Letters())
    )
    words = decision(draw).replace("(", " ").replace(")", " ").split()
    figures = {word.rstrip(".,") for word in words if "%" in word}
    assert figures and figures <= {percent(p) for row in draw.rows for p in row.probabilities}
    assert f"“{draw.label}”" in decision(draw) and ". " not in decision(draw)
