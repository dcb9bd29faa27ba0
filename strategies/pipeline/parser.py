"""Reads pipeline text into calls. Nothing in the text is ever evaluated."""

import json
import math
import re
from dataclasses import dataclass, field
from typing import Any, NoReturn

from ...config.language import marked, sentences, tr
from ..errors import PipelineError, clip
from ..references import REFERENCE
from .fullwidth import outline, plain

MAX_CHARACTERS = 6000
MAX_ITEMS = 500
MAX_DEPTH = 4

_SPACE = re.compile(r"\s*")
_ARROW = re.compile(r"->|→")
# A hyphen is allowed inside a name only so that "top-k" gets a suggestion.
_NAME = re.compile(r"[^\W\d]\w*(?:-\w+)*")
_KEYWORD = re.compile(r"([^\W\d]\w*)\s*=")
_NUMBER = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
# The values in "temperature 0.8" or "top_k=5", where the brackets have been left out.
_LOOSE_NUMBERS = re.compile(rf"[ \t]*+[=:]?[ \t]*+({_NUMBER.pattern}(?:, *{_NUMBER.pattern})*+)")
_LOOSE_TEXT = re.compile(r"""[ \t]*+[=:]?[ \t]*+["'“@\[{]""")
_WORD = re.compile(rf"[-+]?[^\W\d]\w*|{REFERENCE}")
_JSON_STRING = re.compile(r'"(?:[^"\\]|\\.)*"', re.DOTALL)
_FULL_WIDTH_STRING = re.compile(r"＂((?:[^＂\\]|\\.)*)＂", re.DOTALL)
# Phones type curly quotes, and Python programmers single ones.
_OTHER_STRING = re.compile(r"[“„]([^“”]*)[”“]|'([^']*)'|‘([^’]*)’|＇([^＇]*)＇|「([^」]*)」")
_CONSTANTS = {"true": True, "false": False, "null": None}


@dataclass
class Call:
    """One step as it is written. `position` is its first character's, counted from 1."""

    name: str
    position: int
    arguments: list[Any] = field(default_factory=list)
    keywords: dict[str, Any] = field(default_factory=dict)


class NoBracketsError(PipelineError):
    """A step's values follow its name with no brackets. `call` is the step that was meant."""

    def __init__(self, call: Call) -> None:
        problem = sentences(tr("A step's values go in brackets."), how_to_write(call.name, call))
        super().__init__(at_character(call.position, problem))
        self.call = call


def how_to_write(name: str, call: Call) -> str:
    """A sentence that spells the call with this name. Only for numbers: text may be a secret."""
    if not call.arguments or call.keywords or set(map(type, call.arguments)) - {int, float}:
        return ""
    return tr("Write {step}.", step=clip(f"{name}({', '.join(map(str, call.arguments))})", 80))


def at_character(position: int, problem: object) -> str:
    return tr("At character {position}: {problem}", position=position, problem=problem)


def read_calls(text: str) -> list[Call]:
    """Read steps that are separated by arrows or line breaks."""
    reader = _Reader(text)
    calls = [reader.call()]
    while True:
        on_new_line = "\n" in reader.skip_space()
        if reader.at_end():
            return calls
        if not reader.match(_ARROW) and not on_new_line:
            reader.fail(marked("Expected -> between steps, but found {found}."))
        calls.append(reader.call())


def split_at_bars(text: str) -> list[str]:
    """The pipelines in "A | B". A bar inside quotes belongs to its step."""
    parts = (text[slice(*part.span())].strip() for part in re.finditer("[^|]+", outline(text)))
    return [part for part in parts if part]


def read_value(text: str) -> Any:
    """Read one parameter value. A decimal comma is understood, and other text is a string."""
    text = text.strip()
    digits = plain(text)
    if re.fullmatch(r"[-+]?[1-9][0-9]{0,2},[0-9]{3}", digits):
        raise PipelineError(
            tr(
                "{number} could mean {whole} or {decimal}. Write it without the comma.",
                number=text,
                whole=digits.replace(",", ""),
                decimal=digits.replace(",", "."),
            )
        )
    if re.fullmatch(r"[-+]?[0-9]*,[0-9]+", digits):
        text = digits.replace(",", ".")
    reader = _Reader(text)
    try:
        value = reader.value(depth=0)
    except PipelineError:
        if text.startswith(tuple('[{"［｛＂')):
            raise
        return text
    return value if reader.at_end() else text


class _Reader:
    """A recursive-descent parser over one text. Outside quotes, full-width forms are plain."""

    def __init__(self, text: str) -> None:
        if len(text) > MAX_CHARACTERS:
            raise PipelineError(
                tr(
                    "A pipeline may have {most:,} characters; this one has {count:,}.",
                    most=MAX_CHARACTERS,
                    count=len(text),
                )
            )
        self.typed = text
        self.text = plain(text)
        self.index = 0

    def call(self) -> Call:
        self.skip_space()
        position = self.index + 1
        name = self.match(_NAME) or self.fail(marked("Expected a step's name, but found {found}."))
        call = Call(name[0].lower(), position)
        after_name = self.index
        if loose := _LOOSE_NUMBERS.match(self.text, after_name):
            call.arguments = _loose_numbers(loose[1])
        if loose or _LOOSE_TEXT.match(self.text, after_name):
            raise NoBracketsError(call)
        if not self.take("("):
            self.index = after_name
            return call
        while self.more(")", first=not call.arguments and not call.keywords):
            self.argument(call)
        return call

    def argument(self, call: Call) -> None:
        if keyword := self.match(_KEYWORD):
            if keyword[1].lower() in call.keywords:
                self.refuse(tr("{name} is given twice.", name=clip(keyword[1])))
            call.keywords[keyword[1].lower()] = self.value(depth=0)
        elif call.keywords:
            self.fail(
                marked("Expected name=value, since an earlier value has a name, but found {found}.")
            )
        else:
            call.arguments.append(self.value(depth=0))

    def value(self, depth: int) -> Any:
        if depth > MAX_DEPTH:
            self.refuse(tr("Lists and maps may nest {most} deep.", most=MAX_DEPTH))
        if self.take("["):
            return [value for _, value in self.items("]", depth)]
        if self.take("{"):
            return dict(self.items("}", depth))
        if number := self.match(_NUMBER):
            return _number(number[0])
        if word := self.match(_WORD):
            # A word in another script is text, though it has no quotes.
            is_name = word[0].isascii() or word[0].startswith("@")
            text = word[0] if is_name else self.typed[word.start() : word.end()]
            return _CONSTANTS.get(text.lower(), text)
        return self.string(marked("Expected a value, but found {found}."))

    def items(self, closer: str, depth: int) -> list[tuple[str, Any]]:
        found: list[tuple[str, Any]] = []
        while self.more(closer, first=not found):
            if len(found) == MAX_ITEMS:
                self.refuse(tr("A list or map may have {most} items.", most=MAX_ITEMS))
            key = self.key() if closer == "}" else ""
            found.append((key, self.value(depth + 1)))
        return found

    def key(self) -> str:
        key = self.string(marked("Expected a key in quotes, but found {found}."))
        if not self.take(":"):
            self.fail(marked("Expected a colon, but found {found}."))
        return key

    def more(self, closer: str, first: bool) -> bool:
        """Whether another item comes before `closer`. A trailing comma is allowed."""
        if self.take(closer):
            return False
        if not first and not self.take(","):
            self.fail(marked("Expected a comma or {closer}, but found {found}."), closer=closer)
        return not self.take(closer)

    def string(self, failure: str) -> str:
        if other := self.match(_OTHER_STRING, as_typed=True):
            quoted = json.dumps(other[other.lastindex or 0])
        elif wide := self.match(_FULL_WIDTH_STRING, as_typed=True):
            quoted = _as_json(wide[1])
        else:
            quoted = (self.match(_JSON_STRING, as_typed=True) or self.fail(failure))[0]
        try:
            # Encoding refuses half of a surrogate pair, which no database or message can hold.
            return json.loads(quoted, strict=False).encode().decode()
        except ValueError:
            self.refuse(tr("The text {text} has a bad backslash escape.", text=clip(ascii(quoted))))

    def skip_space(self) -> str:
        start = self.index
        if space := _SPACE.match(self.text, start):
            self.index = space.end()
        return self.text[start : self.index]

    def match(self, pattern: re.Pattern[str], as_typed: bool = False) -> re.Match[str] | None:
        self.skip_space()
        if found := pattern.match(self.typed if as_typed else self.text, self.index):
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

    def fail(self, message: str, **values: str) -> NoReturn:
        """Refuse with a message that quotes what comes next as its {found}."""
        found = tr("the end") if self.at_end() else repr(self.typed[self.index : self.index + 12])
        self.refuse(tr(message, found=found, **values))

    def refuse(self, problem: str) -> NoReturn:
        raise PipelineError(at_character(self.index + 1, problem))


def _as_json(inside: str) -> str:
    """What stood between full-width quotes, as a JSON string with the same escapes."""
    changes = {'"': '\\"', "\\＂": "＂"}
    return '"{}"'.format(re.sub(r'\\.|"', lambda found: changes.get(found[0], found[0]), inside))


def _loose_numbers(text: str) -> list[Any]:
    is_decimal_comma = re.fullmatch(r"[-+]?[0-9],[0-9]+", text)
    parts = [text.replace(",", ".")] if is_decimal_comma else text.split(",")
    return [_number(part.strip()) for part in parts]


def _number(text: str) -> int | float | str:
    """The number's value. One that is too large stays text, for validation to refuse."""
    if text.lstrip("+-").isdigit():
        return int(text) if len(text) <= 19 else text
    return float(text) if math.isfinite(float(text)) else text
