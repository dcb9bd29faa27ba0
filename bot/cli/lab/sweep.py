"""`samplecord sweep`: one parameter over several values, prompts and seeds."""

import asyncio
import csv
import dataclasses
import itertools
import re
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from ....model.generator import Generator
from ....model.request import Request
from ....strategies import Registry
from ....strategies.errors import clip, did_you_mean
from ....strategies.pipeline import editing
from ....strategies.pipeline.parameters import build_step, parameters_of, show_value
from ....strategies.pipeline.parser import read_value
from ....strategies.pipeline.pipeline import Pipeline
from ...lab import measures
from .errors import LabError
from .files import writing
from .trial import traced_reply

MOST_VALUES, MOST_REPLIES = 100, 100_000
_DECIMAL = r"\s*(-?\d{0,9}\.?\d{1,9})\s*"
_COLUMNS = "value prompt seed tokens finish mean_log_probability repetition diversity text pipeline"


@dataclass(frozen=True)
class Sweep:
    # As STEP.PARAMETER.
    parameter: str
    # The pipeline for each value, by the value's text.
    pipelines: dict[str, Pipeline]
    prompts: Sequence[str]
    seeds: Sequence[int]


@dataclass(frozen=True)
class Point:
    """One value's means, over the prompts."""

    value: str
    diversity: float
    log_probability: float
    repetition: float


@dataclass(frozen=True)
class _Sample:
    tokens: list[int]
    log_probability: float
    finish: str
    text: str


def plan_sweep(
    registry: Registry, base: Pipeline, vary: str, prompts: Sequence[str], seeds: int
) -> Sweep:
    """`vary` is STEP[.PARAMETER]=VALUES. A step that the pipeline lacks is added."""
    target, _, listed = vary.partition("=")
    which, _, name = target.strip().lower().partition(".")
    values = _values(listed)
    present = not which[:1].isalpha() or which in [step.name for step in base.steps]
    kind = type(base.steps[editing.find(base, which)]) if present else registry.find(which)
    names = [parameter.name for parameter in parameters_of(kind)]
    if not names or (name and name not in names):
        hint = did_you_mean(name, names) or f" It takes {', '.join(names) or 'none'}."
        raise LabError(f"{kind.name} has no parameter {clip(name) or 'to vary'}.{hint}")
    name = name or names[0]
    pipelines = {
        show_value(value): editing.change(base, editing.find(base, which), {name: value})
        if present
        else editing.add(base, build_step(kind, {name: value}))
        for value in values
    }
    if len(pipelines) * len(prompts) * seeds > MOST_REPLIES:
        raise LabError(
            f"That is over {MOST_REPLIES:,} replies. Use fewer values, prompts or seeds."
        )
    return Sweep(f"{kind.name}.{name}", pipelines, prompts, range(1, seeds + 1))


async def run_sweep(
    sweep: Sweep, generator: Generator, request: Callable[[Pipeline, str, int], Request], path: Path
) -> list[Point]:
    """Rows are written as they come, so that an interrupted sweep keeps what it has."""
    slots = asyncio.Semaphore(generator.models.max_concurrent(generator.models.default))
    total = len(sweep.pipelines) * len(sweep.prompts) * len(sweep.seeds)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    progress = Progress(*columns, console=Console(stderr=True))
    bar = progress.add_task("Replies", total=total)

    async def sample(pipeline: Pipeline, prompt: str, seed: int) -> _Sample:
        pieces: list[str] = []
        # A cache entry for each seed, as they run side by side.
        asked = dataclasses.replace(request(pipeline, prompt, seed), conversation=f"sweep {seed}")
        async with slots:
            traces, finish = await traced_reply(generator, asked, pieces.append)
        progress.advance(bar)
        tokens = [trace.token for trace in traces]
        return _Sample(tokens, measures.mean_log_probability(traces), finish, "".join(pieces))

    points = []
    # The byte-order mark makes a spreadsheet read it as UTF-8.
    with writing(path), path.open("w", encoding="utf-8-sig", newline="") as file, progress:
        table = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        table.writerow(_COLUMNS.split())
        for value, pipeline in sweep.pipelines.items():
            groups = []
            for prompt in sweep.prompts:
                group = await asyncio.gather(*(sample(pipeline, prompt, s) for s in sweep.seeds))
                table.writerows(_rows(value, pipeline, prompt, group))
                file.flush()
                groups.append(group)
            points.append(_point(value, groups))
    return points


def as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts with one of these signs as a formula."""
    return f"'{cell}" if re.match(r"\s*[=+\-@＝＋－＠]|[\t\r\n']", cell) else cell


def _rows(value: str, pipeline: Pipeline, prompt: str, group: Sequence[_Sample]) -> list[list[Any]]:
    number, diversity = read_value(value), measures.diversity(one.tokens for one in group)
    return [
        [
            *(number if type(number) in (int, float) else as_text(value), as_text(prompt), seed),
            *(len(one.tokens), one.finish, round(one.log_probability, 4)),
            *(round(measures.repetition(one.tokens), 4), round(diversity, 4)),
            *(as_text(one.text), str(pipeline)),
        ]
        for seed, one in enumerate(group, start=1)
    ]


def _point(value: str, groups: Sequence[Sequence[_Sample]]) -> Point:
    samples = list(itertools.chain(*groups))
    return Point(
        value,
        statistics.fmean(measures.diversity(one.tokens for one in group) for group in groups),
        statistics.fmean(one.log_probability for one in samples),
        statistics.fmean(measures.repetition(one.tokens) for one in samples),
    )


def _values(text: str) -> list[Any]:
    """A list, as in 0.5,1,1.5, or START:STOP:STEP with both ends included."""
    values: Any
    if span := re.fullmatch(":".join([_DECIMAL] * 3), text):
        start, stop, step = map(Decimal, span.groups())
        count = min(int((stop - start) // step) + 1, MOST_VALUES + 1) if step else 0
        values = [read_value(f"{start + index * step:f}") for index in range(count)]
    else:
        values = read_value(f"[{text}]") if text.strip() else []
    if not isinstance(values, list) or not 1 <= len(values) <= MOST_VALUES:
        raise LabError(
            f"Give a step and 1 to {MOST_VALUES} values, as in temperature=0.5,1,1.5 or "
            "top_p.p=0.5:1:0.1."
        )
    return values
