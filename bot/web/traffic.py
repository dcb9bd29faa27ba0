"""The requests in progress: how many there may be, how often they may come, and how they end."""

import asyncio
import contextlib
import math
import time

from aiohttp import web
from aiohttp.typedefs import Handler

from ...config.schema import LiveConfig
from .errors import WebError, as_web_error
from .guards import is_public
from .streams import OPEN_STREAM, writing_to

MAX_OPEN_REQUESTS = 128


class Traffic:
    """Limits the requests that have the right key, so that no other can use up their share."""

    def __init__(self, config: LiveConfig) -> None:
        self._config = config
        self._deadlines: set[asyncio.Timeout] = set()
        # A leaky bucket: the requests that count against the rate, and when that was worked out.
        self._recent = 0.0
        self._counted_at = time.monotonic()

    @web.middleware
    async def limit(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if is_public(request):
            return await handler(request)
        if len(self._deadlines) >= MAX_OPEN_REQUESTS:
            raise WebError(f"The server takes {MAX_OPEN_REQUESTS} requests at once.", 429)
        self._count()
        deadline = asyncio.timeout(None)
        try:
            async with deadline:
                self._deadlines.add(deadline)
                return await _delivered(request, await handler(request))
        except TimeoutError:
            if deadline.expired():
                raise WebError("The server is shutting down.", 503) from None
            raise
        finally:
            self._deadlines.discard(deadline)

    def end_within(self, seconds: float) -> None:
        """End the open requests with an error, unless they finish in this time."""
        for deadline in self._deadlines:
            deadline.reschedule(asyncio.get_running_loop().time() + seconds)

    def _count(self) -> None:
        per_minute, now = self._config.current.web_requests_per_minute, time.monotonic()
        if not per_minute:
            return
        self._recent = max(0, self._recent - (now - self._counted_at) * per_minute / 60)
        self._counted_at = now
        excess = self._recent + 1 - per_minute
        if excess > 0:
            raise WebError(
                f"The server takes {per_minute} requests a minute (web_requests_per_minute).",
                429,
                code="rate_limit_exceeded",
                headers={"Retry-After": str(math.ceil(excess * 60 / per_minute))},
            )
        self._recent += 1


@web.middleware
async def answer_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Turn any error into JSON: a response, or the last event of a stream that has begun."""
    try:
        return await handler(request)
    except Exception as error:
        if request.transport is None or request.transport.is_closing():
            # Nobody is left to answer. aiohttp ends a handler whose client is gone in this way.
            raise asyncio.CancelledError from error
        refusal = as_web_error(error, request)
    if OPEN_STREAM not in request:
        return refusal.as_response()
    with contextlib.suppress(ConnectionError):
        await request[OPEN_STREAM].send(refusal.as_json())
    return request[OPEN_STREAM]


async def _delivered(request: web.Request, response: web.StreamResponse) -> web.StreamResponse:
    """Send a whole body here, where it counts as open. aiohttp would wait for it without limit."""
    if isinstance(response, web.Response):
        async with writing_to(request):
            await response.prepare(request)
            await response.write_eof()
    return response
