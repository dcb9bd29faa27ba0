"""Decodes a reply token by token."""

from ...strategies import Vocabulary
from ..prompt.marks import THINK

_BROKEN = "\ufffd"


class Detokenizer:
    """An incremental decoder for one reply.

    The pieces add up to the decoding of the whole reply, less incomplete or invalid bytes. A
    shallow copy is independent.
    """

    def __init__(self, vocabulary: Vocabulary, after: tuple[int, ...] = ()) -> None:
        """`after` ends the text that the reply continues, so that a first space is not lost."""
        self._vocabulary = vocabulary
        # A token's text can depend on the one before it, so the last piece is decoded again.
        self._previous = after
        self._pending: tuple[int, ...] = ()

    def add(self, token: int) -> str:
        if self.is_hidden(token):
            return ""
        self._pending += (token,)
        text = self._pending_text()
        return "" if not text or text.endswith(_BROKEN) else self._release(text)

    def flush(self) -> str:
        """The whole characters among the tokens that are still held back."""
        decode = self._vocabulary.decode
        # SentencePiece spoils a whole run of bytes if the run's end is incomplete.
        while self._pending and not decode(self._pending).strip(_BROKEN):
            self._pending = self._pending[:-1]
        return self._release(self._pending_text())

    def _pending_text(self) -> str:
        decode = self._vocabulary.decode
        before, after = decode(self._previous), decode(self._previous + self._pending)
        return after[len(before) :] if after.startswith(before) else decode(self._pending)

    def _release(self, text: str) -> str:
        self._previous, self._pending = self._pending, ()
        return text.replace(_BROKEN, "")

    def is_hidden(self, token: int) -> bool:
        """Whether the token shows no text. An answer may speak of the <think> tags."""
        vocabulary = self._vocabulary
        return token >= len(vocabulary) or (
            token in vocabulary.special_ids
            and vocabulary.decode([token]) not in (THINK.opening, THINK.closing)
        )
