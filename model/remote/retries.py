"""When a request that failed is worth another try."""

import asyncio
import random
from collections.abc import Awaitable, Callable
from typing import TypeVar

from ...config.servers import RemoteOptions
from .server import ServerError

T = TypeVar("T")

_FIRST_PAUSE = 0.5


class Retries:
    def __init__(self, options: RemoteOptions) -> None:
        self._options = options
        self._made = 0

    async def call(self, ask: Callable[[], Awaitable[T]]) -> T:
        """For a question that has one answer, and no stream."""
        seconds = self._options.first_token_timeout
        while True:
            try:
                return await asyncio.wait_for(ask(), seconds)
            except TimeoutError:
                raise ServerError(f"The model's server gave no answer in {seconds:g} s.") from None
            except ServerError as error:
                await self.wait_or_raise(error)

    async def wait_or_raise(self, error: ServerError) -> None:
        longest = self._options.longest_retry_wait
        if not error.may_pass:
            raise error
        if error.retry_after > longest:
            raise ServerError(f"{error} It asks for a pause of {error.retry_after:,.0f} s.")
        if self._made >= self._options.retries:
            raise error
        # Spread out, so that replies that failed together do not return together.
        pause = _FIRST_PAUSE * 2**self._made * random.uniform(0.75, 1.25)
        self._made += 1
        await asyncio.sleep(max(error.retry_after, min(pause, longest)))
