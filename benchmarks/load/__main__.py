"""`make bench-load`: prints the figures, and exits with 1 if a check fails."""

import argparse
import asyncio
import dataclasses
import statistics
import sys
import tempfile
from collections import Counter
from pathlib import Path

from .checks import ACCEPTABLE, MISSED
from .run import Plan, Result, run

# Keeping each message's objects alive would take several times this.
_GROWTH_KIB_PER_MESSAGE = 1


def report(plan: Plan, result: Result) -> bool:
    waits = sorted(wait for wait in result.acknowledged_after if wait is not None)
    late = len(result.acknowledged_after) - sum(wait <= 3 for wait in waits)
    halfway, end = result.megabytes[len(result.megabytes) // 2 - 1], result.megabytes[-1]
    growth = (end - halfway) * 1024 / (plan.messages / 2)
    print(plan)
    print(f"{result.requests:,} requests in {result.seconds:.0f} s")
    print(f"Injected: {_listed(result.injected)}")
    print(f"429s that were not injected: {_listed(result.over_limit)}")
    median, longest = statistics.median(result.reply_seconds), max(result.reply_seconds)
    print(f"From a mention to its finished reply: median {median:.2f} s, longest {longest:.1f} s")
    print("Memory in MiB:", *(f"{sample:.1f}" for sample in result.megabytes))
    checks = {
        f"One outcome for each message: {_listed(result.outcomes)}": (
            set(result.outcomes) <= set(ACCEPTABLE)
        ),
        f"Half shown: {result.half_shown} in Discord, {result.undelivered} by the database": (
            not (result.half_shown or result.undelivered)
        ),
        f"Comparisons of the heaviest pipeline: {result.comparisons}": result.comparisons > 0,
        f"Messages with another channel's text: {result.leaks}": not result.leaks,
        f"Messages by webhook: {result.by_webhook:,}, {result.miscast} with a wrong name or "
        "avatar": result.by_webhook > 0 and not result.miscast,
        f"Slash commands: {len(result.acknowledged_after):,}, {late} not acknowledged in 3 s, "
        f"{result.silent_commands} without an answer; median "
        f"{statistics.median(waits) * 1000:.0f} ms, longest {waits[-1]:.2f} s": (
            not (late or result.silent_commands)
        ),
        f"Memory over the second half: {growth:+.2f} KiB a message": (
            growth < _GROWTH_KIB_PER_MESSAGE
        ),
        f"Errors: {_listed(Counter(result.errors))}": not result.errors,
    }
    for text, passed in checks.items():
        print("ok  " if passed else "FAIL", text)
    received = result.outcomes.total() - result.outcomes[MISSED]
    print(
        f"For the manual: {received:,} of {plan.messages:,} messages received; median reply "
        f"{median:.1f} s; slowest acknowledgement {waits[-1]:.2f} s; {growth:+.2f} KiB a message"
    )
    return all(checks.values())


def _listed(counts: Counter[str]) -> str:
    return ", ".join(f"{name}: {count:,}" for name, count in sorted(counts.items())) or "none"


def main() -> None:
    parser = argparse.ArgumentParser(prog="benchmarks.load", description=__doc__)
    for field in dataclasses.fields(Plan):
        parser.add_argument(
            f"--{field.name.replace('_', '-')}", type=field.type, default=field.default
        )
    plan = Plan(**vars(parser.parse_args()))
    with tempfile.TemporaryDirectory() as folder:
        result = asyncio.run(run(plan, Path(folder)))
    sys.exit(0 if report(plan, result) else 1)


main()
