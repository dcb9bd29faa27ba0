"""The headline figures, and the limits that they are held to."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from operator import itemgetter

from .rates import WORKS
from .slider import PIPELINES
from .workload import Figures

# Part, then model or file, then figure. Sampling has no model, and stands under "".
Results = dict[str, dict[str, Figures]]
Value = Callable[[Figures], float]


@dataclass(frozen=True)
class Headline:
    """A value from a part's figures, and the range outside which the benchmark fails."""

    work: str
    part: str
    value: Value
    least: float = 0
    most: float = math.inf
    unit: str = "×"

    @property
    def limit(self) -> str:
        if self.least:
            return f"at least {self.least:g}{self.unit}"
        return f"at most {self.most:g}{self.unit}"


def _ratio(figure: str, divisor: str) -> Value:
    return lambda figures: figures[figure] / figures[divisor]


def _beyond_file(figures: Figures) -> float:
    return (figures["memory"] - figures["file"]) / 2**20


_QUANTISED = {"one": ("One conversation", 1), "eight": ("Eight", 1.3), "prefill": ("Prefill", 1.2)}
_STRATEGIES = {
    "ban": ("`ban_phrases` with 8,000 phrases", 0.9),
    "free JSON": ("`json_schema` in a string", 0.9),
    "fixed JSON": ("`json_schema` with fixed keys", 0.9),
    "guidance": ("`guidance`", 0.6),
}
HEADLINES = (
    *(
        Headline(
            f"{name}, to llama.cpp", "quantised", _ratio(f"ours {work}", f"llama.cpp {work}"), least
        )
        for work, (name, least) in _QUANTISED.items()
    ),
    Headline("Idle memory beyond the file", "quantised", _beyond_file, most=500, unit=" MiB"),
    Headline("Mean KL, to llama.cpp's", "divergence", _ratio("ours", "llama.cpp"), most=1),
    Headline("The llama.cpp runner, to llama.cpp", "runner", _ratio("ours", "llama.cpp"), 0.85),
    Headline("Start-up, to the baseline", "start", _ratio("ours", "baseline"), most=0.6),
    # No slower, with room for the noise between two processes.
    *(
        Headline(
            f"16 bits, {work}, to the baseline",
            "16-bit",
            _ratio(f"ours {work}", f"baseline {work}"),
            0.95,
        )
        for work in WORKS
    ),
    Headline("Sampling, to transformers'", "sampling", _ratio("transformers", "ours"), 12),
    Headline("One conversation, to `generate()`", "peers", _ratio("default 1", "generate()"), 2.2),
    Headline("One, to llama.cpp F16", "peers", _ratio("default 1", "llama.cpp 1"), 0.6),
    Headline("Eight, to `generate()` one at a time", "peers", _ratio("default 8", "generate()"), 8),
    Headline("Eight, to llama.cpp F16", "peers", _ratio("default 8", "llama.cpp 8"), 1),
    Headline("A follow-up, to a whole prefill", "follow-up", _ratio("uncached", "cached"), 10),
    Headline("Eight streams over HTTP, to the worker", "http", _ratio("HTTP", "worker"), 0.9),
    *(
        Headline(
            f"A slider's delay, {name}", "slider", itemgetter(f"{name} bars"), most=100, unit=" ms"
        )
        for name in PIPELINES
    ),
    Headline("Mean KL from float32", "passes", itemgetter("default KL"), most=0.002, unit=""),
    Headline(
        "Memory, to float32", "passes", _ratio("default memory", "transformers memory"), most=1
    ),
    *(
        Headline(f"{name}, to plain", "strategies", _ratio(key, "plain"), least)
        for key, (name, least) in _STRATEGIES.items()
    ),
    Headline("Plain, to `best_of_n(4)`", "strategies", _ratio("plain", "best of 4"), most=2.5),
    Headline("`guidance`, to `generate()`", "strategies", _ratio("guidance", "their guidance"), 2),
    Headline("`beam_search(4)`, to `generate()`", "strategies", _ratio("beams", "their beams"), 2),
)


def measured(results: Results) -> Iterator[tuple[Headline, str, float]]:
    for headline in HEADLINES:
        for case, figures in results.get(headline.part, {}).items():
            yield headline, case, headline.value(figures)


def missed(results: Results) -> Iterator[str]:
    """A line for each headline figure that is beyond its limit."""
    for headline, case, value in measured(results):
        if not headline.least <= value <= headline.most:
            yield f"FAIL {headline.work} {case}: {value:.3g}, and should be {headline.limit}"
