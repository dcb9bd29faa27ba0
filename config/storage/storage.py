"""The data folder, with all its stores."""

import time
from pathlib import Path

import filelock

from ..language import tr
from .characters import CharacterStore
from .database import Database, StorageError, Store, reads, unusable_folder, writes
from .deletion import Deletions
from .deliveries import DeliveryStore
from .duels import DuelStore
from .pictures import PictureStore
from .settings import SettingsStore
from .turns import TurnStore
from .versions import VersionStore

_TYPED_LINES_KEPT = 1000


class TypedLines(Store):
    """The terminal's input history. It is in the database so that deletion covers it too."""

    @reads
    def all(self) -> list[str]:
        return [row["line"] for row in self._execute("SELECT line FROM typed_lines ORDER BY id")]

    @writes
    def add(self, author: str, line: str) -> None:
        insert = "INSERT INTO typed_lines VALUES (NULL, ?, ?, ?)"
        newest = self._execute(insert, author, time.time(), line).lastrowid or 0
        self._execute("DELETE FROM typed_lines WHERE id <= ?", newest - _TYPED_LINES_KEPT)


class Storage:
    """The open data folder. A second front end of the same kind cannot open it meanwhile."""

    def __init__(self, folder: Path, front_end: str) -> None:
        self._lock = claim_folder(folder, front_end)
        try:
            self.database = Database(folder)
        except BaseException:
            self._lock.release()
            raise
        self.settings = SettingsStore(self.database)
        self.characters = CharacterStore(self.database)
        self.turns = TurnStore(self.database)
        self.pictures = PictureStore(self.database)
        self.versions = VersionStore(self.database)
        self.duels = DuelStore(self.database)
        self.deliveries = DeliveryStore(self.database)
        self.delete = Deletions(self.database)
        self.typed_lines = TypedLines(self.database)

    async def close(self) -> None:
        await self.database.close()
        self._lock.release()


def claim_folder(folder: Path, front_end: str) -> filelock.BaseFileLock:
    """Lock the folder for one front end. The system releases the lock when the process ends."""
    lock = filelock.FileLock(folder / f"{front_end}.lock", mode=0o600, thread_local=False)
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise StorageError(
            tr(
                "Another samplecord ({front_end}) is using the data folder {folder}. Stop it, or "
                "choose another folder with --data-dir.",
                front_end=front_end,
                folder=folder,
            )
        ) from None
    except OSError as error:
        raise unusable_folder(folder, error) from error
    return lock
