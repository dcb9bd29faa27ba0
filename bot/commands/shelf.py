"""What presets and personas share: named things that a server keeps."""

from collections.abc import Iterable
from typing import Any

from ...config.storage.settings import Kind
from ...strategies.errors import clip, did_you_mean
from ..chat.errors import ChatError
from .command import Call

MOST_SAVED = 200


async def save(call: Call, kind: Kind, name: str, value: Any) -> bool:
    """Returns whether it replaced one of the same name."""
    store = call.service.storage.settings
    async with call.service.locks[call.location.server, kind]:
        saved = await store.saved(call.location, kind)
        if name not in saved and len(saved) >= MOST_SAVED:
            raise ChatError(f"A server may keep {MOST_SAVED} {kind}s. Delete one first.")
        await store.save(call.location, kind, name, value)
    return name in saved


async def delete(call: Call, kind: Kind, name: str) -> None:
    storage = call.service.storage
    if not await storage.settings.delete_saved(call.location, kind, name):
        raise unknown(kind, name, await storage.settings.saved(call.location, kind))
    await storage.database.erase_deleted()


def unknown(kind: Kind, name: str, known: Iterable[str]) -> ChatError:
    hint = did_you_mean(name, known) or f" /{kind} list shows them."
    return ChatError(f"There is no {kind} called {clip(name)}.{hint}")
