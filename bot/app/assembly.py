"""The one place that builds the parts and connects them."""

import asyncio
import contextlib
import functools
import logging
import signal
import sys
from collections.abc import AsyncIterator, Callable, Coroutine, Mapping, Sequence
from pathlib import Path
from typing import Any, TextIO

from ...config.loader import ConfigError, ConfigSources
from ...config.models import ModelConfig
from ...config.schema import Config
from ...config.secrets import take_keys
from ...config.storage.database import StorageError
from ...config.storage.storage import Storage
from ...model.backend import Backend
from ...model.errors import ModelError
from ...model.pool import ModelEntry, ModelPool
from ...model.ray_serve.backend import RayBackend
from ...model.remote.backend import RemoteBackend
from ...model.worker.supervisor import LocalBackend
from ...strategies import PipelineError, Registry
from ...strategies.plugins.loader import Source
from ..chat.metrics import Metrics
from ..chat.plugins import check_pipeline, log_failures
from ..chat.service import ChatService
from ..console import wants_colour
from ..discord.account import DiscordError, look_up_account
from ..discord.connection import DiscordBot
from ..tasks import Tasks
from ..terminal.inputs import Input, KeyboardInput, PipeInput
from ..terminal.outputs import JsonOutput, TextOutput
from ..terminal.session import ROOT, Terminal
from . import config_reload
from .monitoring import serve_monitoring

log = logging.getLogger(__name__)


def run(main: Coroutine[Any, Any, int]) -> None:
    """Run to the end and exit. A known problem is one line, and never a traceback."""

    async def until_terminated() -> int:
        if task := asyncio.current_task():
            _on_signals(task.cancel, signal.SIGTERM)
        return await main

    try:
        sys.exit(asyncio.run(until_terminated()))
    except (ConfigError, DiscordError, ModelError, PipelineError, StorageError) as error:
        sys.exit(f"samplecord: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
    except (asyncio.CancelledError, BrokenPipeError):
        sys.exit(0)


def make_backend(
    table: ModelConfig, keys: Mapping[str, str], metrics: Metrics, sources: Sequence[Source]
) -> Backend:
    if table.kind == "local":
        return LocalBackend(table, sources, metrics.count_restart)
    if table.kind == "ray":
        return RayBackend(table, sources, metrics.count_restart)
    return RemoteBackend(table, keys.get(table.api_key_env or ""))


def make_pool(config: Config, registry: Registry, metrics: Metrics) -> ModelPool:
    keys = take_keys(config)
    listings = {
        name: ModelEntry(
            functools.partial(make_backend, table, keys, metrics),
            table.kind,
            # A folder's path is the operator's business.
            Path(table.model).name if Path(table.model).is_absolute() else table.model,
            table.context_tokens,
        )
        for name, table in config.all_models().items()
    }
    return ModelPool(listings, config.max_loaded_models, registry.sources)


@contextlib.asynccontextmanager
async def open_service(
    sources: ConfigSources, config: Config, front_end: str
) -> AsyncIterator[ChatService]:
    """The quick checks come first, so that a mistake is reported before a long download."""
    registry = Registry.discover(config.plugins, config.plugins_dir)
    log_failures(registry)
    check_pipeline(config, registry)
    async with contextlib.AsyncExitStack() as stack:
        storage = Storage(config.data_dir, front_end)
        stack.push_async_callback(storage.close)
        metrics = Metrics()
        models = make_pool(config, registry, metrics)
        stack.push_async_callback(models.aclose)
        service = ChatService(config, storage, registry, models, metrics)
        await stack.enter_async_context(serve_monitoring(service))
        if sys.stderr.isatty():
            log.info("Loading %s…", config.model)
        async with models.use(models.default) as backend:
            info = backend.info
        stack.push_async_callback(service.close)
        await config_reload.tidy(service)
        tasks = Tasks()
        stack.push_async_callback(tasks.cancel)
        tasks.spawn(config_reload.follow_config(service, sources))
        tasks.spawn(config_reload.tidy_regularly(service))
        log.info(
            "%s is ready on %s, with %d tokens of context.",
            info.name,
            info.device,
            info.context_tokens,
        )
        yield service


@contextlib.asynccontextmanager
async def open_model(config: Config, registry: Registry) -> AsyncIterator[Backend]:
    """The default model alone, with no database."""
    async with (
        contextlib.aclosing(make_pool(config, registry, Metrics())) as models,
        models.use(models.default) as backend,
    ):
        yield backend


async def serve_discord(sources: ConfigSources, config: Config, token: str) -> int:
    account = await look_up_account(token)
    async with open_service(sources, config, "discord") as service:
        shutdown = asyncio.Event()
        _on_signals(shutdown.set, signal.SIGTERM, signal.SIGINT)
        bot = DiscordBot(service, token, account)
        service.is_connected = lambda: bot.client is not None and bot.client.is_ready()
        await bot.run(shutdown)
    return 0


async def serve_terminal(sources: ConfigSources, config: Config, json_stream: TextIO | None) -> int:
    async with open_service(sources, config, "terminal") as service:
        await service.storage.turns.interrupt_pending(ROOT)
        output = JsonOutput(json_stream) if json_stream else TextOutput(sys.stdout, wants_colour())
        service.is_connected = lambda: True
        terminal = Terminal(service, output)
        source: Input
        if not json_stream and sys.stdin.isatty() and sys.stdout.isatty():
            print("Type a message, or /help. Tab completes commands, and Ctrl-D leaves.")
            source = KeyboardInput(await service.storage.typed_lines.all(), terminal.complete)
        else:
            source = PipeInput()
        await terminal.run(source)
    return 0


def _on_signals(action: Callable[[], object], *numbers: signal.Signals) -> None:
    # Not loop.add_signal_handler, which Windows lacks.
    loop = asyncio.get_running_loop()
    for number in numbers:
        signal.signal(number, lambda *_: loop.is_closed() or loop.call_soon_threadsafe(action))
