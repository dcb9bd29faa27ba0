"""Checks that a step keeps the plugin API's contract. It needs no model."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from ..errors import PipelineError, StepError
from ..pipeline.pipeline import show_step
from ..primitives import Constraint, Population, Rewinder
from ..step import Step
from . import checks, promises, state
from .rig import BrokenContractError, Rig, one_thread, time_limit
from .values import example_step

_SECONDS = 20


@dataclass(frozen=True)
class Finding:
    """The result of one check."""

    check: str
    passed: bool
    # What went wrong, or what was measured.
    detail: str = ""


def check_step(kind: type[Step], file: str | None = None, /, **parameters: Any) -> None:
    """Run the checks of `samplecord plugin check`, and raise AssertionError if any fails.

    A parameter that is not given takes its default, or else its first example. `file` is the text
    of each file that the step names, if the stand-ins do not suit it.
    """
    step = example_step(kind, parameters)
    if failed := [finding for finding in examine(step, file) if not finding.passed]:
        lines = (f"{finding.check}: {finding.detail}" for finding in failed)
        raise AssertionError("\n".join([f"{show_step(step)} breaks the contract.", *lines]))


def examine(step: Step, file: str | None = None) -> Iterator[Finding]:
    """Run the checks one by one."""
    on = Rig.around(step, file, _SECONDS)
    # Before any other run, which could fill up what the replies share.
    repeats = checks.Repeats(on)
    listed: dict[str, Callable[[], str | None]] = {
        "ordinary logits": repeats.run,
        "same seed twice": repeats.check_seed,
        "no shared state": repeats.check_sharing,
        "asked twice": lambda: checks.asked_twice(on),
        "under rewinds": lambda: state.under_rewinds(on),
        "under forks": lambda: state.under_forks(on),
        "one survivor": lambda: checks.one_survivor(on),
        "ties": lambda: checks.ties(on),
        "extreme logits": lambda: checks.extreme_logits(on),
        "parameter bounds": lambda: checks.parameter_bounds(on),
        "time per token": lambda: checks.time_per_token(on),
    }
    if isinstance(step, Constraint):
        listed["keeps its rule"] = lambda: promises.keeps_its_rule(on)
    if isinstance(step, Rewinder):
        listed["holds text back"] = lambda: promises.holds_text_back(on)
    if isinstance(step, Population):
        listed["early endings"] = lambda: promises.early_endings(on)
    for name, check in listed.items():
        if repeats.is_random and name in ("under rewinds", "under forks"):
            continue
        try:
            with time_limit(_SECONDS), one_thread():
                finding = Finding(name, True, check() or "")
        except (BrokenContractError, StepError, PipelineError) as error:
            finding = Finding(name, False, str(error))
        yield finding
        if not repeats.has_run:
            # Every other check would fail for the same reason.
            return
