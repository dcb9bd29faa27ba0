"""Server-sent events, and the time limit on a client that does not read what it is sent."""

import asyncio
import contextlib
import json
from collections.abc import AsyncIterator
from typing import Any

from aiohttp import web

WRITE_SECONDS = 30


class EventStream(web.StreamResponse):
    """A response of `data:` lines. A handler opens it, sends to it and returns it.

    An error that the handler raises after `open` reaches the client as a last event.
    """

    def __init__(self, request: web.Request) -> None:
        # The second header tells nginx to pass each event on at once.
        super().__init__(headers={"Content-Type": "text/event-stream", "X-Accel-Buffering": "no"})
        self._request = request

    @classmethod
    async def open(cls, request: web.Request) -> "EventStream":
        stream = cls(request)
        await stream.begin()
        return stream

    async def begin(self) -> None:
        """Send the headers, unless they are sent. After that the status cannot change."""
        self._request[OPEN_STREAM] = self
        await self.prepare(self._request)

    async def send(self, value: Any) -> None:
        """Send a value as JSON."""
        await self.send_line(json.dumps(value, separators=(",", ":"), allow_nan=False))

    async def send_line(self, line: str) -> None:
        async with writing_to(self._request):
            await self.write(f"data: {line}\n\n".encode())


OPEN_STREAM = web.RequestKey("stream", EventStream)


@contextlib.asynccontextmanager
async def writing_to(request: web.Request) -> AsyncIterator[None]:
    """Drop the connection, and raise ConnectionResetError, if a write stalls for too long."""
    try:
        async with asyncio.timeout(WRITE_SECONDS):
            yield
    except TimeoutError:
        if request.transport:
            request.transport.abort()
        raise ConnectionResetError("The client has stopped reading.") from None
