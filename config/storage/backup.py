"""Copies the database, also while a bot is writing to it."""

import contextlib
import datetime
import sqlite3
import tempfile
from pathlib import Path

from ..language import tr
from .database import FILE_NAME, StorageError


def back_up(data_dir: Path, target: Path) -> Path:
    """Copy the database to a new file, or into a folder under a dated name. Returns the path."""
    source = data_dir / FILE_NAME
    if not source.is_file():
        raise StorageError(
            tr(
                "There is no database in {data_dir}. Give its folder with --data-dir.",
                data_dir=data_dir,
            )
        )
    if target.is_dir():
        target /= f"samplecord-{datetime.datetime.now():%Y%m%d-%H%M%S}.db"
    if target.exists():
        raise StorageError(
            tr("{target} exists, and a backup replaces nothing. Give another name.", target=target)
        )
    try:
        # The copy gets its name only once it is whole.
        with tempfile.TemporaryDirectory(".partial", dir=target.parent) as folder:
            partial = Path(folder, FILE_NAME)
            partial.touch(mode=0o600)
            with contextlib.closing(sqlite3.connect(source)) as connection:
                connection.execute("PRAGMA synchronous=FULL")
                # One consistent snapshot, without the unused space that may hold deleted text.
                connection.execute("VACUUM INTO ?", (str(partial),))
            partial.replace(target)
    except (OSError, sqlite3.Error) as error:
        reason = getattr(error, "strerror", None) or error
        raise StorageError(
            tr(
                "The backup to {target} failed ({reason}). Check the folder and its free space.",
                target=target,
                reason=reason,
            )
        ) from error
    return target
