"""The hooks that plugins implement."""

from collections.abc import Iterable

import pluggy

from .metric import Metric
from .step import Step

PROJECT = "samplecord"

hookspec = pluggy.HookspecMarker(PROJECT)
hookimpl = pluggy.HookimplMarker(PROJECT)


@hookspec
def sampling_steps() -> Iterable[type[Step]]:
    """Return the step and picker classes that this plugin supplies."""
    return ()


@hookspec
def evaluation_metrics() -> Iterable[type[Metric]]:
    """Return the metric classes that this plugin adds to `samplecord eval`."""
    return ()
