"""Builds a prompt from the model's chat template and trims it to the window."""

import bisect
import functools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..strategies.errors import describe_fault
from .backend import ModelError
from .request import Message, Request, RequestError
from .transcript import ASSISTANT, transcribe

# A prompt must leave the reply at least this many tokens.
_SHORTEST_REPLY = 16
# Trimming goes down to this share of the room, so that the next few prompts start the same.
_AFTER_TRIMMING = 0.75
# A Unicode non-character. It marks where text is cut in two before tokenizing.
_SEAM = "\ufdd0"


class OversizedError(RequestError):
    pass


@dataclass(frozen=True)
class Prompt:
    ids: tuple[int, ...]
    text: str
    start: int
    speakers: tuple[str, ...]


class PromptBuilder:
    def __init__(self, tokenizer: Any, window: int, template_arguments: Mapping[str, Any]) -> None:
        self._tokenizer = tokenizer
        self._window = window
        self._template_arguments = template_arguments
        self._has_template = bool(tokenizer.chat_template)
        self._control_token = _control_token_pattern(tokenizer)
        self._takes_system = self._probe_template()

    def build(self, request: Request) -> Prompt:
        """The prompt with as many of the latest messages as leave room for the reply."""
        messages = request.messages
        starts = [index for index, message in enumerate(messages) if message.role == "user"] or [0]
        starting_at = functools.cache(functools.partial(self._prompt, request))
        room = self._window - len(request.prefix)
        self._check_fits(request, starting_at(starts[-1]), room)
        room -= min(request.max_tokens, room // 2)

        for start in (starts[0], request.previous_start):
            if start in starts and len(starting_at(start).ids) <= room:
                return starting_at(start)
        fitting = bisect.bisect_left(
            starts[:-1],
            True,
            key=lambda start: len(starting_at(start).ids) <= room * _AFTER_TRIMMING,
        )
        return starting_at(starts[fitting])

    def reply_limit(self, request: Request, prompt: Prompt) -> int:
        return min(request.max_tokens, self._window - len(prompt.ids) - len(request.prefix))

    def _check_fits(self, request: Request, shortest: Prompt, room: int) -> None:
        limit = room - min(_SHORTEST_REPLY, request.max_tokens)
        if len(shortest.ids) <= limit:
            return
        if request.prefix:
            raise RequestError(f"This reply fills the context of {self._window:,} tokens.")
        system = len(self._encode(self._render(request.system, [Message("user", ".")])[0]))
        if system > limit:
            raise RequestError(
                f"The system prompt is too long: {system:,} tokens, in a context of "
                f"{self._window:,}. Shorten it with /setsystem."
            )
        raise OversizedError(
            f"That message is too long: {len(shortest.ids) - system + 1:,} tokens, where the "
            f"context of {self._window:,} has room for {limit - system + 1:,}. Send a shorter one."
        )

    def _prompt(self, request: Request, start: int) -> Prompt:
        text, speakers = self._render(request.system, request.messages[start:])
        return Prompt(self._encode(text), text.replace(_SEAM, ""), start, speakers)

    def _render(self, system: str, messages: Sequence[Message]) -> tuple[str, tuple[str, ...]]:
        transcript = transcribe(messages, always_label=not self._has_template)
        turns = transcript.turns or [{"role": "user", "content": ""}]
        if system and self._takes_system:
            turns.insert(0, {"role": "system", "content": system})
        elif system:
            turns[0]["content"] = f"{system}\n\n{turns[0]['content']}"
        for turn in turns:
            turn["content"] = self._control_token.sub(rf"\g<0>{_SEAM}", turn["content"])
        return self._fill_template(turns), transcript.speakers

    def _fill_template(self, turns: list[dict[str, str]]) -> str:
        if self._has_template:
            return self._tokenizer.apply_chat_template(
                turns, tokenize=False, add_generation_prompt=True, **self._template_arguments
            )
        lines = [
            f"{ASSISTANT}: {turn['content'].strip()}"
            if turn["role"] == "assistant"
            else turn["content"]
            for turn in turns
        ]
        return "\n".join([*lines, f"{ASSISTANT}:"])

    def _encode(self, text: str) -> tuple[int, ...]:
        """Tokenize between the seams, so that a control token that someone typed stays text."""
        pieces = self._tokenizer(text.split(_SEAM), add_special_tokens=False, verbose=False)
        return (*self._opening_ids, *(token for piece in pieces["input_ids"] for token in piece))

    @functools.cached_property
    def _opening_ids(self) -> list[int]:
        """The start token, if the tokenizer adds one and no template does."""
        first = self._tokenizer.encode("a")[:1]
        return first if not self._has_template and first == [self._tokenizer.bos_token_id] else []

    def _probe_template(self) -> bool:
        """Check that the template works, and return whether it shows a system turn."""
        user = {"role": "user", "content": "Hello"}
        try:
            self._fill_template([user])
        except Exception as error:
            raise ModelError(
                f"The model's chat template fails ({describe_fault(error)}). Check "
                "template_arguments in the config, or choose another model."
            ) from error
        try:
            return "Be brief" in self._fill_template(
                [{"role": "system", "content": "Be brief"}, user]
            )
        except Exception:
            return False


def _control_token_pattern(tokenizer: Any) -> re.Pattern[str]:
    """Matches the first character of each control token."""
    # Some added tokens are plain text, such as runs of spaces; some markers are not "special".
    tokens = [
        token.content
        for token in tokenizer.added_tokens_decoder.values()
        if len(token.content) > 1 and (token.special or token.content[0] in "<[")
    ]
    return re.compile(f"(?=(?:{'|'.join(map(re.escape, tokens)) or '(?!)'})).", re.DOTALL)
