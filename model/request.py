"""What a backend is asked. Plain data, so that it can cross to another process as JSON."""

from dataclasses import dataclass, field
from typing import Literal

from ..strategies.route import Route

# Pairs of a name and a text.
Named = tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class Message:
    """One message of a conversation."""

    role: Literal["user", "assistant"]
    text: str
    # Who wrote it: an id that tells people apart, and the name that the model sees.
    author: str = ""
    speaker: str = ""
    # If it quotes one of the messages before it: how many back, and its text with that quote
    # in full. The model gets this text when the quoted message is not in the prompt.
    quote_distance: int = 0
    with_whole_quote: str = ""


@dataclass(frozen=True, kw_only=True)
class Request:
    """All that a backend needs to generate one reply."""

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
    # Drop the oldest messages if they do not fit. If false, the request fails with CONTEXT_FULL.
    trim: bool = True
    # Label speakers, merge turns of one role, stop at a speaker's label and strip a leading one.
    # If false, the messages reach the chat template or the remote server as they are given.
    label_speakers: bool = True
    # Report what each step does at each token, those of the prefix too.
    trace: bool = False
    # Whether a model that can reason before it answers does so. None leaves it to the model.
    thinking: bool | None = None
    # The local time in ISO format, for a template that prints the date. Empty is the present.
    asked_at: str = ""
    # If false, no message's `with_whole_quote` is used.
    whole_quotes: bool = True
    # How the prefix was found, so that its tokens get the draws that they had then.
    route: Route = field(default_factory=Route)
    # What the pipeline's @names stand for.
    files: Named = ()
    secrets: Named = field(default=(), repr=False)
