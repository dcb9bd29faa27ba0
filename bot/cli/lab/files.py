"""The files that the lab's command-line tools read and write."""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path

from ....config.text import NotTextError, read_small_text
from .errors import LabError


def read_text(path: Path) -> str:
    """In whatever encoding it was saved. `-` is standard input."""
    try:
        with sys.stdin.buffer if str(path) == "-" else path.expanduser().open("rb") as file:
            return read_small_text(file)
    except OSError as error:
        raise LabError(f"{path} cannot be read: {error.strerror}.") from None
    except NotTextError as error:
        raise LabError(f"{path} {error}.") from None


def require_folder(path: Path) -> None:
    """Before the work, which may take long."""
    if not path.parent.is_dir() or path.is_dir():
        raise LabError(f"{path} cannot be written. Name a file in a folder that exists.")


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise LabError(f"{path} cannot be written: {error.strerror}.") from None
