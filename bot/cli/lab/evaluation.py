"""`samplecord eval`: several pipelines over a file of prompts, with intervals."""

import json
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TextIO

from rich.console import Console

from ....config.language import listed, tr
from ....config.schema import Config
from ....strategies import PipelineError, Registry
from ....strategies.errors import clip
from ....strategies.pipeline.fullwidth import plain_word
from ....strategies.pipeline.parser import split_at_bars
from ....strategies.presets import BUILT_IN_PRESETS
from ...console import printable, unused_stem
from ...lab.evaluation import export
from ...lab.evaluation.metrics import BUILT_IN_METRICS
from ...lab.evaluation.prompts import EXAMPLE, Prompt, PromptFileError, read_prompts, seeds_for
from ...lab.evaluation.results import LETTERS, Results, Samples, measure_all
from ...lab.views.evaluation_plot import evaluation_plot
from ...lab.views.evaluation_table import evaluation_table
from ..errors import UsageError, writing
from . import shared
from .batch import MOST_REPLIES
from .sampling import Entrant, Plan, make_samples, pipeline_error
from .spreadsheet import open_sheet

_MOST_BYTES = 16 * 2**20
_SUFFIXES = (".csv", ".summary.csv", ".png")


async def run_evaluation(
    config: Config,
    registry: Registry,
    pipelines: str,
    file: Path,
    seeds: int,
    max_tokens: int,
    out: Path,
    json_stream: TextIO | None = None,
) -> int:
    """Make the replies, write the files and print the results. Returns the exit code."""
    out = out.expanduser()
    stem = out.with_suffix("") if out.suffix.lower() in _SUFFIXES else out
    journal = Path(f"{stem}.replies.jsonl")
    shared.require_folder(journal)
    try:
        plan = Plan(_entrants(config, registry, pipelines), _prompts(file), seeds, max_tokens)
        if len(plan.entrants) * len(plan.prompts) * seeds > MOST_REPLIES:
            raise UsageError(
                tr(
                    "That is over {most:,} replies. Use fewer pipelines, prompts or seeds.",
                    most=MOST_REPLIES,
                )
            )
        samples = await make_samples(config, registry, plan, journal)
    except PromptFileError as error:
        raise _bad_file(file, error.problems) from None
    results = _measure(config, registry, plan, samples)
    if json_stream:
        print(json.dumps(export.as_json(results), allow_nan=False), file=json_stream, flush=True)
    else:
        Console(highlight=False).print(evaluation_table(results))
    paths = _write_files(results, plan, samples, out)
    wrote = tr("Wrote {paths}.", paths=listed(paths))
    print(printable(wrote), file=sys.stderr if json_stream else sys.stdout)
    return 0


def _entrants(config: Config, registry: Registry, text: str) -> list[Entrant]:
    parts = split_at_bars(text)
    if not 2 <= len(parts) <= len(LETTERS):
        raise UsageError(
            tr(
                "Give 2 to {most} pipelines or presets in one pair of quotes, with | between "
                'them, as in: samplecord eval "current | precise" --prompts FILE.jsonl',
                most=len(LETTERS),
            )
        )
    entrants = []
    for letter, part in zip(LETTERS, parts, strict=False):
        name = plain_word(part) if plain_word(part) in ("current", *BUILT_IN_PRESETS) else ""
        try:
            pipeline = shared.read_pipeline(config, registry, None if name == "current" else part)
            entrants.append(Entrant(name, pipeline, shared.read_named(config, registry, pipeline)))
        except (PipelineError, UsageError) as error:
            raise pipeline_error(letter, error) from None
    return entrants


def _prompts(file: Path) -> list[Prompt]:
    text = shared.read_text(file, _MOST_BYTES)
    prompts = read_prompts(text, is_plain=file.suffix.lower() == ".txt")
    if not prompts:
        raise UsageError(
            tr("{file} has no prompts. A line looks like {example}", file=file, example=EXAMPLE)
        )
    text, count = Counter(prompt.text for prompt in prompts).most_common(1)[0]
    if count > 1:
        _note(
            tr(
                "Lines {lines} have the same prompt. They count as different prompts, so the "
                "intervals may be too narrow.",
                lines=clip(listed(prompt.line for prompt in prompts if prompt.text == text)),
            )
        )
    return prompts


def _bad_file(file: Path, problems: Sequence[str]) -> UsageError:
    lines = [
        tr("Nothing was run, because of these lines of {file}:", file=file),
        *(f"  {problem}" for problem in problems),
        tr("A line looks like {example}", example=EXAMPLE),
    ]
    return UsageError(printable("\n".join(lines)))


def _measure(config: Config, registry: Registry, plan: Plan, samples: Samples) -> Results:
    entrants = dict(zip(LETTERS, plan.entrants, strict=False))
    steps = [step for entrant in plan.entrants for step in entrant.pipeline.steps]
    secrets = {
        f"@{name}": value for entrant in plan.entrants for name, value in entrant.named.secrets
    }
    metrics, failures = measure_all([*BUILT_IN_METRICS, *registry.metrics], samples, steps, secrets)
    for name, problem in failures:
        hidden = _without(secrets.items(), problem)
        _note(tr("The metric {name} is left out. {problem}", name=name, problem=hidden))
    return Results(
        model=next(iter(config.all_models().values())).model,
        prompts=len(plan.prompts),
        seeds=plan.seeds,
        max_tokens=plan.max_tokens,
        pipelines={letter: str(entrant.pipeline) for letter, entrant in entrants.items()},
        names={letter: entrant.name for letter, entrant in entrants.items()},
        metrics=metrics,
    )


def _without(secrets: Iterable[tuple[str, str]], text: str) -> str:
    """The text with each secret's name in place of its value."""
    for name, value in secrets:
        text = text.replace(value, name)
    return text


def _write_files(results: Results, plan: Plan, samples: Samples, out: Path) -> list[Path]:
    paths = replies, summary, plot = unused_stem(out, *_SUFFIXES)
    seeds = seeds_for(plan.prompts, plan.seeds)
    with open_sheet(replies, export.reply_columns(results)) as write_rows:
        write_rows(export.reply_rows(results, plan.prompts, seeds, samples))
    with open_sheet(summary, export.SUMMARY_COLUMNS) as write_rows:
        write_rows(export.summary_rows(results))
    with writing(plot):
        plot.write_bytes(evaluation_plot(results))
    return paths


def _note(text: str) -> None:
    print(printable(text), file=sys.stderr)
