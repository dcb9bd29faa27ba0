"""What a backend is asked. Plain data, so that it can cross to another process as JSON."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from ..config.language import Language, current_language
from ..config.pictures import Picture
from ..strategies.route import Route
from .parts import Content, pictures_in, text_in

# Pairs of a name and a text.
Named = tuple[tuple[str, str], ...]
# Raw text, or its token ids.
RawText = str | tuple[int, ...]

# The most alternatives that a request can get with each token.
MOST_LOGPROBS = 20


@dataclass(frozen=True)
class Note:
    """Background for the model, such as an entry of a lorebook. It stands before a message."""

    text: str
    # If its message is dropped, a needed note moves to the last one. Any other is dropped too.
    is_needed: bool = True
    # For the caller to know it by. The model does not see it.
    key: str = ""


@dataclass(frozen=True)
class Extras:
    """What a prompt had room for, of the parts that it can do without."""

    # How many of the request's examples, from the first.
    examples: int = 0
    has_notes: bool = False


@dataclass(frozen=True)
class Message:
    """One message of a conversation."""

    role: Literal["system", "user", "assistant"]
    content: Content
    # Who wrote it: an id that tells people apart, and the name that the model sees.
    author: str = ""
    speaker: str = ""
    # If it quotes one of the messages before it: how many back, and its content with that quote
    # in full. The model gets this when the quoted message is not in the prompt.
    quote_distance: int = 0
    with_whole_quote: Content = ""
    notes: tuple[Note, ...] = ()
    # The assistant wrote it unasked, so a prompt may begin with it.
    is_greeting: bool = False

    @property
    def text(self) -> str:
        """Its words, without its pictures."""
        return text_in(self.content)

    @property
    def pictures(self) -> list[Picture]:
        return pictures_in(self.content)


@dataclass(frozen=True, kw_only=True)
class Request:
    """All that a backend needs to generate one reply."""

    conversation: str
    messages: tuple[Message, ...] = ()
    # Text to continue, in place of the system prompt and messages. It gets no template and is
    # never trimmed, control tokens in it are obeyed, and all of the reply is its answer.
    prompt: RawText | None = None
    pipeline: str
    seed: int
    max_tokens: int
    system: str = ""
    # Texts that follow the system prompt. They are dropped before any message is.
    examples: tuple[str, ...] = ()
    # Instructions that follow the last message.
    postscript: str = ""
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
    # Report the model's log-probability of each token, with this many alternatives.
    logprobs: int | None = None
    # Report those of the prompt's tokens, with as many alternatives.
    prompt_logprobs: bool = False
    # Keep the reply's logits, for a `Redraw`.
    keep_logits: bool = False
    # Whether a model that can reason before it answers does so. None leaves it to the model.
    thinking: bool | None = None
    # The local time in ISO format, for a template that prints the date. Empty is the present.
    asked_at: str = ""
    # If false, no message's `with_whole_quote` is used.
    whole_quotes: bool = True
    # How the prefix was found, so that its tokens get the draws that they had then.
    route: Route = field(default_factory=Route)
    # The language of its failures: by default, that of whoever builds it.
    language: Language = field(default_factory=current_language)
    # What the pipeline's @names stand for.
    files: Named = ()
    secrets: Named = field(default=(), repr=False)


@dataclass(frozen=True)
class Redraw:
    """Asks what a pipeline would draw from the logits of a reply that is already written."""

    # The request that made the reply, with the pipeline and the seed to try.
    request: Request
    token_ids: tuple[int, ...]
    route: Route = field(default_factory=Route)
    # The token to trace. None looks for the first one that would change.
    index: int | None = None


def split_system(messages: Sequence[Message]) -> tuple[str, tuple[Message, ...]]:
    """A request's `system` and `messages`, from messages that may begin with a system prompt."""
    if messages and messages[0].role == "system" and messages[0].text:
        return messages[0].text, tuple(messages[1:])
    return "", tuple(messages)
