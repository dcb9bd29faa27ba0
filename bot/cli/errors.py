"""The error with which a command refuses, which the program prints as one line."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from ...config.language import sentences, tr


class UsageError(Exception):
    """A command cannot do what was asked. The message names the cause and the remedy."""


@contextlib.contextmanager
def writing(path: Path, if_it_exists: str = "") -> Iterator[None]:
    """Turn a failure to write this file or folder into a UsageError."""
    try:
        yield
    except FileExistsError:
        remedy = if_it_exists or tr("Choose another name.")
        raise UsageError(sentences(tr("{path} exists and is kept.", path=path), remedy)) from None
    except OSError as error:
        raise UsageError(
            tr("{path} cannot be written: {strerror}.", path=path, strerror=error.strerror)
        ) from None
