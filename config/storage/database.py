"""The SQLite file: opening it, migrating it, and running transactions off the event loop."""

import asyncio
import contextlib
import functools
import itertools
import logging
import sqlite3
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

from ..language import tr
from .location import Location
from .migrations import MIGRATIONS

log = logging.getLogger(__name__)

FILE_NAME = "samplecord.db"
# Starts a query in which `below` holds a location, given as the first value, and all within it.
WITH_BELOW = (
    "WITH RECURSIVE below (key) AS "
    "(SELECT ? UNION SELECT places.key FROM places JOIN below ON parent = below.key)"
)

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
AnyStore = TypeVar("AnyStore", bound="Store")


class StorageError(Exception):
    """A failure of the database. The message names the cause and the remedy, on one line."""


class Database:
    """The open database. It has one thread, so transactions run whole and in the order asked."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / FILE_NAME
        self.connection = _open(self.path)
        self._thread = ThreadPoolExecutor(1, "database")
        # An earlier run may have ended between a deletion and its rewrite.
        self._may_hold_remnants = True
        # Whether the last attempt to erase failed, as on a full disk.
        self.is_erasure_overdue = False

    async def run(self, work: Callable[[], Result], write: bool = True) -> Result:
        """Run `work` in a transaction. When this returns, the change is on disk."""
        return await self._on_thread(lambda: self._transact(work, write))

    async def erase_deleted(self) -> None:
        """Take deleted rows out of the files, and leave their remnants to the next `rewrite`.

        secure_delete zeroes a deleted row, and a checkpoint empties the write-ahead log. But when
        SQLite moves rows between pages, it can leave copies in their unused space.
        """

        def erase() -> None:
            self._may_hold_remnants = True
            self._empty_log()

        try:
            await self._on_thread(erase)
        except StorageError:
            self.is_erasure_overdue = True

    async def rewrite(self) -> bool:
        """Rewrite the file, if anything was deleted. Returns whether no deleted text is left.

        All other queries wait meanwhile, so deletions share one rewrite.
        """
        try:
            await self._on_thread(self._rewrite)
            self.is_erasure_overdue = False
        except StorageError:
            self.is_erasure_overdue = True
        return not self.is_erasure_overdue

    async def close(self) -> None:
        await self.rewrite()
        await self._on_thread(self.connection.close)
        self._thread.shutdown()

    async def _on_thread(self, work: Callable[[], Result]) -> Result:
        try:
            return await asyncio.get_running_loop().run_in_executor(self._thread, work)
        except sqlite3.Error as error:
            log.error("The database %s failed: %s", self.path, error)
            if getattr(error, "sqlite_errorname", "") in ("SQLITE_FULL", "SQLITE_IOERR_WRITE"):
                raise StorageError(
                    tr(
                        "The bot's disk is full, so this was not saved. Its operator must free "
                        "space."
                    )
                ) from error
            raise StorageError(
                tr("The bot's database failed ({error}). Try again.", error=error)
            ) from error

    def _transact(self, work: Callable[[], Result], write: bool) -> Result:
        self.connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
        with self.connection:
            return work()

    def _rewrite(self) -> None:
        if not self._may_hold_remnants:
            return
        # First, because it frees space. If even this fails, a rewrite would only fill the disk.
        self._empty_log()
        try:
            self.connection.execute("VACUUM")
        finally:
            self._empty_log()
        self._may_hold_remnants = False

    def _empty_log(self) -> None:
        if self.connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()["busy"]:
            raise sqlite3.OperationalError("another program is reading it, so its log stays")


class Store:
    """A group of queries. Its @reads and @writes methods are each one transaction."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def _execute(self, sql: str, *values: Any) -> sqlite3.Cursor:
        return self._database.connection.execute(sql, values)

    def _register(self, location: Location) -> None:
        """Record a location and its parents. In `whole_server`, one key stands twice."""
        for parent, key in itertools.pairwise([None, *dict.fromkeys(location.lineage)]):
            self._execute("INSERT OR IGNORE INTO places VALUES (?, ?)", key, parent)


class _Transaction:
    """A decorator that makes a Store's method a coroutine that runs it in one transaction."""

    def __init__(self, write: bool) -> None:
        self._write = write

    def __call__(
        self, method: Callable[Concatenate[AnyStore, Arguments], Result]
    ) -> Callable[Concatenate[AnyStore, Arguments], Coroutine[Any, Any, Result]]:
        async def run(store: AnyStore, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
            return await store._database.run(lambda: method(store, *args, **kwargs), self._write)

        functools.update_wrapper(run, method)
        return run


reads = _Transaction(write=False)
writes = _Transaction(write=True)


def _open(path: Path) -> sqlite3.Connection:
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not path.exists():
            path.touch(mode=0o600)
        with contextlib.ExitStack() as on_failure:
            connection = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
            on_failure.callback(connection.close)
            _prepare(connection, path)
            on_failure.pop_all()
    except (OSError, sqlite3.OperationalError) as error:
        raise unusable_folder(path.parent, error) from error
    except sqlite3.Error as error:
        raise StorageError(
            tr(
                "{path} is damaged ({error}). Restore a backup, or move it away to start afresh.",
                path=path,
                error=error,
            )
        ) from error
    return connection


def unusable_folder(folder: Path, error: Exception) -> StorageError:
    reason = getattr(error, "strerror", None) or error
    return StorageError(
        tr(
            "The data folder {folder} cannot be written ({reason}). Fix that, or choose another "
            "with --data-dir.",
            folder=folder,
            reason=reason,
        )
    )


def check_version(connection: sqlite3.Connection, path: Path) -> int:
    """The number of migrations that the file has had. A newer release's file is refused."""
    (version,) = connection.execute("PRAGMA user_version").fetchone()
    if version > len(MIGRATIONS):
        raise StorageError(
            tr(
                "{path} was written by a newer samplecord and is left untouched. Upgrade, or "
                "choose another folder with --data-dir.",
                path=path,
            )
        )
    return version


def _prepare(connection: sqlite3.Connection, path: Path) -> None:
    check_version(connection, path)
    connection.row_factory = sqlite3.Row
    for pragma in ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON", "secure_delete=ON"):
        connection.execute(f"PRAGMA {pragma}")
    connection.execute("BEGIN IMMEDIATE")
    with connection:
        # Read again under the lock, in case another process has just migrated it.
        version = check_version(connection, path)
        for number, script in enumerate(MIGRATIONS[version:], start=version + 1):
            for statement in script.split(";\n"):
                connection.execute(statement)
            connection.execute(f"PRAGMA user_version = {number}")
