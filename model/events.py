"""What a backend answers.

A reply is `Started`, any number of `Text` and `Reasoning`, then `Finished`. `WasReasoning` may
come once among them, and `Failed` can end it at any point. The queue puts `Queued` in front while
a request waits. A pipeline that ends in a population gives `Searching` until there is text.

A request may ask for more. `PromptLogprobs` follow `Started`. A token's `TokenTrace` and
`TokenLogprobs` come before the text that it completes. With a trace, each `Detour` comes too.
"""

from dataclasses import dataclass, field
from typing import Any, Literal

from ..strategies.logprobs import Logprob as Logprob
from ..strategies.logprobs import TokenLogprobs
from ..strategies.route import Detour, Route
from ..strategies.trace import TokenTrace
from .errors import ErrorCode, RequestError
from .request import Extras, Request

Finish = Literal["eos", "length", "stop", "cancelled"]


@dataclass(frozen=True, kw_only=True)
class ModelInfo:
    """The facts about a started model."""

    name: str
    revision: str
    device: str
    context_tokens: int
    # How many replies it works on at once.
    max_concurrent: int
    generation_config: dict[str, Any] = field(default_factory=dict)
    # False for a remote server, which gives only text: no token ids, prefix or explanation.
    has_logits: bool = True
    # The values of `Request.thinking` that it may heed.
    thinking_choices: tuple[bool, ...] = (True, False)
    # Why it runs on the CPU of a machine that has a GPU, with the remedy.
    gpu_problem: str = ""
    # The name of the forward pass and the format of the weights. A remote server tells neither.
    runner: str = ""
    weights: str = ""
    # How many pictures a prompt may have. 0 for a model that reads only text.
    max_pictures: int = 0


@dataclass(frozen=True)
class Queued:
    """The request waits, at this position in line, counted from 1."""

    position: int


@dataclass(frozen=True)
class Started:
    """The prompt is built and the reply begins.

    It comes again if a remote server refuses the prompt and gets a shorter one.
    """

    prompt_ids: tuple[int, ...]
    # The index of the first of the request's messages that fit.
    start: int
    # The reply's limit, which is below the request's when the window has less room.
    max_tokens: int
    # False if a quote in full left no room, so that quotes stayed short.
    whole_quotes: bool = True
    # How many of the model's `max_concurrent` places it takes.
    room: int = 1
    # The indexes in the pipeline of the steps that read a second context.
    companion_steps: tuple[int, ...] = ()
    # The pipeline as it runs, with its picker. A remote server tells none.
    pipeline: str = ""
    extras: Extras = field(default_factory=Extras)
    # How many pictures the prompt has. They are the last ones of its messages.
    pictures: int = 0


@dataclass(frozen=True)
class PromptLogprobs:
    """The log-probabilities of the prompt's next tokens."""

    tokens: tuple[TokenLogprobs, ...]


@dataclass(frozen=True)
class Text:
    """The next piece of the answer."""

    text: str


@dataclass(frozen=True)
class Reasoning:
    """The next piece of the model's reasoning."""

    text: str


@dataclass(frozen=True)
class WasReasoning:
    """All the `Text` so far was reasoning, as a closing mark with no opening one has shown."""


@dataclass(frozen=True)
class Searching:
    """A population is at work. There is no text until it has chosen a reply."""

    replies: int
    # The length of the longest so far.
    tokens: int


@dataclass(frozen=True)
class Finished:
    """The reply has ended, for the reason in `finish`."""

    finish: Finish
    token_ids: tuple[int, ...]
    cached_tokens: int = 0
    # The lengths of reply and prompt, from a backend that gives no ids.
    token_count: int = 0
    prompt_count: int = 0
    # With "length": the limit that it reached is `sampling_seconds`, and not that on tokens.
    out_of_time: bool = False
    route: Route = field(default_factory=Route)
    # The constraints under which the reply is not valid, because it was cut off.
    unsatisfied: tuple[str, ...] = ()


@dataclass(frozen=True)
class Failed:
    """The reply has ended in a failure. The message is for the person who asked."""

    message: str
    code: ErrorCode = ErrorCode.INTERNAL
    # The name of the step at fault, if there is one.
    step: str = ""

    @classmethod
    def from_error(cls, error: RequestError) -> "Failed":
        return cls(str(error), error.code, error.step)


@dataclass(frozen=True)
class Preview:
    """The prompt that a request would get."""

    text: str
    tokens: int
    start: int
    extras: Extras = field(default_factory=Extras)


@dataclass(frozen=True)
class Tokenized:
    """A text and its tokens."""

    ids: tuple[int, ...]
    text: str
    # Each token's bytes, in hexadecimal.
    spellings: tuple[str, ...]


@dataclass(frozen=True)
class Redrawn:
    """The token that a `Redraw` asked for or found. If none would change, there is none."""

    index: int | None
    trace: TokenTrace | None
    # False if a step might still take the changed token back.
    is_certain: bool = True


@dataclass(frozen=True)
class Usage:
    """How many tokens a reply read and wrote. A given prefix counts as neither."""

    prompt_tokens: int
    completion_tokens: int
    # How many of the prompt's were in the prefix cache.
    cached_tokens: int

    @classmethod
    def of(cls, request: Request, started: Started, finished: Finished) -> "Usage":
        read = len(started.prompt_ids) or finished.prompt_count
        written = max(0, len(finished.token_ids) - len(request.prefix)) or finished.token_count
        return cls(read, written, min(finished.cached_tokens, read))


Event = (
    Queued
    | Started
    | PromptLogprobs
    | Text
    | Reasoning
    | WasReasoning
    | Searching
    | TokenTrace
    | TokenLogprobs
    | Detour
    | Finished
    | Failed
)
