"""Deletes the turns that have passed the retention period, and erases what deletions leave."""

import asyncio
import contextlib
import time

from ...config.storage.database import StorageError
from .app import App

_HOUR = 3600
_RETRY_SECONDS = 60


async def expire_regularly(app: App) -> None:
    while True:
        await asyncio.sleep(min(_HOUR, _retention_seconds(app) or _HOUR))
        await expire(app)


async def retry_deletions_regularly(app: App) -> None:
    while True:
        await asyncio.sleep(_RETRY_SECONDS)
        await app.chat.conversations.retry_deletions()


async def expire(app: App) -> None:
    app.chat.replayer.explanations.expire()
    # The database logs its own failures, and the next round tries again.
    with contextlib.suppress(StorageError):
        if seconds := _retention_seconds(app):
            await app.chat.conversations.delete_older_than(time.time() - seconds)
    await app.storage.database.rewrite()


def _retention_seconds(app: App) -> float:
    return app.config.current.retention_days * 24 * _HOUR
