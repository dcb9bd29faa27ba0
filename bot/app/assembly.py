"""Starts the bot's parts, connects a front end to them, and runs until it ends."""

import asyncio
import contextlib
import logging
import signal
import socket
import sys
from collections.abc import AsyncIterator, Callable, Coroutine
from typing import Any, TextIO

from ...config.language import ENGLISH, speaking
from ...config.loader import ConfigError, ConfigSources
from ...config.schema import Config
from ...config.secrets import require_step_secrets
from ...config.storage.database import StorageError
from ...config.storage.storage import Storage
from ...model.errors import ModelError
from ...model.factory import open_generator
from ...strategies import PipelineError
from ..console import wants_colour
from ..discord.account import DiscordError, look_up_account
from ..discord.connection import DiscordBot
from ..sandbox.sandbox import Sandbox
from ..tasks import Tasks
from ..terminal.inputs import Input, KeyboardInput, PipeInput
from ..terminal.outputs import JsonOutput, TextOutput
from ..terminal.session import ROOT, Terminal
from ..web import server
from ..web.services import Services
from .app import App
from .config_reload import follow_config
from .monitoring import serve_monitoring
from .retention import expire, expire_regularly, retry_deletions_regularly

log = logging.getLogger(__name__)


def run(main: Coroutine[Any, Any, int], runner: asyncio.Runner | None = None) -> None:
    """Run to the end and exit. A known problem is one line, and never a traceback."""

    async def until_terminated() -> int:
        if task := asyncio.current_task():
            _on_signals(task.cancel, signal.SIGTERM)
        return await main

    try:
        sys.exit((runner or asyncio).run(until_terminated()))
    except (ConfigError, DiscordError, ModelError, PipelineError, StorageError) as error:
        sys.exit(f"samplecord: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
    except (asyncio.CancelledError, BrokenPipeError):
        sys.exit(0)


@contextlib.asynccontextmanager
async def open_app(sources: ConfigSources, config: Config, front_end: str) -> AsyncIterator[App]:
    """Starts everything below the front end, and stops it in reverse order."""
    async with contextlib.AsyncExitStack() as stack:
        sandbox = await stack.enter_async_context(contextlib.aclosing(Sandbox(config)))
        # The quick checks come first, so that a mistake is reported before a long download.
        require_step_secrets(config)
        await sandbox.load(config, must_fit=True)
        storage = Storage(config.data_dir, front_end)
        stack.push_async_callback(storage.close)
        plugins = sandbox.catalog.sources
        generator = await stack.enter_async_context(open_generator(config, plugins))
        app = App(config, storage, sandbox, generator)
        await stack.enter_async_context(serve_monitoring(app))
        if sys.stderr.isatty():
            log.info("Loading %s…", config.model)
        async with generator.models.use(generator.models.default) as backend:
            info = backend.info
        stack.push_async_callback(app.chat.replies.close)
        await expire(app)
        tasks = Tasks()
        stack.push_async_callback(tasks.cancel)
        # Their errors go to the log.
        with speaking(ENGLISH):
            tasks.spawn(follow_config(app, sources))
            tasks.spawn(expire_regularly(app))
            tasks.spawn(retry_deletions_regularly(app))
        ready = "%s is ready on %s, with %d tokens of context."
        if info.runner:
            ready += f" It runs on the {info.runner} forward pass, with {info.weights} weights."
        log.info(ready, info.name, info.device, info.context_tokens)
        yield app


async def serve_discord(sources: ConfigSources, config: Config, token: str) -> int:
    account = await look_up_account(token)
    async with contextlib.AsyncExitStack() as stack:
        listener = None
        if config.web_port:
            listener = stack.enter_context(server.listen(config.web_host, config.web_port))
        app = await stack.enter_async_context(open_app(sources, config, "discord"))
        shutdown = asyncio.Event()
        _on_signals(shutdown.set, signal.SIGTERM, signal.SIGINT)
        bot = DiscordBot(app.chat, app.commands, token, account)
        app.is_connected = lambda: bot.is_connected
        if listener:
            await stack.enter_async_context(_open_web(app, listener, bot))
        await bot.run(shutdown)
    return 0


async def serve_web(sources: ConfigSources, config: Config, port: int) -> int:
    with server.listen(config.web_host, port) as listener:
        async with open_app(sources, config, "web") as app:
            shutdown = asyncio.Event()
            _on_signals(shutdown.set, signal.SIGTERM, signal.SIGINT)
            app.is_connected = lambda: True
            async with _open_web(app, listener):
                await shutdown.wait()
    return 0


@contextlib.asynccontextmanager
async def _open_web(
    app: App, listener: socket.socket, bot: DiscordBot | None = None
) -> AsyncIterator[None]:
    services = Services(app.chat, app.commands, app.generator, bot.channels if bot else None)
    async with server.serve(listener, services) as address:
        print(address.announcement(), flush=True)
        yield


async def serve_terminal(sources: ConfigSources, config: Config, json_stream: TextIO | None) -> int:
    async with open_app(sources, config, "terminal") as app:
        await app.chat.deliveries.interrupt_pending(ROOT)
        output = JsonOutput(json_stream) if json_stream else TextOutput(sys.stdout, wants_colour())
        app.is_connected = lambda: True
        terminal = Terminal(app.chat, app.commands, output)
        source: Input
        if not json_stream and sys.stdin.isatty() and sys.stdout.isatty():
            terminal.greet()
            source = KeyboardInput(await app.chat.conversations.typed_lines(), terminal.complete)
        else:
            source = PipeInput()
        await terminal.run(source)
    return 0


def _on_signals(action: Callable[[], object], *numbers: signal.Signals) -> None:
    # Not loop.add_signal_handler, which Windows lacks.
    loop = asyncio.get_running_loop()
    for number in numbers:
        signal.signal(number, lambda *_: loop.is_closed() or loop.call_soon_threadsafe(action))
