"""Chat completions: the choices that a body asks for, and their JSON."""

import dataclasses
from typing import Any

from ....model.events import Event, Finished
from ....model.request import split_system
from ....strategies.logprobs import Logprob
from ...chat.planning import THINKING
from ..services import Services
from .choice import Choice, Piece
from .fields import ChatBody
from .models import ServedModel
from .pictures import read_messages
from .planning import plan_request, with_seeds


async def chat_choices(services: Services, body: ChatBody, served: ServedModel) -> list[Choice]:
    text = "".join(message.text for message in body.messages)
    services.generator.require_fit(text, served.model)
    system, messages = split_system(await read_messages(services, body, served.model))
    request = dataclasses.replace(
        await plan_request(services, body, served),
        system=system,
        messages=messages,
        thinking=body.thinking(THINKING[services.chat.config.current.thinking]),
        logprobs=body.top_logprobs if body.logprobs or body.top_logprobs else None,
    )
    return [
        ChatChoice(index, seeded, body.return_token_ids)
        for index, seeded in enumerate(with_seeds(request, body.n))
    ]


class ChatChoice(Choice):
    """An assistant's message."""

    id_prefix = "chatcmpl"
    whole_object = "chat.completion"
    chunk_object = "chat.completion.chunk"

    def add(self, event: Event) -> list[Piece]:
        if isinstance(event, Finished) and event.finish == "eos":
            # The end token is no part of the message.
            self._open.token = None
        return super().add(event)

    def opening_chunks(self) -> list[dict[str, Any]]:
        return [self._json({"delta": {"role": "assistant", "content": ""}}, [], is_last=False)]

    def _delta(self, piece: Piece) -> dict[str, Any]:
        delta = {}
        if piece.text or piece.token:
            delta["content"] = piece.text
        if piece.reasoning:
            delta["reasoning_content"] = piece.reasoning
        return {"delta": delta}

    def _content(self, pieces: list[Piece]) -> dict[str, Any]:
        start = next((index for index, piece in enumerate(pieces) if piece.ends_reasoning), 0)
        message = {"role": "assistant", "content": "".join(piece.text for piece in pieces[start:])}
        thoughts = [piece.text for piece in pieces[:start]] + [piece.reasoning for piece in pieces]
        if reasoning := "".join(thoughts):
            message["reasoning_content"] = reasoning
        return {"message": message}

    def _logprobs(self, pieces: list[Piece]) -> dict[str, Any]:
        content = [
            _entry(piece.token.taken) | {"top_logprobs": list(map(_entry, piece.token.top))}
            for piece in pieces
            if piece.token
        ]
        return {"content": content}


def _entry(token: Logprob) -> dict[str, Any]:
    return {"token": token.text, "logprob": token.logprob, "bytes": list(token.data)}
