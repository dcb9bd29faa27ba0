"""Ownership of background tasks, and locks by key."""

import asyncio
import logging
import weakref
from collections.abc import Coroutine, Hashable
from typing import Any

log = logging.getLogger(__name__)


class Tasks:
    """A set of background tasks. Unlike in a TaskGroup, one's error is only logged."""

    def __init__(self) -> None:
        self._running: set[asyncio.Task[Any]] = set()

    def __len__(self) -> int:
        return len(self._running)

    def spawn(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._finished)
        return task

    async def wait(self, seconds: float) -> None:
        """Wait until time is up or no task is left, counting those spawned meanwhile."""
        loop = asyncio.get_running_loop()
        deadline = loop.time() + seconds
        while self._running and loop.time() < deadline:
            await asyncio.wait(self._running, timeout=deadline - loop.time())

    async def cancel(self) -> None:
        for task in self._running:
            task.cancel()
        await asyncio.gather(*self._running, return_exceptions=True)

    def _finished(self, task: asyncio.Task[Any]) -> None:
        self._running.discard(task)
        if not task.cancelled() and task.exception():
            log.error("A background task failed", exc_info=task.exception())


class Locks:
    """A lock for each key. It exists only while someone holds it or waits for it."""

    def __init__(self) -> None:
        self._locks = weakref.WeakValueDictionary[Hashable, asyncio.Lock]()

    def __getitem__(self, key: Hashable) -> asyncio.Lock:
        return self._locks.setdefault(key, asyncio.Lock())
