"""llguidance's matcher, which knows the tokens that can continue a text of a grammar."""

import functools
import re
from collections.abc import Sequence

import llguidance
import numpy

from ...config.language import tr
from ..vocabulary import Vocabulary

# Otherwise llguidance allows only the tokenizer's usual spelling of text that is forced.
_OPTIONS = '%llguidance {"no_forcing": true}\n'
# Compiling and each mask take some tens of milliseconds at most. A costlier grammar is refused.
_LIMITS = llguidance.LLParserLimits(verbose_errors=False)
_LONGEST_FORCED = 400
# llguidance tells its errors apart by their words alone.
_NO_WAY_ON = "NoExtensionBias"
_TOO_COSTLY = ("fuel", "too many", "too big", "exceed", "limit", "max is")


class Matcher:
    """How far a text has come in one Lark grammar."""

    def __init__(self, inner: llguidance.LLMatcher) -> None:
        self._inner = inner

    @classmethod
    def start(cls, lark: str, vocabulary: Vocabulary) -> "Matcher":
        """Raises ValueError if the grammar is not valid, or is too costly."""
        if not vocabulary:
            raise ValueError(tr("a grammar needs a vocabulary"))
        inner = llguidance.LLMatcher(
            _tokenizer(vocabulary), f"{lark}\n{_OPTIONS}", log_level=0, limits=_LIMITS
        )
        matcher = cls(inner)
        matcher._require_sound()
        # Some grammars show their cost only in a mask. A copy takes it, since a dead end spoils it.
        cls(inner.deep_copy()).allowed(len(vocabulary))
        return matcher

    def __deepcopy__(self, memo: object) -> "Matcher":
        return Matcher(self._inner.deep_copy())

    @property
    def may_end(self) -> bool:
        return self._inner.is_accepting()

    def allowed(self, size: int) -> numpy.ndarray:
        """For each id below `size`, whether the text can go on with it."""
        bits = numpy.frombuffer(self._inner.compute_bitmask(), dtype=numpy.uint8)
        if _NO_WAY_ON in self._inner.get_error():
            return numpy.zeros(size, dtype=bool)
        self._require_sound()
        return numpy.unpackbits(bits, count=size, bitorder="little").view(bool)

    def forced(self, vocabulary: Vocabulary) -> Sequence[int]:
        """The usual spelling of the text that must come next."""
        data = self._inner.compute_ff_bytes()[:_LONGEST_FORCED]
        try:
            # The last token is left out, since the text after it may usually be part of it.
            tokens = vocabulary.encode(data.decode(errors="ignore"))[:-1] if data else []
        except ValueError:
            return ()
        # Some tokenizers put a space first, and the text may begin inside a character.
        is_exact = data.startswith(b"".join(map(vocabulary.bytes_of, tokens)))
        return tokens if is_exact and vocabulary.special_ids.isdisjoint(tokens) else ()

    def consume(self, tokens: Sequence[int]) -> None:
        self._inner.consume_tokens(list(tokens))
        self._require_sound()

    def _require_sound(self) -> None:
        if self._inner.is_error():
            raise ValueError(_reason(self._inner.get_error()))


@functools.lru_cache(maxsize=64)
def check_grammar(lark: str) -> None:
    """Raise ValueError if the grammar is not valid, or is too costly."""
    if problem := llguidance.LLMatcher.validate_grammar(lark, limits=_LIMITS):
        raise ValueError(_reason(problem))


def is_in_language(lark: str, text: str) -> bool:
    """Whether the grammar generates the whole text."""
    inner = llguidance.LLMatcher(
        llguidance.LLTokenizer("byte"), f"{lark}\n{_OPTIONS}", log_level=0, limits=_LIMITS
    )
    return inner.consume_tokens(list(text.encode())) and inner.is_accepting()


def _reason(error: str) -> str:
    if any(word in error.lower() for word in _TOO_COSTLY):
        return tr("it is too costly to follow. Make it simpler")
    # A schema's author has never seen the grammar that was put around it.
    if found := re.match(r"at 1\(8\): (.*?)\s+1 \| start: %json ", error, re.DOTALL):
        error = found[1]
    return " ".join(error.replace("<non-verbose/>", "").split())[:240].rstrip(".")


class _Tokens:
    """A vocabulary in the shape that llguidance's TokenizerWrapper reads."""

    bos_token_id = None

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        # llguidance needs an end token, so one is added for a vocabulary that has none.
        self.tokens = [*map(vocabulary.bytes_of, range(len(vocabulary.texts))), b"<end>"]
        self.end_ids = sorted(id_ for id_ in vocabulary.end_ids if id_ < len(vocabulary))
        self.end_ids = self.end_ids or [len(vocabulary)]
        self.eos_token_id = self.end_ids[0]
        special = (id_ for id_ in vocabulary.special_ids if id_ < len(vocabulary))
        self.special_token_ids = [*special, len(vocabulary)]

    def __call__(self, data: bytes) -> list[int]:
        try:
            return self._vocabulary.encode(data.decode())
        except ValueError:
            return []


@functools.lru_cache(maxsize=4)
def _tokenizer(vocabulary: Vocabulary) -> llguidance.LLTokenizer:
    tokens = _Tokens(vocabulary)
    return llguidance.LLTokenizer(llguidance.TokenizerWrapper(tokens), eos_token=tokens.end_ids)
