"""A token's bytes, also where it is only part of a character."""

import functools
import re
from typing import Any

from transformers.convert_slow_tokenizer import bytes_to_unicode

_BYTE_OF = {character: byte for byte, character in bytes_to_unicode().items()}


class TokenBytes:
    """Looks up the bytes that a token stands for."""

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        self._size = len(tokenizer)
        # SentencePiece drops the space that starts a text, so each token is decoded after another.
        self._lead = tokenizer.encode("a", add_special_tokens=False)
        self._lead_length = len(self._decode(self._lead))
        self.spell = functools.lru_cache(maxsize=16_384)(self._spell)

    def _spell(self, token: int) -> bytes:
        if token >= self._size:
            return f"<unused {token}>".encode()
        text = self._decode([*self._lead, token])[self._lead_length :]
        if "\ufffd" not in text:
            return text.encode()
        piece = self._tokenizer.convert_ids_to_tokens(token)
        if found := re.fullmatch(r"<0x([0-9A-Fa-f]{2})>", piece):
            return bytes.fromhex(found[1])
        if all(character in _BYTE_OF for character in piece):
            return bytes(_BYTE_OF[character] for character in piece)
        return text.encode()

    def _decode(self, ids: list[int]) -> str:
        return self._tokenizer.decode(ids, clean_up_tokenization_spaces=False)
