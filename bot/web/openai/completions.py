"""Completions of raw text: the choices that a body asks for, and their JSON."""

import codecs
import dataclasses
from collections.abc import Iterable
from typing import Any

from ....model.events import Event, PromptLogprobs, Queued, Searching, Started
from ....model.request import Request
from ....strategies.logprobs import Logprob, TokenLogprobs
from ..services import Services
from .choice import Choice, Piece
from .fields import CompletionBody
from .models import ServedModel
from .planning import plan_request, with_seeds


async def completion_choices(
    services: Services, body: CompletionBody, served: ServedModel
) -> list[Choice]:
    """`n` choices for each prompt, which are those that the prompt would get alone."""
    for prompt in body.prompt:
        services.generator.require_fit(prompt, served.model)
    has_logprobs = body.logprobs is not None
    planned = await plan_request(services, body, served)
    choices: list[Choice] = []
    for prompt in body.prompt:
        text = prompt if isinstance(prompt, str) else ""
        if isinstance(prompt, str) and not body.add_bos_token:
            prompt = (await services.generator.tokenize(prompt, served.model)).ids
        elif not isinstance(prompt, str) and (body.echo or has_logprobs):
            text = (await services.generator.tokenize(prompt, served.model)).text
        request = dataclasses.replace(
            planned,
            prompt=prompt,
            logprobs=body.logprobs,
            prompt_logprobs=body.echo and has_logprobs,
        )
        for seeded in with_seeds(request, body.n):
            choices.append(TextChoice(len(choices), seeded, body.return_token_ids, text, body.echo))
    return choices


class TextChoice(Choice):
    """The continuation of a prompt, and with `echo` the prompt before it."""

    id_prefix = "cmpl"
    whole_object = chunk_object = "text_completion"

    def __init__(
        self, index: int, request: Request, with_ids: bool, prompt: str, echo: bool
    ) -> None:
        super().__init__(index, request, with_ids)
        self._prompt = prompt
        self._owes_echo = echo
        self._prompt_tokens: list[TokenLogprobs] = []
        self._offsets = _Offsets(len(prompt))

    def add(self, event: Event) -> list[Piece]:
        if isinstance(event, PromptLogprobs):
            self._prompt_tokens += event.tokens
            return []
        pieces = super().add(event)
        for piece in pieces:
            if piece.token:
                piece.offset = self._offsets.add(piece.token.taken)
        if self._owes_echo and not isinstance(event, Queued | Started | Searching):
            self._owes_echo = False
            return [*self._echo(), *pieces]
        return pieces

    def _echo(self) -> list[Piece]:
        tokens, self._prompt_tokens = self._prompt_tokens, []
        if not tokens:
            return [Piece(self._prompt)]
        offsets = _Offsets(0)
        starts = [offsets.add(token.taken) for token in tokens]
        # Counted from the end, since a tokenizer may put a start token or a space in front.
        starts = [0, *(max(0, start + len(self._prompt) - offsets.end) for start in starts[1:])]
        return [
            Piece(self._prompt[start:end], token=token, offset=start)
            for token, start, end in zip(tokens, starts, [*starts[1:], None], strict=True)
        ]

    def _delta(self, piece: Piece) -> dict[str, Any]:
        return {"text": piece.text}

    def _content(self, pieces: list[Piece]) -> dict[str, Any]:
        return {"text": "".join(piece.text for piece in pieces)}

    def _logprobs(self, pieces: list[Piece]) -> dict[str, Any]:
        tokens = [piece.token for piece in pieces if piece.token]
        return {
            "tokens": [_name(token.taken) for token in tokens],
            "token_logprobs": [token.taken.logprob for token in tokens],
            "top_logprobs": [
                None if token.taken.logprob is None else _by_name([*token.top, token.taken])
                for token in tokens
            ],
            "text_offset": [piece.offset for piece in pieces if piece.token],
        }


class _Offsets:
    """Counts the characters of a run of tokens, of which one may hold only a part."""

    def __init__(self, start: int) -> None:
        self.end = start
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def add(self, token: Logprob) -> int:
        """The offset of the character in which the token begins."""
        start = self.end
        self.end += len(self._decoder.decode(token.data))
        return start


def _name(token: Logprob) -> str:
    """A token's text. Parts of characters get OpenAI's spelling, which tells them apart."""
    try:
        return token.data.decode()
    except UnicodeDecodeError:
        return "bytes:" + "".join(f"\\x{byte:02x}" for byte in token.data)


def _by_name(tokens: Iterable[Logprob]) -> dict[str, float | None]:
    """Of two tokens that are spelled alike, the first stays."""
    values: dict[str, float | None] = {}
    for token in tokens:
        values.setdefault(_name(token), token.logprob)
    return values
