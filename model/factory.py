"""Builds a generator from the config, with the right kind of backend for each model."""

import contextlib
import functools
from collections.abc import AsyncIterator, Mapping, Sequence
from pathlib import Path

from ..config.models import ModelConfig
from ..config.schema import Config
from ..config.secrets import take_keys
from ..strategies.plugins.loader import Source
from .backend import Backend
from .generator import Generator
from .metrics import Metrics
from .pool import ModelEntry, ModelPool
from .queue import FairQueue
from .ray_serve.backend import RayBackend
from .remote.backend import RemoteBackend
from .worker.supervisor import LocalBackend


@contextlib.asynccontextmanager
async def open_generator(config: Config, plugins: Sequence[Source]) -> AsyncIterator[Generator]:
    """No model starts before it is used, and all of them stop when the block ends."""
    keys, metrics = take_keys(config), Metrics()
    entries = {
        name: ModelEntry(
            functools.partial(_make_backend, model, keys, metrics),
            model.kind,
            # A folder's path is the operator's business.
            Path(model.model).name if Path(model.model).is_absolute() else model.model,
            model.context_tokens,
        )
        for name, model in config.all_models().items()
    }
    async with contextlib.aclosing(ModelPool(entries, config.max_loaded_models, plugins)) as models:
        queue = FairQueue(
            models.max_concurrent,
            config.queue_size,
            config.queued_per_person,
            models.shared_memory(),
        )
        yield Generator(models, queue, metrics)


def _make_backend(
    model: ModelConfig, keys: Mapping[str, str], metrics: Metrics, plugins: Sequence[Source]
) -> Backend:
    match model.kind:
        case "local":
            return LocalBackend(model, plugins, metrics.count_restart)
        case "ray":
            return RayBackend(model, plugins, metrics.count_restart)
        case "remote":
            return RemoteBackend(model, keys.get(model.api_key_env or ""), plugins)
