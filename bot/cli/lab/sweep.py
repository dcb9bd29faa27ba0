"""`samplecord sweep`: one parameter over several values, prompts and seeds."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from ....config.language import ENGLISH, current_language, tr
from ....config.schema import Config
from ....config.text import storable
from ....model.generator import Generator
from ....strategies import Registry
from ....strategies.pipeline import variation
from ....strategies.pipeline.parser import read_value
from ....strategies.pipeline.pipeline import Pipeline
from ...chat.named_values import NamedValues
from ...console import printable, unused_stem
from ...lab import measures
from ...lab.views.canvas import save_chinese_font
from ..errors import UsageError, writing
from . import shared
from .batch import MOST_REPLIES, Batch, gather
from .shared import TracedReply
from .spreadsheet import open_sheet

MOST_VALUES = 100


@dataclass(frozen=True)
class Sweep:
    """The replies to make: one for each pipeline, prompt and seed."""

    # As STEP.PARAMETER.
    parameter: str
    # The pipeline for each value, by the value's text.
    pipelines: dict[str, Pipeline]
    prompts: Sequence[str]
    seeds: Sequence[int]


class _Row(NamedTuple):
    """One reply, as a row of the CSV. The fields are its columns."""

    value: str
    prompt: str
    seed: int
    tokens: int
    finish: str
    mean_log_probability: float
    repetition: float
    # Of all the seeds' replies to this prompt.
    diversity: float
    text: str
    pipeline: str


class _Means(NamedTuple):
    """The mean figures of all the replies for one value."""

    diversity: float
    log_probability: float
    repetition: float


async def run_sweep(
    config: Config,
    registry: Registry,
    pipeline_text: str | None,
    vary: str,
    prompts: list[str],
    seeds: int,
    max_tokens: int,
    out: Path,
) -> int:
    """Write the CSV and the plot, and print each value's means. Returns the exit code."""
    base = shared.read_pipeline(config, registry, pipeline_text)
    sweep = plan_sweep(registry, base, vary, prompts, seeds)
    table, plot = unused_stem(out, ".csv", ".png")
    shared.require_folder(table)
    named = {
        pipeline: shared.read_named(config, registry, pipeline)
        for pipeline in sweep.pipelines.values()
    }
    async with shared.open_model(config, registry) as generator:
        means = await _write_table(config, generator, sweep, named, max_tokens, table)
    _save_plot(sweep, means, plot)
    # A translation keeps the columns' widths.
    print(tr("{parameter}  diversity  log-probability  repetition", parameter=sweep.parameter))
    for value, mean in means.items():
        figures = f"{mean.diversity:9.2f}  {mean.log_probability:15.2f}  {mean.repetition:10.1%}"
        print(printable(f"{value.rjust(len(sweep.parameter))}  {figures}"))
    print(tr("Wrote {table} and {plot}.", table=table, plot=plot))
    return 0


def read_prompts(given: list[str], file: Path | None) -> list[str]:
    """The prompts from the options and from the file, each of them once."""
    lines = [storable(prompt) for prompt in given]
    if file:
        lines += shared.read_text(file).splitlines()
    prompts = list(dict.fromkeys(line.strip() for line in lines if line.strip()))
    if not prompts:
        raise UsageError(tr('Give --prompt "What to say", or --prompts FILE with one to a line.'))
    return prompts


def plan_sweep(
    registry: Registry, base: Pipeline, vary: str, prompts: list[str], seeds: int
) -> Sweep:
    """Make a pipeline for each value in STEP[.PARAMETER]=VALUES. A missing step is added."""
    varied = variation.vary(base, vary, registry.find, MOST_VALUES)
    if len(varied.pipelines) * len(prompts) * seeds > MOST_REPLIES:
        raise UsageError(
            tr(
                "That is over {limit:,} replies. Use fewer values, prompts or seeds.",
                limit=MOST_REPLIES,
            )
        )
    return Sweep(
        f"{varied.step}.{varied.parameter}", varied.pipelines, prompts, range(1, seeds + 1)
    )


async def _write_table(
    config: Config,
    generator: Generator,
    sweep: Sweep,
    named: dict[Pipeline, NamedValues],
    max_tokens: int,
    path: Path,
) -> dict[str, _Means]:
    """Make the replies and write a row for each. Returns the means for each value."""
    batch = Batch(generator, len(sweep.pipelines) * len(sweep.prompts) * len(sweep.seeds))

    async def sample(pipeline: Pipeline, prompt: str, seed: int) -> TracedReply:
        request = shared.make_request(config, pipeline, named[pipeline], prompt, seed, max_tokens)
        async with batch.place():
            reply = await shared.generate(generator, request)
        batch.advance()
        return reply

    means = {}
    with open_sheet(path, _Row._fields) as write_rows, batch.progress:
        for value, pipeline in sweep.pipelines.items():
            rows: list[_Row] = []
            for prompt in sweep.prompts:
                replies = await gather(sample(pipeline, prompt, seed) for seed in sweep.seeds)
                new_rows = _make_rows(value, pipeline, prompt, replies)
                write_rows([_as_number(value), *map(_rounded, row[1:])] for row in new_rows)
                rows += new_rows
            means[value] = _Means(
                fmean(row.diversity for row in rows),
                fmean(row.mean_log_probability for row in rows),
                fmean(row.repetition for row in rows),
            )
    return means


def _make_rows(
    value: str, pipeline: Pipeline, prompt: str, replies: Sequence[TracedReply]
) -> list[_Row]:
    diversity = measures.diversity(reply.tokens for reply in replies)
    return [
        _Row(
            value,
            prompt,
            seed,
            len(reply.tokens),
            reply.finish,
            measures.mean_log_probability(reply.traces),
            measures.repetition(reply.tokens),
            diversity,
            reply.text,
            str(pipeline),
        )
        for seed, reply in enumerate(replies, start=1)
    ]


def _as_number(text: str) -> float | str:
    """A value's number, or its text if it is no number."""
    value = read_value(text)
    return value if type(value) in (int, float) else text


def _rounded(cell: float | str) -> float | str:
    return cell if isinstance(cell, str) else round(cell, 4)


def _save_plot(sweep: Sweep, means: dict[str, _Means], path: Path) -> None:
    """Plot each value's diversity against its log-probability."""
    # matplotlib takes a second to import, and may build a cache.
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6.4, 4.4), dpi=170, layout="constrained")
    axes = figure.subplots()
    points = [(mean.log_probability, mean.diversity) for mean in means.values()]
    axes.plot(*zip(*points, strict=True), marker="o", color="#1858c8")
    # Values that gave the same replies share one label.
    labels: dict[tuple[float, float], list[str]] = {}
    for point, value in zip(points, means, strict=True):
        labels.setdefault(point, []).append(value[:24])
    for point, values in labels.items():
        # In ASCII, which the plot's font is sure to have.
        text = ", ".join(values).encode("ascii", "backslashreplace").decode()
        axes.annotate(text, point, xytext=(7, 5), textcoords="offset points", parse_math=False)
    counts = tr(
        "prompts: {prompts}, seeds: {seeds}", prompts=len(sweep.prompts), seeds=len(sweep.seeds)
    )
    captions = [
        axes.set_title(f"{sweep.parameter} ({counts})", parse_math=False),
        axes.set_xlabel(tr("Mean log-probability under the model (likelier text →)")),
        axes.set_ylabel(tr("Diversity: share of distinct token pairs")),
    ]
    axes.margins(0.12)
    axes.grid(alpha=0.3)
    with writing(path), tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        if current_language() != ENGLISH:
            # matplotlib's own font has no Chinese.
            save_chinese_font(font := Path(folder, "chinese.ttf"))
            for caption in captions:
                caption.get_fontproperties().set_file(font)
        figure.savefig(path, format="png")
