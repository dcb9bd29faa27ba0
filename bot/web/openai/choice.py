"""One choice of a response: it cuts a reply's events into pieces, and writes those as JSON."""

import abc
from dataclasses import dataclass
from typing import Any, ClassVar

from ....model.events import Event, Finished, Reasoning, Started, Text, Usage, WasReasoning
from ....model.request import Request
from ....strategies.logprobs import TokenLogprobs


@dataclass
class Piece:
    """What one chunk of a stream holds. With log-probabilities, that is one token."""

    text: str = ""
    reasoning: str = ""
    token: TokenLogprobs | None = None
    # The token's offset in the prompt and the reply together, in characters.
    offset: int = 0
    # The text of the pieces before this one has turned out to be reasoning.
    ends_reasoning: bool = False


class Choice(abc.ABC):
    """Takes the events of one request. A subclass has the JSON of one route."""

    id_prefix: ClassVar[str]
    whole_object: ClassVar[str]
    chunk_object: ClassVar[str]
    started: Started

    def __init__(self, index: int, request: Request, with_ids: bool) -> None:
        self.index = index
        self.request = request
        self.finished: Finished | None = None
        self._with_ids = with_ids
        self._open = Piece()

    @property
    def usage(self) -> Usage:
        assert self.finished
        return Usage.of(self.request, self.started, self.finished)

    def add(self, event: Event) -> list[Piece]:
        """The pieces that the event completes. A token's piece waits for the text after it."""
        match event:
            case Started():
                self.started = event
            case TokenLogprobs():
                done = self._close()
                self._open.token = event
                return done
            case Text():
                self._open.text += event.text
            case Reasoning():
                self._open.reasoning += event.text
            case WasReasoning():
                self._open.reasoning, self._open.text = self._open.text + self._open.reasoning, ""
                self._open.ends_reasoning = True
            case Finished():
                self.finished = event
                return self._close()
            case _:
                pass
        return [] if self._open.token else self._close()

    def opening_chunks(self) -> list[dict[str, Any]]:
        """What a stream says of this choice before any choice has text."""
        return []

    def chunk(self, piece: Piece) -> dict[str, Any]:
        return self._json(self._delta(piece), [piece], is_last=False)

    def last_chunk(self) -> dict[str, Any]:
        return self._json(self._delta(Piece()), None, is_last=True)

    def whole(self, pieces: list[Piece]) -> dict[str, Any]:
        return self._json(self._content(pieces), pieces, is_last=True)

    @abc.abstractmethod
    def _delta(self, piece: Piece) -> dict[str, Any]:
        """The fields with a chunk's text."""

    @abc.abstractmethod
    def _content(self, pieces: list[Piece]) -> dict[str, Any]:
        """The fields with the whole text."""

    @abc.abstractmethod
    def _logprobs(self, pieces: list[Piece]) -> dict[str, Any]:
        """The field `logprobs`, for the tokens of these pieces."""

    def _close(self) -> list[Piece]:
        piece, self._open = self._open, Piece()
        return [] if piece == self._open else [piece]

    def _json(
        self, text: dict[str, Any], pieces: list[Piece] | None, is_last: bool
    ) -> dict[str, Any]:
        choice = {"index": self.index, **text, "logprobs": None, "finish_reason": None}
        if pieces is not None and self.request.logprobs is not None:
            choice["logprobs"] = self._logprobs(pieces)
        if is_last and self.finished:
            choice["finish_reason"] = "length" if self.finished.finish == "length" else "stop"
            if self._with_ids:
                choice["token_ids"] = self.finished.token_ids
                choice["prompt_token_ids"] = self.started.prompt_ids
        return choice
