"""What a command gives back. It is all plain text: each front end escapes it in its own way."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Code:
    """Text to show exactly, such as a pipeline or someone's prompt."""

    text: str


@dataclass(frozen=True)
class Link:
    """A line that the front end itself made, and so may hold its markup."""

    text: str


@dataclass(frozen=True)
class File:
    name: str
    data: bytes


@dataclass(frozen=True)
class Form:
    """Text to edit, and then to submit as the only argument of another command."""

    title: str
    text: str
    command: str


class Answer:
    def __init__(
        self, *blocks: str | Code | Link, files: Sequence[File] = (), form: Form | None = None
    ) -> None:
        self.blocks = [block for block in blocks if block]
        self.files = files
        # Shown in place of the blocks where the front end can.
        self.form = form

    def __str__(self) -> str:
        return "\n".join(block if isinstance(block, str) else block.text for block in self.blocks)
