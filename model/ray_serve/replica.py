"""One replica: the embedded backend, with its supervised worker, inside a Serve deployment."""

import asyncio
import contextlib
import math
import os
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Sequence
from typing import Any

from ...config.servers import RayOptions
from ..errors import ModelError, RequestError
from ..events import Failed
from ..request import Request
from ..worker import protocol
from ..worker.supervisor import LocalBackend


class Replica:
    """Orders and answers cross as the worker's own lines, so none needs code of its own here."""

    # Serve awaits the constructor, and sends no request before it is done.
    async def __init__(self, options: RayOptions) -> None:
        # Each redraw would be a line in the log.
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
        threads = options.threads or math.ceil(options.cpus_per_replica)
        model = options.model_options().model_copy(update={"threads": threads})
        self._backend = LocalBackend(model, ())
        self._plugins_version = ""
        await self._backend.start()

    async def describe(self) -> bytes:
        return protocol.encode(0, self._backend.info)

    async def obey(
        self, line: bytes, plugins: bytes, version: str, stopped: Sequence[Awaitable[Any]]
    ) -> AsyncIterator[bytes]:
        """Each order brings its plugins, so a new replica needs no telling.

        `stopped` holds one reference, in a list because Ray would wait for a bare one.
        """
        job, order = protocol.decode(line)
        if version != self._plugins_version:
            self._plugins_version, (_, wanted) = version, protocol.decode(plugins)
            await self._backend.use_plugins(wanted.sources, wanted.switched_off)
        async with contextlib.aclosing(self._answers(order, stopped[0])) as answers:
            async for answer in answers:
                if isinstance(answer, Failed) and self._backend.switched_off:
                    yield protocol.encode(
                        0, protocol.Plugins((), tuple(self._backend.switched_off))
                    )
                yield protocol.encode(job, answer)

    async def check_health(self) -> None:
        """A worker that ends is restarted here. If that fails, Ray replaces the replica."""
        if self._backend.outage:
            raise ModelError(self._backend.outage)

    async def __del__(self) -> None:
        await self._backend.close()

    async def _answers(
        self, order: protocol.Order, stopped: Awaitable[Any]
    ) -> AsyncGenerator[protocol.Answer]:
        if not isinstance(order, Request):
            try:
                yield await self._backend.ask(order)
            except RequestError as error:
                yield Failed.from_error(error)
            return
        stop = asyncio.Event()
        # It also ends, with an error, if the bot has gone.
        watcher = asyncio.gather(stopped, return_exceptions=True)
        watcher.add_done_callback(lambda _: stop.set())
        async with contextlib.aclosing(self._backend.generate(order, stop)) as events:
            async for event in events:
                yield event
