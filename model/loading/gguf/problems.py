"""The ways in which a GGUF file cannot be used."""

from ....config.language import tr
from ....strategies.errors import clip


class FileError(Exception):
    """A file cannot run at all. The message goes on from its name, as in "is empty."."""


class DamagedError(FileError):
    """A file contradicts itself or the format."""

    def __init__(self, cause: str) -> None:
        super().__init__(
            tr("is damaged: {cause}. Download it again, or choose another file.", cause=cause)
        )


class NoFastPathError(Exception):
    """Only llama.cpp may be able to run a file. The message says why, as in "it has experts"."""


def quoted(value: object) -> str:
    """A value from a file, made fit for one line of a terminal."""
    return repr(clip(value, 60)) if isinstance(value, str) else clip(repr(value), 60)
