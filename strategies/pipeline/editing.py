"""Changes to a pipeline. Each returns a new one. Positions count from 1, as people do."""

from collections.abc import Mapping, Sequence
from typing import Any

from ..errors import PipelineError, clip, did_you_mean
from ..step import Picker, Step
from ..steps import BUILT_IN_STEPS
from ..steps.cuts import Cut
from ..steps.pickers import Greedy, Multinomial
from ..steps.temperature import DynamicTemperature, Temperature
from ..steps.words import Ban
from .parameters import build_step, parameters_of, values_of
from .pipeline import Pipeline


def find(pipeline: Pipeline, which: str) -> int:
    """The index of the step at a position, or of the first step with a name."""
    names = [step.name for step in pipeline.steps]
    # Completion offers "2: top_k(50)", and Discord sometimes submits that label.
    which = which.partition(":")[0].strip().lower()
    if which in names:
        return names.index(which)
    if which.lstrip("-").isdecimal():
        return _index(which, len(names))
    hint = did_you_mean(which, names) or f" It has {', '.join(names)}."
    raise PipelineError(f"This pipeline has no step called {clip(which)}.{hint}")


def add(pipeline: Pipeline, step: Step, position: str | None = None) -> Pipeline:
    """Insert a step, at its default place if no position is given. A picker replaces the old."""
    *steps, picker = pipeline.steps
    if isinstance(step, Picker):
        if position and _index(position, len(steps) + 2) < len(steps):
            raise PipelineError(f"{step.name} chooses the token, so it must be last.")
        return Pipeline([*steps, step])
    index = _index(position, len(steps) + 1) if position else _default_index(steps, type(step))
    return Pipeline([*steps[:index], step, *steps[index:], picker])


def remove(pipeline: Pipeline, which: str) -> Pipeline:
    steps = list(pipeline.steps)
    if isinstance(steps.pop(find(pipeline, which)), Multinomial):
        raise PipelineError("A pipeline needs a picker. Add another one to replace multinomial.")
    return Pipeline(steps)


def move(pipeline: Pipeline, which: str, position: str) -> Pipeline:
    steps = list(pipeline.steps)
    step = steps.pop(find(pipeline, which))
    if isinstance(step, Picker):
        raise PipelineError(f"{step.name} chooses the token, so it must be last.")
    steps.insert(_index(position, len(steps)), step)
    return Pipeline(steps)


def change(pipeline: Pipeline, index: int, values: Mapping[str, Any]) -> Pipeline:
    steps = list(pipeline.steps)
    steps[index] = build_step(type(steps[index]), {**values_of(steps[index]), **values})
    return Pipeline(steps)


def set_value(pipeline: Pipeline, kind: type[Step], value: Any) -> Pipeline:
    """Set the main parameter of the first step of this kind, adding the step if it is missing."""
    values = {parameters_of(kind)[0].name: value}
    for index, step in enumerate(pipeline.steps):
        if type(step) is kind:
            return change(pipeline, index, values)
    return add(pipeline, build_step(kind, values))


def set_temperature(pipeline: Pipeline, value: Any) -> Pipeline:
    """0 means the greedy picker: temperature(0) would leave the penalty nothing to act on."""
    if build_step(Temperature, {"value": value}).value == 0:
        return set_greedy(pipeline, True)
    if any(isinstance(step, DynamicTemperature) for step in pipeline.steps):
        raise PipelineError(
            "This pipeline has dynamic_temperature, which chooses a temperature for each token, "
            "and a fixed one would be applied on top. Change its low and high, or remove it first."
        )
    return set_value(set_greedy(pipeline, False), Temperature, value)


def set_greedy(pipeline: Pipeline, greedy: bool) -> Pipeline:
    if greedy == is_greedy(pipeline):
        return pipeline
    return add(pipeline, Greedy() if greedy else Multinomial())


def is_greedy(pipeline: Pipeline) -> bool:
    return isinstance(pipeline.steps[-1], Greedy)


def _index(position: str, count: int) -> int:
    word = position.partition(":")[0].strip().lower()
    word = {"first": "1", "last": str(count)}.get(word, word)
    if not (word.isdecimal() and len(word) < 9 and 1 <= int(word) <= count):
        raise PipelineError(f"The position must be from 1 to {count}, not {clip(position)}.")
    return int(word) - 1


def _default_index(steps: Sequence[Step], kind: type[Step]) -> int:
    """Before the first step that belongs later. A plugin's step goes before the first cut."""
    if kind is Ban:
        return 0
    later = BUILT_IN_STEPS[BUILT_IN_STEPS.index(kind) + 1 :] if kind in BUILT_IN_STEPS else (Cut,)
    return next((index for index, step in enumerate(steps) if isinstance(step, later)), len(steps))
