"""Hosts a generator on a thread of its own, so that callers need no event loop and may have one."""

import asyncio
import contextlib
import dataclasses
import threading
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Future
from typing import Any, TypeVar

from ...config.schema import Config
from ...strategies.plugins.loader import Source
from ..errors import ErrorCode, RequestError
from ..events import Failed, ModelInfo, Text
from ..factory import open_generator
from ..generator import Generator, Requester
from ..request import RawText, Request
from .arguments import Order, in_batch
from .reply import Reply, reply_from

Result = TypeVar("Result")


class Session:
    """One loaded model. Its coroutines run on its own thread, through `submit`."""

    generator: Generator
    _places: asyncio.Semaphore

    def __init__(self, config: Config, sources: Sequence[Source]) -> None:
        # Done once the model has loaded or failed to.
        self.loaded: Future[ModelInfo] = Future()
        self._loop = asyncio.new_event_loop()
        self._main = self._loop.create_task(self._serve(config, sources))
        self._tasks: set[asyncio.Task[Any]] = set()
        self._lock = threading.Lock()
        self._is_closed = False
        # A daemon, or the interpreter would wait for it before the exit handler that closes it.
        self._thread = threading.Thread(target=self._run, name="samplecord", daemon=True)
        self._thread.start()

    def submit(self, work: Callable[[], Awaitable[Result]]) -> Future[Result]:
        """Start work from any thread. Cancelling the future stops it."""
        with self._lock:
            if self._is_closed:
                raise _closed()
            if not self._thread.is_alive():
                raise RequestError(
                    "A forked process cannot use its parent's model. Load one in that process.",
                    ErrorCode.UNAVAILABLE,
                )
            return asyncio.run_coroutine_threadsafe(self._tracked(work), self._loop)

    def close(self) -> None:
        """End all work and the worker process."""
        with self._lock:
            if not self._is_closed:
                self._is_closed = True
                # The loop has closed already if the model did not load.
                with contextlib.suppress(RuntimeError):
                    self._loop.call_soon_threadsafe(self._main.cancel)
        # The garbage collector may call this on any thread.
        if threading.current_thread() is not self._thread:
            self._thread.join()

    async def reply(self, order: Order, show: Callable[[str], None] = lambda text: None) -> Reply:
        """Run an order to its end. `show` gets the answer as it comes."""
        self.generator.require_fit(_whole_prompt(order.request))
        async with self._places:
            prefix = (await self.generator.tokenize(order.prefix)).ids if order.prefix else ()
            request = dataclasses.replace(order.request, prefix=prefix)
            stream = self.generator.generate(request, Requester("python", request.conversation))
            events = []
            async with contextlib.aclosing(stream):
                async for event in stream:
                    events.append(event)
                    if isinstance(event, Text):
                        show(event.text)
                    elif isinstance(event, Failed):
                        raise RequestError(event.message, event.code, event.step)
        return reply_from(request, events)

    async def replies(self, orders: Sequence[Order], return_errors: bool) -> list[Any]:
        """Run orders side by side. Unless errors are returned, the first one stops the rest."""

        async def outcome(index: int, order: Order) -> Reply | RequestError:
            try:
                return await self.reply(order)
            except RequestError as error:
                if return_errors:
                    return error
                raise in_batch(index, error) from None

        tasks = [asyncio.create_task(outcome(*pair)) for pair in enumerate(orders)]
        try:
            return await asyncio.gather(*tasks)
        finally:
            await _cancel(tasks)

    def _run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(asyncio.wait([self._main]))

    async def _serve(self, config: Config, sources: Sequence[Source]) -> None:
        try:
            async with (
                open_generator(config, sources) as self.generator,
                self.generator.models.use(self.generator.models.default) as backend,
            ):
                # The rest wait here, so that a batch of any size never finds the queue full.
                self._places = asyncio.Semaphore(backend.info.max_concurrent)
                self.loaded.set_result(backend.info)
                try:
                    await asyncio.Future()
                finally:
                    await _cancel(list(self._tasks))
        except Exception as error:
            if self.loaded.done():
                raise
            self.loaded.set_exception(error)

    async def _tracked(self, work: Callable[[], Awaitable[Result]]) -> Result:
        task = asyncio.ensure_future(work())
        self._tasks.add(task)
        try:
            return await task
        except asyncio.CancelledError:
            if self._is_closed:
                raise _closed() from None
            raise
        finally:
            self._tasks.discard(task)


def wait_for(future: Future[Result]) -> Result:
    """The future's result. If the wait is interrupted, as by Ctrl-C, the work stops."""
    try:
        return future.result()
    finally:
        future.cancel()


async def _cancel(tasks: Sequence[asyncio.Task[Any]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


def _whole_prompt(request: Request) -> RawText:
    if request.prompt is not None:
        return request.prompt
    return request.system + "".join(message.text for message in request.messages)


def _closed() -> RequestError:
    return RequestError("The model is closed. Load it again.", ErrorCode.UNAVAILABLE)
