"""This checkout beside an earlier one: the time to start, and the speed with 16-bit weights."""

import asyncio
import contextlib
import json
import os
import sys
import tempfile
import time
from asyncio.subprocess import PIPE, Process
from collections.abc import AsyncIterator, Iterator
from functools import partial
from pathlib import Path

from .case import Case
from .rates import WORKS
from .workload import Figures, Trial, interleaved

_HERE = Path(__file__).resolve().parents[2]
_SAMPLECORD = "from samplecord.bot.cli import main; main()"


async def start(case: Case) -> Figures:
    """Seconds from the launch of `samplecord chat` to a reply of one token."""
    with _importing(case.baseline_checkout()) as before, _importing(_HERE) as now:
        trials = {
            "baseline": partial(_first_token, before, case.model),
            "ours": partial(_first_token, now, case.model),
            "ours GGUF": partial(_first_token, now, str(case.file("Q8_0"))),
        }
        # A first start compiles the kernel and Python's bytecode.
        await interleaved(trials, rounds=1)
        return await interleaved(trials, rounds=3)


async def sixteen_bits(case: Case) -> Figures:
    """Tokens a second with the checkpoint's own weights."""
    async with _rates(case.baseline_checkout(), case) as before, _rates(_HERE, case) as now:
        trials: dict[str, Trial] = {}
        for work in WORKS:
            trials[f"baseline {work}"] = partial(_ask, before, work)
            trials[f"ours {work}"] = partial(_ask, now, work)
        return await interleaved(trials, rounds=11)


@contextlib.contextmanager
def _importing(checkout: Path) -> Iterator[dict[str, str]]:
    """The environment in which Python takes samplecord from this checkout."""
    if not (checkout / "model" / "worker").is_dir():
        raise RuntimeError(f"{checkout} is no checkout of samplecord with model/worker/.")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "samplecord").symlink_to(checkout)
        yield os.environ | {"PYTHONPATH": folder}


async def _first_token(environment: dict[str, str], model: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-c", _SAMPLECORD, "chat", "--json", "--model", model]
        began = time.perf_counter()
        process = await asyncio.create_subprocess_exec(
            *command, "--data-dir", folder, stdin=PIPE, stdout=PIPE, cwd=folder, env=environment
        )
        assert process.stdin and process.stdout
        process.stdin.write(b"/setmaxtokens 1\nHello\n")
        lines = [await process.stdout.readline() for _ in range(2)]
        seconds = time.perf_counter() - began
        await process.communicate(b"")
    if len(json.loads(lines[1] or "{}").get("token_ids", ())) != 1:
        raise RuntimeError(f"samplecord chat answered {lines}")
    return seconds


@contextlib.asynccontextmanager
async def _rates(checkout: Path, case: Case) -> AsyncIterator[Process]:
    command = [sys.executable, "-m", f"{__package__}.rates", case.model, str(case.prompt_tokens)]
    with _importing(checkout) as environment:
        process = await asyncio.create_subprocess_exec(
            *command, stdin=PIPE, stdout=PIPE, cwd=_HERE, env=environment
        )
        try:
            assert process.stdout
            source = (await process.stdout.readline()).decode().strip()
            if Path(source) != checkout:
                raise RuntimeError(f"The worker of {checkout} did not start. {source}")
            yield process
        finally:
            await process.communicate(b"")


async def _ask(process: Process, work: str) -> float:
    assert process.stdin and process.stdout
    process.stdin.write(f"{work}\n".encode())
    return float(await process.stdout.readline())
