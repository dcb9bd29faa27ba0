"""The figures as Markdown tables, and the limits that they are held to."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from samplecord.strategies.steps import PLAIN_STEPS

from .passes import PASSES
from .throughput import CONTEXTS, COUNTS
from .workload import Figures

# Part, then model, then figure. Sampling has no model, and stands under "".
Results = dict[str, dict[str, Figures]]


@dataclass(frozen=True)
class Headline:
    """A figure, or the ratio of two, and the range outside which the benchmark fails."""

    work: str
    part: str
    figure: str
    divisor: str | None = None
    least: float = 0
    most: float = math.inf

    def value(self, figures: Figures) -> float:
        return figures[self.figure] / (figures[self.divisor] if self.divisor else 1)


HEADLINES = (
    Headline("One conversation, to `generate()`", "peers", "default 1", "generate()", 2.2),
    Headline("One conversation, to llama.cpp", "peers", "default 1", "llama.cpp 1", 0.6),
    Headline("Eight, to `generate()` one at a time", "peers", "default 8", "generate()", 8),
    Headline("Eight, to llama.cpp with eight", "peers", "default 8", "llama.cpp 8", 1),
    Headline("A follow-up, to a whole prefill", "follow-up", "uncached", "cached", 10),
    Headline("Sampling, to transformers' processors", "sampling", "transformers", "ours", 10),
    Headline("Mean KL from float32", "passes", "default KL", most=0.002),
    Headline("Memory, to float32", "passes", "default memory", "transformers memory", most=1),
    Headline("`ban_phrases` with 8,000 phrases, to plain", "strategies", "ban", "plain", 0.9),
    Headline("`json_schema` in a string, to plain", "strategies", "free JSON", "plain", 0.9),
    Headline("`json_schema` with fixed keys, to plain", "strategies", "fixed JSON", "plain", 0.9),
    Headline("`guidance`, to plain", "strategies", "guidance", "plain", 0.6),
    Headline("`best_of_n(4)`'s time, to plain", "strategies", "plain", "best of 4", most=2.5),
    Headline("`guidance`, to `generate()`", "strategies", "guidance", "their guidance", 2),
    Headline("`beam_search(4)`, to `generate()`", "strategies", "beams", "their beams", 2),
)


def missed(results: Results) -> Iterator[str]:
    """A line for each headline figure that is beyond its limit."""
    for headline, size, value in _headlines(results):
        if not headline.least <= value <= headline.most:
            limits = f"{headline.least:g} to {headline.most:g}"
            yield f"FAIL {headline.work} {size}: {value:.3g} is outside {limits}"


def tables(results: Results) -> Iterator[str]:
    rows = (
        [headline.work, size, f"{value:.3g}×" if headline.divisor else f"{value:.3g}"]
        for headline, size, value in _headlines(results)
    )
    yield _table(["Comparison", "Model", "Figure"], rows)
    for part, models in results.items():
        yield _TABLES[part](models)


def _headlines(results: Results) -> Iterator[tuple[Headline, str, float]]:
    for headline in HEADLINES:
        for size, figures in results.get(headline.part, {}).items():
            yield headline, size, headline.value(figures)


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def _by_model(title: str, models: dict[str, Figures], rows: dict[str, str], scale: float) -> str:
    return _table(
        [title, *models],
        (
            [label, *(f"{figures[key] * scale:,.0f}" for figures in models.values())]
            for label, key in rows.items()
        ),
    )


def _peers(models: dict[str, Figures]) -> str:
    rows = {"`generate()`": "generate()"}
    for case, work in (("1", "one story"), ("8", "eight stories"), ("copy", "copying a text")):
        if case != "copy":
            rows[f"llama.cpp, {work}"] = f"llama.cpp {case}"
        rows[f"samplecord, {work}"] = f"default {case}"
        rows[f"samplecord, {work}, `speculate` off"] = f"no drafts {case}"
    notes = (
        f"{size}: generate() was faster in {figures['generate() bits']:.0f} bits. With eight "
        f"replies, the event loop was at most {figures['loop lag'] * 1000:.1f} ms late."
        for size, figures in models.items()
    )
    return "\n\n".join([_by_model("Tokens a second", models, rows, 1), *notes])


def _scaling(models: dict[str, Figures]) -> str:
    columns = [(size, who) for size in models for who in ("worker", "llama.cpp")]
    rows = (
        [f"{context:,}", str(count)]
        + [f"{models[size][f'{who} {count} at {context}']:.0f}" for size, who in columns]
        for context in CONTEXTS
        for count in COUNTS
    )
    rates = _table(["Context", "Conversations", *map(" ".join, columns)], rows)
    prefill = {f"A prompt of {context:,}": f"prefill {context}" for context in CONTEXTS}
    prefill_rates = _by_model("Prefill, tokens a second", models, prefill, 1)
    return f"Tokens a second with `speculate` off:\n\n{rates}\n\n{prefill_rates}"


def _follow_up(models: dict[str, Figures]) -> str:
    rows = {"History not cached": "uncached", "History cached": "cached"}
    return _by_model("First token, ms", models, rows, 1000)


def _passes(models: dict[str, Figures]) -> str:
    formats = {"rate": ("{:.0f}", 1), "KL": ("{:.1e}", 1), "memory": ("{:,.0f}", 2**20)}
    formats["start"] = ("{:.1f}", 1)
    rows = (
        [size, name]
        + [
            form.format(figures[f"{name} {key}"] / unit) if f"{name} {key}" in figures else ""
            for key, (form, unit) in formats.items()
        ]
        for size, figures in models.items()
        for name in (*PASSES, "transformers")
    )
    header = ["Model", "Pass", "Tokens a second, `speculate` off", "Mean KL", "MiB", "Start, s"]
    return _table(header, rows)


def _sampling(models: dict[str, Figures]) -> str:
    (figures,) = models.values()
    rows = (
        [f"`{kind.name}`", *(f"{figures[f'{kind.name} {n}'] * 1e6:,.0f}" for n in ("all", "few"))]
        for kind in PLAIN_STEPS
    )
    return (
        f"The default pipeline takes {figures['ours'] * 1000:.2f} ms a token, and transformers' "
        f"processors {figures['transformers'] * 1000:.1f} ms.\n\n"
    ) + _table(["Step", "152k tokens, µs", "50 tokens, µs"], rows)


def _strategies(models: dict[str, Figures]) -> str:
    rows = {
        "The default pipeline": "plain",
        "`ban_phrases`": "ban",
        "`json_schema`, in a string": "free JSON",
        "`json_schema`, with fixed keys": "fixed JSON",
        "`guidance`": "guidance",
        "`generate(guidance_scale=)`": "their guidance",
        "`best_of_n(4)`": "best of 4",
        "`beam_search(4)`": "beams",
        "`generate(num_beams=4)`": "their beams",
    }
    return _by_model("Tokens of the reply a second", models, rows, 1)


_TABLES: dict[str, Callable[[dict[str, Figures]], str]] = {
    "peers": _peers,
    "scaling": _scaling,
    "follow-up": _follow_up,
    "passes": _passes,
    "sampling": _sampling,
    "strategies": _strategies,
}
