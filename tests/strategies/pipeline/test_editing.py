import itertools

import pytest

from samplecord.strategies import Picker, PipelineError
from samplecord.strategies.pipeline import editing
from samplecord.strategies.pipeline.parameters import example_call
from samplecord.strategies.pipeline.pipeline import Pipeline
from samplecord.strategies.steps import PLAIN_STEPS, YIELDING_STEPS
from samplecord.strategies.steps.cuts import TopK
from samplecord.strategies.steps.penalties import RepetitionPenalty

START = "temperature(0.7) -> top_k(50) -> top_p(0.9)"


@pytest.mark.parametrize(
    ("step", "position", "expected"),
    [
        ("min_p(0.1)", None, "temperature top_k top_p min_p multinomial"),
        ("dry(1)", None, "temperature dry top_k top_p multinomial"),
        ('ban(["a"])', None, "ban temperature top_k top_p multinomial"),
        ("slow", None, "temperature slow top_k top_p multinomial"),
        ("top_k(5)", "1", "top_k temperature top_k top_p multinomial"),
        ("dry(1)", "last", "temperature top_k top_p dry multinomial"),
        ("dry(1)", "3: before top_p", "temperature top_k dry top_p multinomial"),
        ("mirostat", None, "temperature top_k top_p mirostat"),
    ],
)
def test_a_step_goes_to_its_position_or_its_default_one(registry, step, position, expected):
    pipeline = editing.add(registry.parse(START), registry.build_steps(step)[0], position)
    assert [step.name for step in pipeline.steps] == expected.split()


@pytest.mark.parametrize(
    ("before", "edit", "arguments", "after"),
    [
        (START, editing.remove, ["Top_K"], "temperature(0.7) -> top_p(0.9)"),
        ("top_k(9) -> top_k(3)", editing.remove, ["2"], "top_k(9)"),
        ("top_k(9) -> greedy", editing.remove, ["greedy"], "top_k(9)"),
        (START, editing.move, ["1", "last"], "top_k(50) -> top_p(0.9) -> temperature(0.7)"),
        (START, editing.move, ["top_p", "2"], "temperature(0.7) -> top_p(0.9) -> top_k(50)"),
        ("dry(1, base=2)", editing.change, [0, {"window": 9}], "dry(1, base=2, window=9)"),
        ("top_k(9) -> top_k(3)", editing.set_value, [TopK, 0], "top_k(0) -> top_k(3)"),
        (
            "top_k(9) -> repetition_penalty(1.1, 64)",
            editing.set_value,
            [RepetitionPenalty, 2],
            "top_k(9) -> repetition_penalty(2, 64)",
        ),
        (START, editing.set_temperature, [0], f"{START} -> greedy"),
        ("top_k(9) -> greedy", editing.set_temperature, [2], "temperature(2) -> top_k(9)"),
        ("mirostat", editing.set_temperature, [2], "temperature(2) -> mirostat"),
        ("mirostat", editing.set_greedy, [False], "mirostat"),
    ],
)
def test_edits(registry, before, edit, arguments, after):
    assert edit(registry.parse(before), *arguments) == registry.parse(after)


@pytest.mark.parametrize(
    ("edit", "arguments", "message"),
    [
        (editing.remove, ["temprature"], "Did you mean temperature"),
        (editing.remove, ["dry"], "It has temperature, top_k, top_p, multinomial"),
        (editing.remove, ["0"], "from 1 to 4"),
        (editing.remove, ["-1"], "from 1 to 4"),
        (editing.remove, ["multinomial"], "needs a picker"),
        (editing.move, ["top_k", "4"], "from 1 to 3"),
        (editing.move, ["top_k", "9" * 5000], "from 1 to 3"),
        (editing.move, ["multinomial", "1"], "must be last"),
        (editing.change, [1, {"kk": 1}], "Did you mean k"),
        (editing.change, [2, {"p": 2}], "from 0 to 1"),
        (editing.set_temperature, [False], "must be a number"),
    ],
)
def test_a_bad_edit_says_what_is_allowed(registry, edit, arguments, message):
    with pytest.raises(PipelineError, match=message):
        edit(registry.parse(START), *arguments)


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
def test_default_positions(registry, text, added, expected):
    edited = editing.add(registry.parse(text), registry.build_steps(added)[0])
    assert " ".join(step.name for step in edited.steps) == expected


def test_built_in_steps_are_added_in_the_order_of_the_reference(registry):
    kinds = [kind for kind in PLAIN_STEPS if not issubclass(kind, Picker)]
    steps = [registry.build_steps(example_call(kind))[0] for kind in kinds]
    for earlier, later in itertools.combinations(steps, 2):
        assert editing.add(Pipeline([earlier]), later).steps[:2] == (earlier, later)
        assert editing.add(Pipeline([later]), earlier).steps[:2] == (earlier, later)


@pytest.mark.parametrize("kind", [kind for kind in YIELDING_STEPS if not issubclass(kind, Picker)])
def test_constraints_rewinders_and_guidance_are_added_first(registry, kind):
    (step,) = registry.build_steps(example_call(kind))
    assert editing.add(registry.parse('ban(["a"]) -> top_k(5)'), step).steps[0] == step
