"""A reply's text, piece by piece, for a `for` loop or an `async for` loop."""

import asyncio
import contextlib
import queue
import weakref
from collections.abc import Callable
from concurrent.futures import Future
from typing import Self

from .reply import Reply

# Starts a reply, given the function that takes each piece of its text.
Start = Callable[[Callable[[str], None]], Future[Reply]]


class _Stream:
    """A reply in progress. It stops when it is closed, or when nothing refers to it any more."""

    def __init__(self, start: Start, put: Callable[[str | None], None]) -> None:
        # Holds on to the model, which would close if nothing else referred to it.
        self._start = start
        self._has_ended = False
        self._future = start(put)
        self._future.add_done_callback(lambda _: put(None))
        weakref.finalize(self, self._future.cancel)

    @property
    def reply(self) -> Reply | None:
        """The whole reply, once it has ended. None until then, and if it was stopped or failed."""
        future = self._future
        has_reply = future.done() and not future.cancelled() and not future.exception()
        return future.result() if has_reply else None

    def close(self) -> None:
        self._has_ended = True
        self._future.cancel()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _end(self) -> None:
        """Raise the reply's error, the first time that its end is reached."""
        if not self._has_ended:
            self._has_ended = True
            self._future.result()


class Stream(_Stream):
    """An iterator over the pieces of a reply's text."""

    def __init__(self, start: Start) -> None:
        self._pieces = queue.SimpleQueue[str | None]()
        super().__init__(start, self._pieces.put)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> str:
        try:
            piece = None if self._has_ended else self._pieces.get()
        except BaseException:
            self.close()
            raise
        if piece is None:
            self._end()
            raise StopIteration
        return piece


class AsyncStream(_Stream):
    """An asynchronous iterator over the pieces of a reply's text."""

    def __init__(self, start: Start) -> None:
        loop = asyncio.get_running_loop()
        self._pieces = pieces = asyncio.Queue[str | None]()

        def put(piece: str | None) -> None:
            # The caller's loop may have closed, with the stream left behind.
            with contextlib.suppress(RuntimeError):
                loop.call_soon_threadsafe(pieces.put_nowait, piece)

        super().__init__(start, put)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> str:
        try:
            piece = None if self._has_ended else await self._pieces.get()
        except BaseException:
            self.close()
            raise
        if piece is None:
            self._end()
            raise StopAsyncIteration
        return piece

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.close()
