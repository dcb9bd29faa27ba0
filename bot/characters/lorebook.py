"""A lorebook, as a card holds it or as a file of its own from the specification or SillyTavern."""

import enum
import functools
import hashlib
import re
from typing import Annotated, Any

from pydantic import AfterValidator, AliasChoices, BeforeValidator, Field, model_validator

from ...config.language import tr
from ...strategies.errors import clip
from .documents import Fields, Json, Text, Texts, object_at
from .errors import CardError
from .keys import MOST_PATTERN_WEIGHT, pattern_weight

_MOST_ENTRIES = 20_000
_DECORATORS = re.compile(r"\A\s*(?:@@.*(?:\n|\Z))+")


class Logic(enum.IntEnum):
    """Which of its secondary keys an entry needs, by SillyTavern's numbers."""

    ANY = 0
    NOT_ALL = 1
    NONE = 2
    ALL = 3


def _split(keys: Any) -> Any:
    return keys.split(",") if isinstance(keys, str) and not keys.startswith("/") else keys


def _stripped(keys: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(key.strip() for key in keys if key.strip())


def _listed(entries: Any) -> Any:
    entries = list(entries.values()) if isinstance(entries, dict) else entries
    return [entry for entry in entries if entry] if isinstance(entries, list) else entries


def _named(default: Any, *names: str, **limits: Any) -> Any:
    return Field(default, validation_alias=AliasChoices(*names), **limits)


_Keys = Annotated[Texts, BeforeValidator(_split), AfterValidator(_stripped)]
_Content = Annotated[Text, AfterValidator(lambda text: _DECORATORS.sub("", text).strip())]


class Entry(Fields):
    """A text, and the keys that bring it into the prompt."""

    keys: _Keys = _named((), "keys", "key")
    secondary_keys: _Keys = _named((), "secondary_keys", "keysecondary")
    content: _Content = ""
    title: Text = _named("", "name", "comment")
    enabled: bool = True
    disable: bool = False
    constant: bool = False
    selective: bool = False
    logic: Logic = _named(Logic.ANY, "selectiveLogic")
    insertion_order: float = _named(100, "insertion_order", "order")
    priority: float = 0
    # "before_char" or "after_char", which SillyTavern writes as 0 and 1.
    position: Text = ""
    case_sensitive: bool = _named(False, "case_sensitive", "caseSensitive")
    whole_words: bool = _named(True, "match_whole_words", "matchWholeWords")
    scan_depth: int | None = _named(None, "scan_depth", "scanDepth", ge=0)
    # Other entries cannot trigger it, and it cannot trigger others.
    exclude_recursion: bool = _named(False, "exclude_recursion", "excludeRecursion")
    prevent_recursion: bool = _named(False, "prevent_recursion", "preventRecursion")
    probability: float = 100
    uses_probability: bool = _named(True, "useProbability")

    @classmethod
    def flattened(cls, data: Json) -> Json:
        given = {name: value for name, value in data.items() if value is not None}
        return object_at(data, "extensions") | given

    @property
    def is_on(self) -> bool:
        return self.enabled and not self.disable and bool(self.content)

    @property
    def chance(self) -> float:
        return self.probability / 100 if self.uses_probability else 1

    @property
    def is_permanent(self) -> bool:
        return self.constant and self.chance >= 1

    @property
    def is_before_character(self) -> bool:
        return self.position in ("before_char", "0")

    @property
    def label(self) -> str:
        return clip(self.title.strip() or ", ".join(self.keys[:10]) or self.content[:200])

    @functools.cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.content.encode()).hexdigest()[:16]


class Lorebook(Fields):
    """Entries, and how to scan for them. The defaults are SillyTavern's, which cards rely on."""

    name: Text = ""
    scan_depth: int = Field(2, ge=0)
    # Zero is no limit of its own.
    token_budget: float = Field(0, ge=0)
    recursive_scanning: bool = True
    entries: Annotated[tuple[Entry, ...], BeforeValidator(_listed)] = Field(
        (), max_length=_MOST_ENTRIES
    )

    @model_validator(mode="after")
    def _require_light_patterns(self) -> "Lorebook":
        keys = (key for entry in self.entries for key in (*entry.keys, *entry.secondary_keys))
        weights = {key: pattern_weight(key) for key in keys}
        if sum(weights.values()) > MOST_PATTERN_WEIGHT:
            heaviest = clip(max(weights, key=weights.__getitem__))
            raise CardError(
                tr("The lorebook's patterns are too large, above all {key}", key=heaviest)
            )
        return self
