"""Deletes the turns that have passed the retention period."""

import asyncio
import contextlib
import time

from ...config.storage.database import StorageError
from .app import App

_HOUR = 3600


async def expire_regularly(app: App) -> None:
    while True:
        await asyncio.sleep(min(_HOUR, _retention_seconds(app) or _HOUR))
        await expire(app)


async def expire(app: App) -> None:
    app.chat.replayer.explanations.expire()
    # The database logs its own failures, and the next round tries again.
    with contextlib.suppress(StorageError):
        if seconds := _retention_seconds(app):
            await app.chat.conversations.delete_older_than(time.time() - seconds)
        await app.storage.database.erase_deleted(thoroughly=True)


def _retention_seconds(app: App) -> float:
    return app.config.current.retention_days * 24 * _HOUR
