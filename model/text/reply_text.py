"""The text of one reply, from its tokens."""

import copy
from typing import Self

from ...strategies import Vocabulary
from ..prompt.template import Prompt
from ..request import Request
from .detokenizer import Detokenizer
from .parser import ReplyParser, TextEvent


class ReplyText:
    """All the state between a reply's tokens and its events of text."""

    def __init__(self, request: Request, prompt: Prompt, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._detokenizer = Detokenizer(
            vocabulary, () if request.prompt is None else prompt.ids[-1:]
        )
        self._parser = ReplyParser(request, prompt.speakers, prompt.text, prompt.marks)

    @property
    def stopped(self) -> bool:
        """Whether a stop string has come. Later tokens give no events."""
        return self._parser.stopped

    def add(self, token: int) -> list[TextEvent]:
        if self._detokenizer.is_hidden(token):
            return self._parser.add_special(self._vocabulary.decode([token]))
        return self._parser.add(self._detokenizer.add(token))

    def flush(self) -> list[TextEvent]:
        """The text that is still held back, once the reply has ended."""
        return self._parser.add(self._detokenizer.flush(), last=True)

    def copy(self) -> Self:
        """An independent state, at a cost that does not grow with the reply."""
        twin = copy.copy(self)
        twin._detokenizer = copy.copy(self._detokenizer)
        twin._parser = copy.copy(self._parser)
        return twin
