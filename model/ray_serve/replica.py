"""The Ray Serve deployment. It runs in a replica's process, which Ray starts."""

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
    """A LocalBackend with its own worker. Messages cross as lines of the worker's protocol."""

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

    async def handle(
        self, line: bytes, plugins: bytes, version: str, stopped: Sequence[Awaitable[Any]]
    ) -> AsyncIterator[bytes]:
        """The responses to one request. It brings its plugins, so a new replica has them too.

        `stopped` holds one reference, in a list because Ray would wait for a bare one.
        """
        job, request = protocol.decode(line)
        if version != self._plugins_version:
            self._plugins_version = version
            _, wanted = protocol.decode(plugins)
            await self._backend.use_plugins(wanted.sources, wanted.switched_off)
        async with contextlib.aclosing(self._responses(request, stopped[0])) as responses:
            async for response in responses:
                if isinstance(response, Failed) and self._backend.switched_off:
                    yield protocol.encode(
                        0, protocol.Plugins((), tuple(self._backend.switched_off))
                    )
                yield protocol.encode(job, response)

    async def check_health(self) -> None:
        """A worker that ends is restarted here. If that fails, Ray replaces the replica."""
        if self._backend.outage:
            raise ModelError(self._backend.outage)

    async def __del__(self) -> None:
        await self._backend.close()

    async def _responses(
        self, request: protocol.WorkerRequest, stopped: Awaitable[Any]
    ) -> AsyncGenerator[protocol.WorkerResponse]:
        if not isinstance(request, Request):
            try:
                yield await self._backend.ask(request)
            except RequestError as error:
                yield Failed.from_error(error)
            return
        stop = asyncio.Event()
        # It also ends, with an error, if the bot has gone.
        watcher = asyncio.gather(stopped, return_exceptions=True)
        watcher.add_done_callback(lambda _: stop.set())
        async with contextlib.aclosing(self._backend.generate(request, stop)) as events:
            async for event in events:
                yield event
