"""What a backend is asked. Plain data, so that it can cross to another process as JSON."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Message:
    role: Literal["user", "assistant"]
    text: str
    # Who wrote it: an id that tells people apart, and the name that the model sees.
    author: str = ""
    speaker: str = ""


@dataclass(frozen=True, kw_only=True)
class Request:
    conversation: str
    messages: tuple[Message, ...]
    pipeline: str
    seed: int
    max_tokens: int
    system: str = ""
    stop: tuple[str, ...] = ()
    bot_name: str = "Assistant"
    # Where the conversation's previous prompt began. While a prompt from there still fits, it is
    # kept, so that its start stays the same from turn to turn and can be cached.
    previous_start: int = 0
    # Tokens that the reply begins with, unsampled. They do not count against max_tokens.
    prefix: tuple[int, ...] = ()
    # False gives the prompt of exactly these messages, to make an earlier reply again.
    trim: bool = True
    # Report what each step does at each token, those of the prefix too.
    trace: bool = False
