"""Copies the database, also while a bot is writing to it."""

import contextlib
import datetime
import os
import sqlite3
import tempfile
from pathlib import Path

from .database import FILE_NAME, StorageError


def back_up(data_dir: Path, target: Path) -> Path:
    """Into a new file, or into a folder under a dated name. Returns the copy's path."""
    source = data_dir / FILE_NAME
    if not source.is_file():
        raise StorageError(f"There is no database in {data_dir}. Give its folder with --data-dir.")
    if target.is_dir():
        target /= f"samplecord-{datetime.datetime.now():%Y%m%d-%H%M%S}.db"
    if target.exists():
        raise StorageError(f"{target} exists, and a backup replaces nothing. Give another name.")
    try:
        # Under another name until it is whole. mkstemp makes it private.
        descriptor, partial = tempfile.mkstemp(".partial", dir=target.parent)
        os.close(descriptor)
        try:
            _copy(source, partial)
            Path(partial).replace(target)
        finally:
            Path(partial).unlink(missing_ok=True)
    except (OSError, sqlite3.Error) as error:
        reason = getattr(error, "strerror", None) or error
        raise StorageError(
            f"The backup to {target} failed ({reason}). Check the folder and its free space."
        ) from error
    return target


def _copy(source: Path, target: str) -> None:
    # One consistent snapshot, without the unused space that may still hold deleted text.
    with contextlib.closing(sqlite3.connect(source)) as connection:
        connection.execute("PRAGMA synchronous=FULL")
        connection.execute("VACUUM INTO ?", (target,))
