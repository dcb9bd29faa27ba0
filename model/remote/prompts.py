"""The turns that a server is sent. Its tokenizer is not at hand, so sizes are estimates."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from ..errors import RequestError
from ..prompt.speakers import transcribe
from ..prompt.trimming import choose_start, possible_starts
from ..request import Message, Request

# English has over 4 bytes to a token, code and Chinese about 3.
_BYTES_PER_TOKEN = 3.5
_TOKENS_PER_TURN = 5
# The first character of a control token, in the spellings of the common model families.
_CONTROL_TOKEN = re.compile(
    r"<(?=[|｜]|\w+\|>|/?(?:s|bos|eos|think|tool_call|tool_response)>|(?:start|end)_of_\w+>|</?SYS>>)"
    r"|\[(?=/?(?:INST|SYSTEM_PROMPT|TOOL_[A-Z]+|AVAILABLE_TOOLS)\])"
)
_ZERO_WIDTH_SPACE = "\u200b"


@dataclass(frozen=True)
class RemotePrompt:
    turns: list[dict[str, str]]
    speakers: tuple[str, ...]
    # The index of the first of the request's messages that it holds.
    start: int

    @property
    def tokens(self) -> int:
        sizes = (len(turn["content"].encode(errors="replace")) for turn in self.turns)
        return sum(math.ceil(size / _BYTES_PER_TOKEN) + _TOKENS_PER_TURN for size in sizes)


def build_prompt(request: Request, window: int) -> RemotePrompt:
    try:
        start = choose_start(
            request,
            window,
            lambda start: _prompt(request.system, request.messages, start).tokens,
            lambda: _prompt(request.system, [Message("user", ".")], 0).tokens,
        )
    except RequestError as error:
        raise RequestError(
            str(error).replace("too long: ", "too long: about "), error.code
        ) from None
    return _prompt(request.system, request.messages, start)


def shorten_prompt(request: Request, refused: RemotePrompt) -> RemotePrompt | None:
    """Without the older half of its messages, or None if only the last one is left."""
    later = [start for start in possible_starts(request) if start > refused.start]
    return _prompt(request.system, request.messages, later[len(later) // 2]) if later else None


def _prompt(system: str, messages: Sequence[Message], start: int) -> RemotePrompt:
    transcript = transcribe(messages[start:])
    turns = [{"role": "system", "content": system}] if system else []
    turns += transcript.turns or [{"role": "user", "content": ""}]
    for turn in turns:
        # A server tokenizes the filled template whole, so a typed control token would be obeyed.
        turn["content"] = _CONTROL_TOKEN.sub(rf"\g<0>{_ZERO_WIDTH_SPACE}", turn["content"])
    return RemotePrompt(turns, transcript.speakers, start)
