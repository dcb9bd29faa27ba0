"""Reads pipeline text into calls. Nothing in the text is ever evaluated."""

import json
import math
import re
from dataclasses import dataclass, field
from typing import Any, NoReturn

from ..errors import PipelineError, clip
from ..references import REFERENCE

MAX_CHARACTERS = 6000
MAX_ITEMS = 500
MAX_DEPTH = 4

_SPACE = re.compile(r"\s*")
_ARROW = re.compile(r"->|→")
# A hyphen is allowed inside a name only so that "top-k" gets a suggestion.
_NAME = re.compile(r"[^\W\d]\w*(?:-\w+)*")
_KEYWORD = re.compile(r"([^\W\d]\w*)\s*=")
_NUMBER = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_WORD = re.compile(rf"[-+]?[^\W\d]\w*|{REFERENCE}")
_JSON_STRING = re.compile(r'"(?:[^"\\]|\\.)*"', re.DOTALL)
# Phones type curly quotes, and Python programmers single ones.
_OTHER_STRING = re.compile(r"[“„]([^“”]*)[”“]|'([^']*)'|‘([^’]*)’")
_CONSTANTS = {"true": True, "false": False, "null": None}


@dataclass
class Call:
    """One step as it is written. `position` is its first character's, counted from 1."""

    name: str
    position: int
    arguments: list[Any] = field(default_factory=list)
    keywords: dict[str, Any] = field(default_factory=dict)


def read_calls(text: str) -> list[Call]:
    """Read steps that are separated by arrows or line breaks."""
    reader = _Reader(text)
    calls = [reader.call()]
    while True:
        on_new_line = "\n" in reader.skip_space()
        if reader.at_end():
            return calls
        if not reader.match(_ARROW) and not on_new_line:
            reader.fail("-> between steps")
        calls.append(reader.call())


def read_value(text: str) -> Any:
    """Read one parameter value. A decimal comma is understood, and other text is a string."""
    text = text.strip()
    if re.fullmatch(r"[-+]?[1-9][0-9]{0,2},[0-9]{3}", text):
        whole, decimal = text.replace(",", ""), text.replace(",", ".")
        raise PipelineError(f"{text} could mean {whole} or {decimal}. Write it without the comma.")
    if re.fullmatch(r"[-+]?[0-9]*,[0-9]+", text):
        text = text.replace(",", ".")
    reader = _Reader(text)
    try:
        value = reader.value(depth=0)
    except PipelineError:
        if text.startswith(("[", "{", '"')):
            raise
        return text
    return value if reader.at_end() else text


class _Reader:
    """A recursive-descent parser over one text."""

    def __init__(self, text: str) -> None:
        if len(text) > MAX_CHARACTERS:
            raise PipelineError(
                f"A pipeline may have {MAX_CHARACTERS:,} characters; this one has {len(text):,}."
            )
        self.text = text
        self.index = 0

    def call(self) -> Call:
        self.skip_space()
        position = self.index + 1
        name = self.match(_NAME) or self.fail("a step's name")
        call = Call(name[0].lower(), position)
        after_name = self.index
        if not self.take("("):
            self.index = after_name
            return call
        while self.more(")", first=not call.arguments and not call.keywords):
            self.argument(call)
        return call

    def argument(self, call: Call) -> None:
        if keyword := self.match(_KEYWORD):
            if keyword[1].lower() in call.keywords:
                self.refuse(f"{clip(keyword[1])} is given twice.")
            call.keywords[keyword[1].lower()] = self.value(depth=0)
        elif call.keywords:
            self.fail("name=value, since an earlier argument has a name")
        else:
            call.arguments.append(self.value(depth=0))

    def value(self, depth: int) -> Any:
        if depth > MAX_DEPTH:
            self.refuse(f"Lists and maps may nest {MAX_DEPTH} deep.")
        if self.take("["):
            return [value for _, value in self.items("]", depth)]
        if self.take("{"):
            return dict(self.items("}", depth))
        if number := self.match(_NUMBER):
            return _number(number[0])
        if word := self.match(_WORD):
            return _CONSTANTS.get(word[0].lower(), word[0])
        return self.string("a value")

    def items(self, closer: str, depth: int) -> list[tuple[str, Any]]:
        found: list[tuple[str, Any]] = []
        while self.more(closer, first=not found):
            if len(found) == MAX_ITEMS:
                self.refuse(f"A list or map may have {MAX_ITEMS} items.")
            key = self.string("a key in quotes") if closer == "}" else ""
            if closer == "}" and not self.take(":"):
                self.fail("a colon")
            found.append((key, self.value(depth + 1)))
        return found

    def more(self, closer: str, first: bool) -> bool:
        """Whether another item comes before `closer`. A trailing comma is allowed."""
        if self.take(closer):
            return False
        if not first and not self.take(","):
            self.fail(f"a comma or {closer}")
        return not self.take(closer)

    def string(self, expected: str) -> str:
        if other := self.match(_OTHER_STRING):
            quoted = json.dumps(other[other.lastindex or 0])
        else:
            quoted = (self.match(_JSON_STRING) or self.fail(expected))[0]
        try:
            # Encoding refuses half of a surrogate pair, which no database or message can hold.
            return json.loads(quoted, strict=False).encode().decode()
        except ValueError:
            self.refuse(f"The text {clip(ascii(quoted))} has a bad backslash escape.")

    def skip_space(self) -> str:
        start = self.index
        if space := _SPACE.match(self.text, start):
            self.index = space.end()
        return self.text[start : self.index]

    def match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        self.skip_space()
        if found := pattern.match(self.text, self.index):
            self.index = found.end()
        return found

    def take(self, character: str) -> bool:
        self.skip_space()
        found = self.text.startswith(character, self.index)
        if found:
            self.index += 1
        return found

    def at_end(self) -> bool:
        return self.index >= len(self.text)

    def fail(self, expected: str) -> NoReturn:
        found = "the end" if self.at_end() else repr(self.text[self.index : self.index + 12])
        self.refuse(f"Expected {expected}, but found {found}.")

    def refuse(self, problem: str) -> NoReturn:
        raise PipelineError(f"At character {self.index + 1}: {problem}")


def _number(text: str) -> int | float | str:
    """The number's value. One that is too large stays text, for validation to refuse."""
    if text.lstrip("+-").isdigit():
        return int(text) if len(text) <= 19 else text
    return float(text) if math.isfinite(float(text)) else text
