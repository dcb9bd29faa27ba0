"""A server's characters."""

from ...config.storage.storage import Storage


class Characters:
    """Finds and keeps a server's characters."""

    def __init__(self, storage: Storage) -> None:
        self._store = storage.characters

    async def avatar(self, digest: str) -> bytes | None:
        """The PNG picture that an `Appearance` names, unless its character has been deleted."""
        return await self._store.avatar(digest)
