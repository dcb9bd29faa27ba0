"""The turns that a server is sent. Its tokenizer is not at hand, so sizes are estimates."""

import dataclasses
import functools
import math
import re

from ...config.language import tr
from ..errors import RequestError
from ..parts import Content, Part, change_text, join, parts_of
from ..prompt.extras import limited_to
from ..prompt.speakers import Transcript, Turn, transcribe
from ..prompt.trimming import fit_prompt, possible_starts
from ..request import Request

# English has over 4 bytes to a token, code and Chinese about 3.
_BYTES_PER_TOKEN = 3.5
_TOKENS_PER_TURN = 5
# Models take from 64 to a few thousand tokens for a picture.
_PIXELS_PER_TOKEN = 1024
_FEWEST_PICTURE_TOKENS, _MOST_PICTURE_TOKENS = 64, 768
# The first character of a control token, in the spellings of the common model families.
_CONTROL_TOKEN = re.compile(
    r"<(?=[|｜]|\w+\|>|/?(?:s|bos|eos|think|tool_call|tool_response)>|(?:start|end)_of_\w+>|</?SYS>>)"
    r"|\[(?=/?(?:INST|SYSTEM_PROMPT|TOOL_[A-Z]+|AVAILABLE_TOOLS)\])"
)
# Likewise for the places of pictures, in the templates and in the servers themselves.
_PICTURE_TOKEN = re.compile(
    r"<(?=/?im(?:g|age)\w*>|__\w+__>|fake_token_around_image>|global-img>|row_\d+_col_\d+>|IMG_CONTEXT>)"
    r"|\[(?=img(?:-\d|\])|IMG(?:_BREAK|_END)?\])"
)
_ZERO_WIDTH_SPACE = "\u200b"


def estimate_tokens(prompt: Transcript) -> int:
    parts = (part for turn in prompt.turns for part in parts_of(turn["content"]))
    return sum(map(_estimate, parts)) + len(prompt.turns) * _TOKENS_PER_TURN


def as_shown(content: Content) -> str:
    """The content for a person to read, with a word for each picture."""
    return "".join(part if isinstance(part, str) else "[picture]" for part in parts_of(content))


def build_prompt(request: Request, window: int, max_pictures: int) -> Transcript:
    try:
        return fit_prompt(
            request, window, functools.partial(_prompt, max_pictures), estimate_tokens
        )
    except RequestError as error:
        message = str(error).replace(tr("too long: "), tr("too long: about "))
        raise RequestError(message, error.code) from None


def shorten_prompt(request: Request, refused: Transcript, max_pictures: int) -> Transcript | None:
    """The prompt without its examples, or else without the older half of its messages.

    None if only the last message is left.
    """
    request = limited_to(request, dataclasses.replace(refused.extras, examples=0))
    if refused.extras.examples:
        return _prompt(max_pictures, request, refused.start)
    later = [start for start in possible_starts(request) if start > refused.start]
    return _prompt(max_pictures, request, later[len(later) // 2]) if later else None


def fold_system(turns: list[Turn]) -> list[Turn]:
    """The turns with the system prompt in the first message, for a template that refuses it."""
    system, first, *rest = turns
    return [
        Turn(role=first["role"], content=join(system["content"], "\n\n", first["content"])),
        *rest,
    ]


def can_fold_system(request: Request) -> bool:
    # Without labels, the messages are promised to reach the server as they are given.
    return bool(request.system and request.messages and request.label_speakers)


def _estimate(part: Part) -> int:
    if isinstance(part, str):
        return math.ceil(len(part.encode(errors="replace")) / _BYTES_PER_TOKEN)
    by_area = part.width * part.height // _PIXELS_PER_TOKEN
    return min(max(_FEWEST_PICTURE_TOKENS, by_area), _MOST_PICTURE_TOKENS)


def _as_plain_text(has_pictures: bool, text: str) -> str:
    """A server tokenizes the filled template whole, so a typed control token would be obeyed."""
    for pattern in (_CONTROL_TOKEN, _PICTURE_TOKEN) if has_pictures else (_CONTROL_TOKEN,):
        text = pattern.sub(rf"\g<0>{_ZERO_WIDTH_SPACE}", text)
    return text


def _prompt(max_pictures: int, request: Request, start: int) -> Transcript:
    prompt = transcribe(request, start, max_pictures=max_pictures)
    as_plain_text = functools.partial(_as_plain_text, bool(prompt.pictures))
    if prompt.system:
        prompt.turns.insert(0, {"role": "system", "content": prompt.system})
    for turn in prompt.turns:
        turn["content"] = change_text(turn["content"], as_plain_text)
    return prompt
