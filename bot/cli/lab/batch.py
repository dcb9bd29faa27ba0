"""Many replies at once, for `sweep` and `eval`: the model's places, and a progress bar."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Iterable
from typing import TypeVar

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from ....config.language import tr
from ....model.generator import Generator

MOST_REPLIES = 100_000

_Result = TypeVar("_Result")


class Batch:
    """Lets as many replies run as the model has places for. Enter `progress` to show the bar."""

    def __init__(self, generator: Generator, total: int, done: int = 0) -> None:
        self.places = generator.models.max_concurrent(generator.models.default)
        # Replies that take several places make the others wait, and none may find the queue full.
        generator.queue.capacity = self.places
        self._free = asyncio.Queue[int]()
        for number in range(self.places):
            self._free.put_nowait(number)
        columns = (*Progress.get_default_columns(), MofNCompleteColumn())
        self.progress = Progress(*columns, console=Console(stderr=True))
        self._bar = self.progress.add_task(tr("Replies"), total=total, completed=done)

    @contextlib.asynccontextmanager
    async def place(self) -> AsyncIterator[int]:
        """Wait for a free place, and give its number."""
        number = await self._free.get()
        try:
            yield number
        finally:
            self._free.put_nowait(number)

    def advance(self) -> None:
        self.progress.advance(self._bar)


async def gather(replies: Iterable[Awaitable[_Result]]) -> list[_Result]:
    """Wait for all the replies. A failure cancels the rest, which would start the model again."""
    tasks = [asyncio.ensure_future(reply) for reply in replies]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
