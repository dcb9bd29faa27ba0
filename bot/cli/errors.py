"""The error with which a command refuses, which the program prints as one line."""

import contextlib
from collections.abc import Iterator
from pathlib import Path


class UsageError(Exception):
    """A command cannot do what was asked. The message names the cause and the remedy."""


@contextlib.contextmanager
def writing(path: Path, if_it_exists: str = "Choose another name.") -> Iterator[None]:
    """Turn a failure to write this file or folder into a UsageError."""
    try:
        yield
    except FileExistsError:
        raise UsageError(f"{path} exists and is kept. {if_it_exists}") from None
    except OSError as error:
        raise UsageError(f"{path} cannot be written: {error.strerror}.") from None
