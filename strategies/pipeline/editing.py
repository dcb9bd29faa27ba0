"""Changes to a pipeline. Each returns a new one. Positions count from 1, as people do."""

from collections.abc import Mapping, Sequence
from typing import Any

from ...config.language import listed, sentences, tr
from ..errors import PipelineError, clip, did_you_mean
from ..primitives import Population
from ..step import STAGES, Picker, Step
from ..steps import BUILT_IN_STEPS
from ..steps.pickers import Greedy, Multinomial
from ..steps.temperature import DynamicTemperature, Temperature
from .fullwidth import plain_word
from .parameters import build_step, parameters_of, with_values
from .pipeline import Pipeline, runs_first


def find(pipeline: Pipeline, which: str) -> int:
    """The index of the step at a position, or of the first step with a name."""
    return find_among([step.name for step in pipeline.steps], which)


def find_among(names: Sequence[str], which: str) -> int:
    """As `find`, given only the names of the steps."""
    # Completion offers "2: top_k(50)", and Discord sometimes submits that label.
    which = plain_word(which).partition(":")[0].strip()
    if which in names:
        return names.index(which)
    if which.lstrip("-").isdecimal():
        return _index(which, len(names))
    hint = did_you_mean(which, names) or tr("It has {names}.", names=listed(names))
    raise PipelineError(
        sentences(tr("This pipeline has no step called {name}.", name=clip(which)), hint.strip())
    )


def add(pipeline: Pipeline, step: Step, position: str | None = None) -> Pipeline:
    """Insert a step, at its default position if none is given. A picker replaces the old one."""
    steps = [other for other in pipeline.steps if not isinstance(other, Picker)]
    pickers = pipeline.steps[len(steps) :]
    if isinstance(step, Picker):
        if position and _index(position, len(pipeline.steps) + 1) < len(steps):
            raise PipelineError(tr("{step} chooses the token, so it must be last.", step=step.name))
        # A picker and a population can stand together, in that order.
        ending = {isinstance(picker, Population): picker for picker in (*pickers, step)}
        return Pipeline([*steps, *(ending[key] for key in sorted(ending))])
    index = _index(position, len(steps) + 1) if position else _default_index(steps, step)
    return Pipeline([*steps[:index], step, *steps[index:], *pickers])


def remove(pipeline: Pipeline, which: str) -> Pipeline:
    steps = list(pipeline.steps)
    if isinstance(steps.pop(find(pipeline, which)), Multinomial):
        raise PipelineError(
            tr("A pipeline needs a picker. Add another one to replace multinomial.")
        )
    return Pipeline(steps)


def move(pipeline: Pipeline, which: str, position: str) -> Pipeline:
    steps = list(pipeline.steps)
    step = steps.pop(find(pipeline, which))
    if isinstance(step, Picker):
        raise PipelineError(tr("{step} chooses the token, so it must be last.", step=step.name))
    steps.insert(_index(position, len(steps)), step)
    if steps != sorted(steps, key=lambda other: not runs_first(other)):
        names = listed(other.name for other in steps if runs_first(other))
        raise PipelineError(
            tr("{steps} must run before the other steps, so that nothing evades it.", steps=names)
        )
    return Pipeline(steps)


def change(pipeline: Pipeline, index: int, values: Mapping[str, Any]) -> Pipeline:
    steps = list(pipeline.steps)
    steps[index] = with_values(steps[index], values)
    return Pipeline(steps)


def set_value(pipeline: Pipeline, kind: type[Step], value: Any) -> Pipeline:
    """Set the main parameter of the first step of this kind, adding the step if it is missing."""
    values = {parameters_of(kind)[0].name: value}
    for index, step in enumerate(pipeline.steps):
        if type(step) is kind:
            return change(pipeline, index, values)
    return add(pipeline, build_step(kind, values))


def set_temperature(pipeline: Pipeline, value: Any) -> Pipeline:
    """Set the temperature. 0 sets the greedy picker, so that the penalties can still act."""
    if build_step(Temperature, {"value": value}).value == 0:
        return set_greedy(pipeline, True)
    if any(isinstance(step, DynamicTemperature) for step in pipeline.steps):
        raise PipelineError(
            tr(
                "This pipeline has dynamic_temperature, which chooses a temperature for each "
                "token, and a fixed one would be applied on top. Change its low and high, or "
                "remove it first."
            )
        )
    return set_value(set_greedy(pipeline, False), Temperature, value)


def set_greedy(pipeline: Pipeline, greedy: bool) -> Pipeline:
    if greedy == is_greedy(pipeline):
        return pipeline
    return add(pipeline, Greedy() if greedy else Multinomial())


def is_greedy(pipeline: Pipeline) -> bool:
    return any(isinstance(step, Greedy) for step in pipeline.steps)


def _index(position: str, count: int) -> int:
    word = plain_word(position).partition(":")[0].strip()
    word = {"first": "1", "last": str(count)}.get(word, word)
    if not (word.isdecimal() and len(word) < 9 and 1 <= int(word) <= count):
        raise PipelineError(
            tr(
                "The position must be from 1 to {most}, not {given}.",
                most=count,
                given=clip(position),
            )
        )
    return int(word) - 1


def _default_index(steps: Sequence[Step], new: Step) -> int:
    """The index of the first step that belongs after `new`. A step with no stage never does."""
    if new.step_facts().stage == "first":
        return 0
    for index, step in enumerate(steps):
        if step.step_facts().stage and _rank(step) > _rank(new):
            return index
    return len(steps)


def _rank(step: Step) -> tuple[int, int]:
    """A key for the default order: by stage, and within one the built-in steps before plugins'."""
    # A step with no stage goes after the penalties, which is just before the first cut.
    stage = STAGES.index(step.step_facts().stage or "penalty")
    if type(step) in BUILT_IN_STEPS:
        return stage, BUILT_IN_STEPS.index(type(step))
    return stage, len(BUILT_IN_STEPS)
