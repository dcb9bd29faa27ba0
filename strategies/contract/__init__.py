"""Checks that a step keeps the plugin API's contract. It needs no model."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from ..errors import PipelineError, StepError
from ..pipeline.pipeline import show_step
from ..step import Step
from . import checks
from .rig import BrokenContractError, one_thread, time_limit
from .values import example_step

_SECONDS = 20


@dataclass(frozen=True)
class Finding:
    """The result of one check."""

    check: str
    passed: bool
    # What went wrong, or what was measured.
    detail: str = ""


def check_step(kind: type[Step], /, **parameters: Any) -> None:
    """Run the checks of `samplecord plugin check`, and raise AssertionError if any fails.

    A parameter that is not given takes its default, or else its first example.
    """
    step = example_step(kind, parameters)
    if failed := [finding for finding in examine(step) if not finding.passed]:
        lines = (f"{finding.check}: {finding.detail}" for finding in failed)
        raise AssertionError("\n".join([f"{show_step(step)} breaks the contract.", *lines]))


def examine(step: Step) -> Iterator[Finding]:
    """Run the checks one by one."""
    # Before any other run, which could fill up what the replies share.
    repeats = checks.Repeats(step)
    listed: dict[str, Callable[[], str | None]] = {
        "ordinary logits": repeats.run,
        "same seed twice": repeats.check_seed,
        "no shared state": repeats.check_sharing,
        "asked twice": lambda: checks.asked_twice(step),
        "one survivor": lambda: checks.one_survivor(step),
        "ties": lambda: checks.ties(step),
        "extreme logits": lambda: checks.extreme_logits(step),
        "parameter bounds": lambda: checks.parameter_bounds(step),
        "time per token": lambda: checks.time_per_token(step),
    }
    for name, check in listed.items():
        try:
            with time_limit(_SECONDS), one_thread():
                finding = Finding(name, True, check() or "")
        except (BrokenContractError, StepError, PipelineError) as error:
            finding = Finding(name, False, str(error))
        yield finding
        if not repeats.has_run:
            # Every other check would fail for the same reason.
            return
