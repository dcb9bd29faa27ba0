"""A quick start: the bot and its worker both import torch, and they do so at the same time."""

import asyncio
import contextlib
import gc
import importlib
from collections.abc import Iterator

from ...config.schema import Config
from ...config.secrets import secret_variables
from ...model.worker.launch import end_early, launch_early


@contextlib.contextmanager
def head_start(config: Config, needs_model: bool = True) -> Iterator[asyncio.Runner]:
    """Launch the default model's worker, and import the bot. Run the bot with the runner."""
    default = next(iter(config.all_models().values()))
    with asyncio.Runner() as runner:
        if needs_model and default.kind == "local":
            runner.run(launch_early(secret_variables(config)))
        try:
            _import_bot()
            yield runner
        finally:
            runner.run(end_early())


def _import_bot() -> None:
    # Imports make a million objects that live for good. Searching them for garbage takes long.
    gc.disable()
    try:
        importlib.import_module("...app.assembly", __name__)
    finally:
        gc.freeze()
        gc.enable()
