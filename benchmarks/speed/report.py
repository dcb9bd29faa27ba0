"""The figures as Markdown tables, and the targets that they are held to."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from samplecord.strategies.steps import BUILT_IN_STEPS

from .passes import PASSES
from .throughput import CONTEXTS, COUNTS
from .workload import Figures

# Part, then model, then figure. Sampling has no model, and stands under "".
Results = dict[str, dict[str, Figures]]


@dataclass(frozen=True)
class Target:
    work: str
    part: str
    figure: str
    divisor: str | None
    must: float
    aim: float | None = None
    at_most: bool = False

    def value(self, figures: Figures) -> float:
        return figures[self.figure] / (figures[self.divisor] if self.divisor else 1)

    def verdict(self, figures: Figures) -> str:
        sign = -1 if self.at_most else 1
        value = sign * self.value(figures)
        if not value >= sign * self.must:
            return "MISSED"
        return "met" if self.aim is None or value >= sign * self.aim else "short of the aim"


TARGETS = (
    Target("One conversation, to `generate()`", "peers", "worker 1", "generate()", 2.2),
    Target("One conversation, to llama.cpp", "peers", "worker 1", "llama.cpp 1", 0.6, 1.1),
    Target("Eight, to `generate()` one at a time", "peers", "worker 8", "generate()", 8),
    Target("Eight, to llama.cpp with eight", "peers", "worker 8", "llama.cpp 8", 1, 1.5),
    Target("A follow-up, to reading it all again", "follow-up", "unread", "cached", 10, 20),
    Target("Sampling, to transformers' processors", "sampling", "transformers", "ours", 10, 20),
    Target("Mean KL from float32", "passes", "default KL", None, 0.002, 0.0001, True),
    Target("Memory, to float32", "passes", "default memory", "transformers memory", 1, 0.7, True),
)


def missed(results: Results) -> bool:
    return any(
        target.verdict(figures) == "MISSED"
        for target in TARGETS
        for figures in results.get(target.part, {}).values()
    )


def tables(results: Results) -> Iterator[str]:
    header = ["Target", "Model", "Figure", "Must", "Aim", "Verdict"]
    yield _table(header, _target_rows(results))
    for part, models in results.items():
        yield _TABLES[part](models)


def _target_rows(results: Results) -> Iterator[list[str]]:
    for target in TARGETS:
        unit = "×" if target.divisor else ""
        limits = [f"{limit:g}{unit}" if limit else "" for limit in (target.must, target.aim)]
        for size, figures in results.get(target.part, {}).items():
            value = f"{target.value(figures):.3g}{unit}"
            yield [target.work, size, value, *limits, target.verdict(figures)]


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
        rows[f"samplecord, {work}"] = f"worker {case}"
        rows[f"samplecord, {work}, guessing"] = f"guessing {case}"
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
    reading = {f"A prompt of {context:,}": f"reading {context}" for context in CONTEXTS}
    return f"{rates}\n\n{_by_model('Tokens read a second', models, reading, 1)}"


def _follow_up(models: dict[str, Figures]) -> str:
    rows = {"History not read yet": "unread", "History cached": "cached"}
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
    return _table(["Model", "Pass", "Tokens a second", "Mean KL", "MiB", "Start, s"], rows)


def _sampling(models: dict[str, Figures]) -> str:
    (figures,) = models.values()
    rows = (
        [f"`{kind.name}`", *(f"{figures[f'{kind.name} {n}'] * 1e6:,.0f}" for n in ("all", "few"))]
        for kind in BUILT_IN_STEPS
    )
    return (
        f"The default pipeline takes {figures['ours'] * 1000:.2f} ms a token, and transformers' "
        f"processors {figures['transformers'] * 1000:.1f} ms.\n\n"
    ) + _table(["Step", "152k tokens, µs", "50 tokens, µs"], rows)


_TABLES: dict[str, Callable[[dict[str, Figures]], str]] = {
    "peers": _peers,
    "scaling": _scaling,
    "follow-up": _follow_up,
    "passes": _passes,
    "sampling": _sampling,
}
