"""What the loader keeps in the user's cache folder, and how it knows that a file is stale."""

import hashlib
import logging
from collections.abc import Callable, Iterable
from pathlib import Path

import platformdirs
from filelock import FileLock

from ....strategies.errors import clip

log = logging.getLogger(__name__)


def cache_folder() -> Path:
    return platformdirs.user_cache_path("samplecord")


def digest(*facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:24]


def stamp(files: Iterable[Path], *facts: object) -> str:
    """Changes when one of the files is written, added or removed, or when a fact changes."""
    statuses = {path.resolve(): path.stat() for path in sorted(files)}
    return digest([(str(path), s.st_size, s.st_mtime_ns) for path, s in statuses.items()], *facts)


def store(path: Path, write: Callable[[Path], object]) -> bool:
    """Write a file whole or not at all. A cache that is full or read-only only costs time."""
    # One name under a lock, so that a start that was killed leaves nothing behind for good.
    partial = path.with_name("partial")
    try:
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        with FileLock(path.with_name("lock")):
            try:
                write(partial)
                partial.replace(path)
            finally:
                partial.unlink(missing_ok=True)
    # safetensors has an error of its own for a full disk.
    except Exception as error:
        log.warning("The next start will be as slow as this one: %s", clip(str(error), 200))
        return False
    return True
