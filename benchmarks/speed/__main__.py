"""Prints the tables of docs/speed.md, and fails if a figure is beyond its limit."""

import argparse
import asyncio
import json
import os
import platform
import sys
import time

import llama_cpp
import torch
import transformers

from samplecord.model.forward.machine import thread_count

from .follow_up import follow_up
from .passes import passes
from .plot import plot
from .report import Results, missed, tables
from .sampling import sampling
from .strategies import strategies
from .throughput import against_peers, scaling
from .workload import FOLDER, MODELS

PARTS = {
    "peers": against_peers,
    "scaling": scaling,
    "follow-up": follow_up,
    "passes": passes,
    "sampling": lambda size: sampling(),
    "strategies": strategies,
}


async def measure(parts: list[str], sizes: list[str]) -> Results:
    results: Results = {part: {} for part in parts}
    for part in parts:
        for size in [""] if part == "sampling" else sizes:
            began = time.perf_counter()
            results[part][size] = await PARTS[part](size)
            (FOLDER / "speed.json").write_text(json.dumps(results, indent=1))
            print(f"{part} {size}: {time.perf_counter() - began:.0f} s", file=sys.stderr)
    return results


def machine() -> str:
    packages = (f"{lib.__name__} {lib.__version__}" for lib in (torch, transformers, llama_cpp))
    processor = f"{platform.machine()} with {torch.backends.cpu.get_cpu_capability()}"
    return f"{thread_count()} threads, {processor}, {', '.join(packages)}"


def main() -> int:
    parser = argparse.ArgumentParser(prog="make bench", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=[*PARTS])
    parser.add_argument("--models", nargs="+", choices=MODELS, default=[*MODELS])
    arguments = parser.parse_args()
    os.environ["HF_HUB_DISABLE_PROGRESS_BARS"] = "1"
    transformers.logging.disable_progress_bar()
    FOLDER.mkdir(parents=True, exist_ok=True)
    print(machine(), flush=True)
    results = asyncio.run(measure(arguments.parts, arguments.models))
    print("", *tables(results), sep="\n\n")
    if "scaling" in results:
        plot(results["scaling"], results.get("peers", {}), FOLDER / "speed.png")
    problems = list(missed(results))
    for problem in problems:
        print(problem, file=sys.stderr)
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
