"""Prints the tables of docs/speed.md, and fails if a figure is beyond its limit."""

import argparse
import asyncio
import json
import logging
import os
import platform
import sys
import time
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import llama_cpp
import torch
import transformers

from samplecord.model.forward.machine import thread_count

from .baseline import sixteen_bits, start
from .case import FORMATS, Case
from .divergence import divergence
from .follow_up import follow_up
from .headlines import Results, missed
from .http_streams import http_streams
from .passes import passes
from .plot import plot
from .quantised import llama_cpp_runner, needs, quantised
from .report import headline_table, part_table
from .sampling import sampling
from .slider import slider
from .strategies import strategies
from .throughput import against_peers, scaling
from .workload import FOLDER, MODELS, Figures

# The last commit before the kernel took quantised weights.
_BASELINE = "7f3854a"
_SAVED = FOLDER / "speed.json"
_SMALL, _NONE = ("135M", "360M"), ("",)


class Part(NamedTuple):
    """A measurement, and the models and formats that it is made for by default."""

    measure: Callable[[Case], Awaitable[Figures]]
    sizes: Sequence[str] = _NONE
    formats: Sequence[str] = _NONE


PARTS = {
    "quantised": Part(quantised, ("360M", "1.7B"), FORMATS),
    "divergence": Part(divergence, ("360M", "1.7B"), FORMATS),
    "runner": Part(llama_cpp_runner, ("360M", "1.7B"), FORMATS),
    "models": Part(needs, ("360M", "1.7B", "3B"), FORMATS),
    "start": Part(start, ("360M",)),
    "16-bit": Part(sixteen_bits, ("360M",)),
    "sampling": Part(lambda case: sampling()),
    "peers": Part(against_peers, _SMALL),
    "scaling": Part(scaling, _SMALL),
    "follow-up": Part(follow_up, _SMALL),
    "passes": Part(passes, _SMALL),
    "strategies": Part(strategies, _SMALL),
    "http": Part(http_streams, ("360M",)),
    "slider": Part(slider, ("360M",)),
}


def cases(part: Part, arguments: argparse.Namespace) -> list[Case]:
    sizes = _NONE if part.sizes is _NONE else arguments.models or part.sizes
    formats = _NONE if part.formats is _NONE else arguments.formats or part.formats
    return [
        Case(size, format, arguments.files, arguments.baseline)
        for size in sizes
        for format in formats
    ]


async def measure(arguments: argparse.Namespace) -> Results:
    """Saves each figure and prints each part's table as soon as they are known."""
    results: Results = {}
    for name in arguments.parts:
        for case in cases(PARTS[name], arguments):
            began = time.perf_counter()
            figures = await PARTS[name].measure(case)
            results.setdefault(name, {})[str(case)] = figures
            save(name, case, figures)
            print(f"{name} {case}: {time.perf_counter() - began:.0f} s", file=sys.stderr)
        print(f"\n{part_table(name, results[name])}", flush=True)
    return results


def saved() -> Results:
    return json.loads(_SAVED.read_text()) if _SAVED.exists() else {}


def save(part: str, case: Case, figures: Figures) -> None:
    results = saved()
    results.setdefault(part, {})[str(case)] = figures
    _SAVED.write_text(json.dumps(results, indent=1))


def machine() -> str:
    packages = (f"{lib.__name__} {lib.__version__}" for lib in (torch, transformers, llama_cpp))
    processor = f"{platform.machine()} with {torch.backends.cpu.get_cpu_capability()}"
    return f"{thread_count()} threads, {processor}, {', '.join(packages)}"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="make bench", description=__doc__)
    add = parser.add_argument
    add("--parts", nargs="+", choices=PARTS, default=[*PARTS])
    add("--models", nargs="+", choices=MODELS, help="in place of each part's own")
    add("--formats", nargs="+", metavar="FORMAT", help=f"in place of {', '.join(FORMATS)}")
    add("--files", type=Path, default=FOLDER, help="the folder that keeps the GGUF files")
    add("--baseline", default=_BASELINE, help="the commit or checkout for start and 16-bit")
    add("--saved", action="store_true", help="print the latest figures, and measure nothing")
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    os.environ["HF_HUB_DISABLE_PROGRESS_BARS"] = "1"
    transformers.logging.disable_progress_bar()
    logging.getLogger("llama-cpp-python").setLevel(logging.CRITICAL)
    FOLDER.mkdir(parents=True, exist_ok=True)
    print(machine(), flush=True)
    if arguments.saved:
        results = {part: found for part, found in saved().items() if part in arguments.parts}
        print("", *(part_table(part, found) for part, found in results.items()), sep="\n\n")
    else:
        results = asyncio.run(measure(arguments))
    print(f"\n{headline_table(results)}")
    if "scaling" in results:
        plot(results["scaling"], results.get("peers", {}), FOLDER / "speed.png")
    problems = list(missed(results))
    for problem in problems:
        print(problem, file=sys.stderr)
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
