"""One parameter of a pipeline over several values, as in temperature=0.3,1,1.5."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from ...config.language import sentences, tr
from ..errors import PipelineError, clip
from ..step import Step
from . import editing
from .fullwidth import plain, plain_word
from .parameters import build_step, hint_at_parameters, parameters_of, show_value
from .parser import read_value
from .pipeline import Pipeline

_TARGET = re.compile(r"\s*[\w-]+(?:\.\w+)?\s*=")
_DECIMAL = r"\s*(-?\d{0,9}\.?\d{1,9})\s*"


@dataclass(frozen=True)
class Variation:
    """The pipelines that differ in one parameter of one step."""

    step: str
    parameter: str
    # By the value's text.
    pipelines: dict[str, Pipeline]


def is_variation(text: str) -> bool:
    """Whether it starts with STEP= or STEP.PARAMETER=, as no pipeline does."""
    return _TARGET.match(plain(text)) is not None


def vary(base: Pipeline, text: str, find: Callable[[str], type[Step]], most: int) -> Variation:
    """Read STEP[.PARAMETER]=VALUES. A step that `base` lacks is looked up with `find` and added."""
    target = plain(text).partition("=")[0]
    step, _, name = plain_word(target).partition(".")
    values = _read_values(text[len(target) + 1 :], most)
    # A step of the pipeline is given by its name or by its number.
    is_present = not step[:1].isalpha() or step in [present.name for present in base.steps]
    index = editing.find(base, step) if is_present else None
    kind = find(step) if index is None else type(base.steps[index])
    name = _parameter(kind, name)
    pipelines = {}
    for value in values:
        if index is None:
            pipelines[show_value(value)] = editing.add(base, build_step(kind, {name: value}))
        else:
            pipelines[show_value(value)] = editing.change(base, index, {name: value})
    return Variation(kind.name, name, pipelines)


def _parameter(kind: type[Step], wanted: str) -> str:
    """The parameter of that name in any case or, without a name, the step's first."""
    names = {parameter.name.lower(): parameter.name for parameter in parameters_of(kind)}
    if not names:
        raise PipelineError(tr("{step} has no parameter to vary.", step=kind.name))
    if wanted and wanted not in names:
        problem = tr("{step} has no parameter called {name}.", step=kind.name, name=clip(wanted))
        raise PipelineError(sentences(problem, hint_at_parameters(wanted, names.values())))
    return names[wanted or next(iter(names))]


def _read_values(text: str, most: int) -> list[Any]:
    """The values of a list such as 0.5,1,1.5, or of START:STOP:STEP with both ends included."""
    values: Any
    if span := re.fullmatch(f"{_DECIMAL}:{_DECIMAL}:{_DECIMAL}", plain(text)):
        start, stop, step = map(Decimal, span.groups())
        count = min(int((stop - start) // step) + 1, most + 1) if step else 0
        values = [read_value(f"{start + index * step:f}") for index in range(count)]
    else:
        try:
            values = read_value(f"[{text}]")
        except PipelineError:
            # Its position would count the bracket, which nobody typed.
            values = None
    if not isinstance(values, list) or not 1 <= len(values) <= most:
        raise PipelineError(
            tr(
                "Give a step and 1 to {most} values, as in temperature=0.3,1,1.5 or "
                "top_p.p=0.5:0.9:0.2.",
                most=most,
            )
        )
    return values
