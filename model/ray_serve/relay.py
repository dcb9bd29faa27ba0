# pyright: reportMissingImports=false
"""The link between the main process and the replicas. It runs in the gateway process."""

import asyncio
import dataclasses
import logging
import uuid
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import ray
from ray import serve
from ray.exceptions import RayActorError
from ray.serve.exceptions import BackPressureError, RayServeException

from ...config.language import speaking, tr
from ...config.servers import RayOptions
from ..errors import ErrorCode, ModelError
from ..events import Failed, Finished, ModelInfo
from ..request import Redraw, Request
from ..worker import protocol

log = logging.getLogger(__name__)


class StopSignals:
    """An actor that tells replicas of a Stop.

    Cancelling the call would lose the reply's tokens, and a second call would wait behind a full
    batch. Each job is waited for once and released once, in either order.
    """

    def __init__(self) -> None:
        self._events: defaultdict[int, asyncio.Event] = defaultdict(asyncio.Event)

    async def wait(self, job: int) -> None:
        await self._events[job].wait()
        del self._events[job]

    async def release(self, job: int) -> None:
        self._events[job].set()


class Relay:
    """Passes each request to a replica, and the responses back."""

    def __init__(
        self, options: RayOptions, plugins: protocol.Plugins, send: Callable[[bytes], None]
    ) -> None:
        self._options = options
        self._send = send
        self._stops: dict[int, asyncio.Event] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._use_plugins(plugins)
        try:
            self._handle: Any = serve.get_app_handle(options.application)
        except RayServeException:
            raise ModelError(
                f"Ray runs no application called {options.application}. "
                "Start it with `samplecord serve`."
            ) from None
        signals = ray.remote(StopSignals)
        # Every job in flight has a call waiting there, and a release must still get through.
        self._signals: Any = signals.options(
            num_cpus=0, max_restarts=-1, max_concurrency=10**6
        ).remote()

    async def describe(self) -> ModelInfo:
        options = self._options
        try:
            async with asyncio.timeout(options.wait_timeout):
                _, info = protocol.decode(await self._handle.describe.remote())
                await self._signals.__ray_ready__.remote()
        except Exception as error:
            raise ModelError(self._explain(error)) from None
        if info.name != options.model:
            raise ModelError(
                f"The application {options.application} runs {info.name}, not {options.model}. "
                "Restart `samplecord serve`, or give each model its own application."
            )
        # Counts replicas that are yet to come: Ray adds one only when it sees the requests.
        return dataclasses.replace(info, max_concurrent=info.max_concurrent * options.most_replicas)

    def take(self, job: int, request: protocol.WorkerRequest) -> None:
        if isinstance(request, protocol.Plugins):
            self._use_plugins(request)
        elif not isinstance(request, protocol.Stop):
            self._stops[job] = asyncio.Event()
            task = asyncio.create_task(self._run(job, request))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        elif job in self._stops:
            self._stops[job].set()

    def _use_plugins(self, plugins: protocol.Plugins) -> None:
        self._plugins = (protocol.encode(0, plugins), uuid.uuid4().hex)

    async def _run(self, job: int, request: protocol.WorkerRequest) -> None:
        stop = self._stops[job]
        began = asyncio.Event()
        stopped = self._signals.wait.remote(job)
        call = asyncio.create_task(self._call(job, request, stopped, began))
        call.add_done_callback(lambda _: stop.set())
        await stop.wait()
        self._signals.release.remote(job)
        if not began.is_set() and call.cancel():
            self._send(protocol.encode(job, Finished("cancelled", ())))
        await asyncio.gather(call, return_exceptions=True)
        del self._stops[job]

    async def _call(
        self, job: int, request: protocol.WorkerRequest, stopped: Any, began: asyncio.Event
    ) -> None:
        try:
            try:
                await self._stream(job, request, stopped, began)
            except RayActorError:
                if began.is_set():
                    raise
                # The router had not yet heard that this replica was gone.
                await self._stream(job, request, stopped, began)
        except Exception as error:
            with speaking(protocol.language_of(request)):
                failure = Failed(self._explain(error), ErrorCode.UNAVAILABLE)
            self._send(protocol.encode(job, failure))

    async def _stream(
        self, job: int, request: protocol.WorkerRequest, stopped: Any, began: asyncio.Event
    ) -> None:
        # One session goes to one replica, which is the one that has its prompt and logits.
        asked = request.request if isinstance(request, Redraw) else request
        session = asked.conversation if isinstance(asked, Request) else uuid.uuid4().hex
        handle = self._handle.options(method_name="handle", stream=True, session_id=session)
        lines = handle.remote(protocol.encode(job, request), *self._plugins, [stopped])
        try:
            async with asyncio.timeout(self._options.wait_timeout) as clock:
                async for line in lines:
                    clock.reschedule(None)
                    began.set()
                    self._send(line)
        except (TimeoutError, asyncio.CancelledError):
            lines.cancel()
            raise

    def _explain(self, error: Exception) -> str:
        if isinstance(error, BackPressureError):
            return tr("Every replica is busy. Please try again in a minute.")
        if isinstance(error, TimeoutError):
            return tr(
                "No replica was free within {wait_timeout:g} s. Try again.",
                wait_timeout=self._options.wait_timeout,
            )
        if isinstance(error, RayActorError):
            return tr("The replica that was writing this reply has stopped. Try again.")
        log.warning("A call to a replica failed", exc_info=error)
        return tr("The replicas could not be asked. The bot's log says why.")
