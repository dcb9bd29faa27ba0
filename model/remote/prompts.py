"""The turns that a server is sent. Its tokenizer is not at hand, so sizes are estimates."""

import dataclasses
import math
import re

from ...config.language import tr
from ..errors import RequestError
from ..prompt.extras import limited_to
from ..prompt.speakers import Transcript, transcribe
from ..prompt.trimming import fit_prompt, possible_starts
from ..request import Request

# English has over 4 bytes to a token, code and Chinese about 3.
_BYTES_PER_TOKEN = 3.5
_TOKENS_PER_TURN = 5
# The first character of a control token, in the spellings of the common model families.
_CONTROL_TOKEN = re.compile(
    r"<(?=[|｜]|\w+\|>|/?(?:s|bos|eos|think|tool_call|tool_response)>|(?:start|end)_of_\w+>|</?SYS>>)"
    r"|\[(?=/?(?:INST|SYSTEM_PROMPT|TOOL_[A-Z]+|AVAILABLE_TOOLS)\])"
)
_ZERO_WIDTH_SPACE = "\u200b"


def estimate_tokens(prompt: Transcript) -> int:
    sizes = (len(turn["content"].encode(errors="replace")) for turn in prompt.turns)
    return sum(math.ceil(size / _BYTES_PER_TOKEN) + _TOKENS_PER_TURN for size in sizes)


def build_prompt(request: Request, window: int) -> Transcript:
    try:
        return fit_prompt(request, window, _prompt, estimate_tokens)
    except RequestError as error:
        message = str(error).replace(tr("too long: "), tr("too long: about "))
        raise RequestError(message, error.code) from None


def shorten_prompt(request: Request, refused: Transcript) -> Transcript | None:
    """The prompt without its examples, or else without the older half of its messages.

    None if only the last message is left.
    """
    request = limited_to(request, dataclasses.replace(refused.extras, examples=0))
    if refused.extras.examples:
        return _prompt(request, refused.start)
    later = [start for start in possible_starts(request) if start > refused.start]
    return _prompt(request, later[len(later) // 2]) if later else None


def fold_system(turns: list[dict[str, str]]) -> list[dict[str, str]]:
    """The turns with the system prompt in the first message, for a template that refuses it."""
    system, first, *rest = turns
    return [first | {"content": f"{system['content']}\n\n{first['content']}"}, *rest]


def can_fold_system(request: Request) -> bool:
    # Without labels, the messages are promised to reach the server as they are given.
    return bool(request.system and request.messages and request.label_speakers)


def _prompt(request: Request, start: int) -> Transcript:
    prompt = transcribe(request, start)
    if prompt.system:
        prompt.turns.insert(0, {"role": "system", "content": prompt.system})
    for turn in prompt.turns:
        # A server tokenizes the filled template whole, so a typed control token would be obeyed.
        turn["content"] = _CONTROL_TOKEN.sub(rf"\g<0>{_ZERO_WIDTH_SPACE}", turn["content"])
    return prompt
