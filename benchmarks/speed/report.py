"""The figures as Markdown tables."""

from collections.abc import Callable, Iterable, Sequence
from operator import itemgetter

from samplecord.strategies.steps import PLAIN_STEPS

from .headlines import Results, measured
from .passes import PASSES
from .rates import WORKS
from .slider import PIPELINES
from .throughput import CONTEXTS, COUNTS
from .workload import Figures

_Table = Callable[[dict[str, Figures]], str]
_MIB, _GB = 2**20, 1e9


def headline_table(results: Results) -> str:
    rows = (
        [headline.work, case, f"{value:.3g}{headline.unit}", headline.limit]
        for headline, case, value in measured(results)
    )
    return _table(["Comparison", "Model", "Figure", "Limit"], rows)


def part_table(part: str, models: dict[str, Figures]) -> str:
    return _TABLES[part](models)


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


def _quantised(files: dict[str, Figures]) -> str:
    header = ["File", "Work", "samplecord, tokens a second", "llama.cpp", "Ratio"]
    header += ["samplecord, GB/s", "llama.cpp, GB/s", "Ceiling, GB/s", "llama.cpp's settings"]
    rows = (_speeds(file, work, figures) for file, figures in files.items() for work in WORKS)
    memory = (
        [file, f"{figures['file'] / _MIB:,.0f}", f"{figures['memory'] / _MIB:,.0f}"]
        for file, figures in files.items()
    )
    return f"{_table(header, rows)}\n\n{_table(['File', 'MiB', 'Idle worker, MiB'], memory)}"


def _speeds(file: str, work: str, figures: Figures) -> list[str]:
    """A pass reads the file once, for all of its tokens."""
    tokens_in_pass = {"one": 1, "eight": 8, "prefill": figures["prompt"]}[work]
    ours, theirs, ceiling = (
        figures[f"ours {work}"],
        figures[f"llama.cpp {work}"],
        figures["ceiling"],
    )
    row = [file, work, f"{ours:.1f}", f"{theirs:.1f}", f"{ours / theirs:.2f}×"]
    for rate in (ours, theirs):
        read = rate / tokens_in_pass * figures["file"]
        row.append(f"{read / _GB:.1f} ({read / ceiling:.0%})")
    return [*row, f"{ceiling / _GB:.1f}", figures[f"settings {work}"]]


def _columns(title: str, columns: dict[str, Callable[[Figures], str]]) -> _Table:
    """A table with a row for each model or file."""
    return lambda models: _table(
        [title, *columns],
        ([name, *(cell(figures) for cell in columns.values())] for name, figures in models.items()),
    )


def _cell(key: str, form: str = ".1f", unit: float = 1) -> Callable[[Figures], str]:
    return lambda figures: format(figures[key] / unit, form)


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


def _slider(models: dict[str, Figures]) -> str:
    columns = {"bars": "The bars, ms", "slowest": "At worst", "mark": "The first change, ms"}
    rows = (
        [size, name, *(f"{figures[f'{name} {key}']:.0f}" for key in columns)]
        for size, figures in models.items()
        for name in PIPELINES
    )
    return _table(["Model", "Pipeline", *columns.values()], rows)


_TABLES: dict[str, _Table] = {
    "quantised": _quantised,
    "divergence": _columns(
        "Mean KL from float32",
        {
            "samplecord": _cell("ours", ".1e"),
            "llama.cpp": _cell("llama.cpp", ".1e"),
            "Tokens": _cell("tokens", ".0f"),
        },
    ),
    "runner": _columns(
        "Tokens a second",
        {
            "The llama.cpp runner": _cell("ours"),
            "llama.cpp alone": _cell("llama.cpp"),
            "Its settings": itemgetter("settings"),
        },
    ),
    "models": _columns(
        "Model",
        {
            "File, MiB": _cell("file", ",.0f", _MIB),
            "Memory, MiB": _cell("memory", ",.0f", _MIB),
            "Tokens a second": _cell("one"),
            "Prefill, tokens a second": _cell("prefill", ".0f"),
        },
    ),
    "start": _columns(
        "Launch to first token, s",
        {"Baseline": _cell("baseline"), "Checkpoint": _cell("ours"), "Q8_0": _cell("ours GGUF")},
    ),
    "16-bit": _columns(
        "16 bits, tokens a second",
        {
            f"{work}, {who}": _cell(f"{who} {work}")
            for work in WORKS
            for who in ("baseline", "ours")
        },
    ),
    "http": _columns(
        "Eight at once, tokens a second",
        {"The worker alone": _cell("worker", ".0f"), "Streams over HTTP": _cell("HTTP", ".0f")},
    ),
    "slider": _slider,
    "peers": _peers,
    "scaling": _scaling,
    "follow-up": _follow_up,
    "passes": _passes,
    "sampling": _sampling,
    "strategies": _strategies,
}
