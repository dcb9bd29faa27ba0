"""An evaluation's results as JSON, and as the rows of two tables."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from .intervals import Estimate
from .prompts import Prompt
from .results import Results, Samples

SUMMARY_COLUMNS = (
    "letter", "metric", "mean", "low", "high",
    "difference", "difference_low", "difference_high", "difference_shown", "pipeline",
)  # fmt: skip

_Row = list[str | float | None]


def as_json(results: Results) -> dict[str, Any]:
    """The object that `--json` prints."""
    pipelines = []
    for letter, pipeline in results.pipelines.items():
        estimates = {metric.name: metric.estimates.get(letter) for metric in results.metrics}
        differences = {metric.name: metric.differences.get(letter) for metric in results.metrics}
        pipelines.append(
            {
                "pipeline": pipeline,
                "metrics": {name: found._asdict() for name, found in _known(estimates)},
                "differences": {
                    name: found._asdict() | {"shown": found.excludes_zero}
                    for name, found in _known(differences)
                },
            }
        )
    return {
        "model": results.model,
        "prompts": results.prompts,
        "seeds": results.seeds,
        "max_tokens": results.max_tokens,
        "pipelines": pipelines,
    }


def summary_rows(results: Results) -> Iterator[_Row]:
    """A row for each metric and pipeline."""
    for metric in results.metrics:
        for letter, estimate in metric.estimates.items():
            against: _Row = [None] * 4
            if difference := metric.differences.get(letter):
                against = [*map(_rounded, difference), "yes" if difference.excludes_zero else "no"]
            pipeline = results.pipelines[letter]
            yield [letter, metric.name, *map(_rounded, estimate), *against, pipeline]


def reply_columns(results: Results) -> list[str]:
    names = [metric.name for metric in results.metrics]
    return ["letter", "line", "prompt", "expect", "seed", "finish", *names, "text", "pipeline"]


def reply_rows(
    results: Results, prompts: Sequence[Prompt], seeds: Sequence[Sequence[int]], samples: Samples
) -> Iterator[_Row]:
    """A row for each reply. Those to one prompt and seed are together, to be read side by side."""
    for index, prompt in enumerate(prompts):
        asked = [prompt.line, prompt.text, " | ".join(prompt.expect)]
        for draw, seed in enumerate(seeds[index]):
            for entrant, (letter, pipeline) in enumerate(results.pipelines.items()):
                sample = samples[entrant][index][draw]
                scores = [_rounded(one.scores[entrant][index][draw]) for one in results.metrics]
                yield [letter, *asked, seed, sample.finish, *scores, sample.text, pipeline]


def _known(estimates: Mapping[str, Estimate | None]) -> Iterator[tuple[str, Estimate]]:
    return ((name, estimate) for name, estimate in estimates.items() if estimate)


def _rounded(number: float | None) -> float | None:
    return None if number is None else float(f"{number:.6g}")
