"""What a step may know about the model's tokens."""

import bisect
import functools
import itertools
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy
import torch
from torch import Tensor

# Byte-level BPE writes a printable byte as itself, and the others in order from U+0100 on.
_PRINTABLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_BYTE_OF = {chr(byte): byte for byte in _PRINTABLE} | {
    chr(code): byte for code, byte in enumerate(sorted({*range(256)} - {*_PRINTABLE}), start=256)
}
_SHORT_TEXTS_KEPT = 8192


class Vocabulary:
    """A table of token texts, indexed by id. With no arguments it is empty."""

    def __init__(
        self,
        texts: Sequence[str] = (),
        *,
        special_ids: Iterable[int] = (),
        end_ids: Iterable[int] = (),
    ) -> None:
        self._texts = tuple(texts)
        self.end_ids = frozenset(end_ids)
        self.special_ids = frozenset(special_ids) | self.end_ids
        # By id + 1. The first and the last entry stand for all ids beyond them.
        self._is_special = numpy.zeros(max(self.special_ids | {0}) + 3, dtype=bool)
        self._is_special[[token + 1 for token in self.special_ids if token >= 0]] = True
        self._cached_search = functools.lru_cache(maxsize=4096)(self._search)

    @staticmethod
    def from_tokenizer(tokenizer: Any, *, end_ids: Iterable[int] = ()) -> "Vocabulary":
        """The vocabulary of a transformers tokenizer, with further end tokens if there are any."""
        return _TokenizerVocabulary(tokenizer, end_ids)

    @property
    def texts(self) -> Sequence[str]:
        """Each token's text, with its leading space. Part of a character shows as U+FFFD."""
        return self._texts

    def __len__(self) -> int:
        return len(self._texts)

    def __deepcopy__(self, memo: object) -> "Vocabulary":
        # It never changes, so the copies of a step can share it.
        return self

    def bytes_of(self, token: int) -> bytes:
        """The token's UTF-8 bytes, which may be part of a character. Empty for an unused id."""
        return self._texts[token].encode(errors="surrogateescape") if token < len(self) else b""

    def decode(self, ids: Iterable[int]) -> str:
        return "".join(self._texts[token] for token in ids if token < len(self))

    def encode(self, text: str) -> list[int]:
        """The ids that spell `text`, with no start or end token added."""
        ids: list[int] = []
        while text:
            fitting = [token for token in self._texts if token and text.startswith(token)]
            if not fitting:
                raise ValueError(f"the vocabulary has no token for {text[:20]!r}")
            longest = max(fitting, key=len)
            ids.append(self._texts.index(longest))
            text = text[len(longest) :]
        return ids

    def containing(self, text: str) -> Tensor:
        """The ids of the tokens whose text contains `text`. Recent answers are cached."""
        return self.matching(re.escape(text))

    def matching(self, pattern: str) -> Tensor:
        """The ids of the tokens in which a regular expression matches. Recent answers are cached.

        The search runs over all the texts at once, with a NUL before and after each.
        """
        return self._cached_search(pattern).clone()

    def special_mask(self, tokens: numpy.ndarray) -> numpy.ndarray:
        """For each id in a NumPy array, whether it is among `special_ids`."""
        # Quicker than isin(), and this runs for every token.
        return self._is_special.take(numpy.asarray(tokens, dtype=numpy.intp) + 1, mode="clip")

    def _search(self, pattern: str) -> Tensor:
        joined, starts = self._joined
        found = {
            bisect.bisect_right(starts, match.start()) - 1 for match in re.finditer(pattern, joined)
        }
        return torch.tensor(sorted(found - {len(self)}), dtype=torch.long)

    @functools.cached_property
    def _joined(self) -> tuple[str, list[int]]:
        # One string, so that a search runs in C and not in a loop over the tokens.
        texts = ["\0" + text.replace("\0", "\ufffd") for text in self.texts]
        return "".join(texts) + "\0", list(itertools.accumulate(map(len, texts), initial=0))


class _TokenizerVocabulary(Vocabulary):
    def __init__(self, tokenizer: Any, end_ids: Iterable[int]) -> None:
        marked = [id_ for id_, token in tokenizer.added_tokens_decoder.items() if token.special]
        super().__init__(
            special_ids={*tokenizer.all_special_ids, *marked},
            end_ids=(token for token in (*end_ids, tokenizer.eos_token_id) if token is not None),
        )
        self._tokenizer = tokenizer
        self._size = len(tokenizer)
        self._decode_short = functools.lru_cache(_SHORT_TEXTS_KEPT)(self._decode)
        # SentencePiece drops the space that starts a text, so a token is decoded after another.
        self._lead = self.encode("a")
        self._lead_length = len(self.decode(self._lead))

    @property
    def texts(self) -> Sequence[str]:
        if not self._texts:
            self._texts = tuple(map(self._text_of, range(len(self))))
        return self._texts

    def bytes_of(self, token: int) -> bytes:
        if token >= self._size:
            return b""
        text = self._texts[token] if self._texts else self._text_of(token)
        if "\ufffd" not in text:
            return text.encode()
        piece = self._tokenizer.convert_ids_to_tokens(token)
        if found := re.fullmatch(r"<0x([0-9A-Fa-f]{2})>", piece):
            return bytes.fromhex(found[1])
        if all(character in _BYTE_OF for character in piece):
            return bytes(_BYTE_OF[character] for character in piece)
        return text.encode()

    def _text_of(self, token: int) -> str:
        return self._decode((*self._lead, token))[self._lead_length :]

    def __len__(self) -> int:
        return self._size

    def decode(self, ids: Iterable[int]) -> str:
        # A model's output layer is often padded past the tokenizer's last id.
        known = tuple(int(token) for token in ids if token < self._size)
        # A reply's text is decoded from single tokens and pairs, and the same ones come often.
        return self._decode_short(known) if len(known) <= 2 else self._decode(known)

    def _decode(self, ids: tuple[int, ...]) -> str:
        return self._tokenizer.decode(list(ids), clean_up_tokenization_spaces=False)

    def encode(self, text: str) -> list[int]:
        return self._tokenizer.encode(text, add_special_tokens=False, verbose=False)
