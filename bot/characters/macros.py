"""Fills in the macros of a card's text, such as {{char}} and {{random:a,b}}."""

import datetime
import random
import re
import zlib
from dataclasses import dataclass

_TOKEN = re.compile(r"(\{\{(?!\{)|\}\}|<(?:bot|char|user)>)", re.IGNORECASE)
_CALL = re.compile(r"\s*(//|\w+)\s*(?::(.*)|(.*))", re.DOTALL)
_DICE = re.compile(r":?(?:([0-9]{1,2})?d)?([1-9][0-9]{0,8})([+-][0-9]{1,9})?", re.IGNORECASE)
_CHANGING = re.compile(r"\{\{\s*(random|roll|time)\b", re.IGNORECASE)
_SILENT = ("//", "comment", "hidden_key", "noop", "trim")
_MOST_DEPTH = 8


@dataclass(frozen=True)
class Macros:
    """What the macros stand for. A name stays text, whatever it holds."""

    char: str
    user: str
    # Of {{random}} and {{roll}}.
    seed: int = 0
    # Of {{pick}}.
    conversation: str = ""

    def fill(self, text: str, original: str = "") -> str:
        """The text with its macros filled in, inner ones first. Unknown ones stay as they are."""
        if "{{" not in text and "<" not in text:
            return text
        filling = _Filling(self, zlib.crc32(text.encode()), original)
        # The text so far, and the inside of each macro that is still open.
        parts: list[list[str]] = [[]]
        for index, token in enumerate(_TOKEN.split(text)):
            if token == "{{" and len(parts) <= _MOST_DEPTH:
                parts.append([])
            elif token == "}}" and len(parts) > 1:
                inside = "".join(parts.pop())
                value = filling.value(inside, index)
                parts[-1].append(f"{{{{{inside}}}}}" if value is None else value)
            elif index % 2 and token.startswith("<"):
                parts[-1].append(self.user if token.lower() == "<user>" else self.char)
            else:
                parts[-1].append(token)
        return "{{".join(map("".join, parts))


def changing_macro(text: str) -> str:
    """The first macro in the text that differs from one reply to the next, or nothing."""
    found = _CHANGING.search(text)
    return f"{{{{{found[1].lower()}}}}}" if found else ""


@dataclass
class _Filling:
    """The macros of one text."""

    macros: Macros
    checksum: int
    original: str

    def value(self, inside: str, position: int) -> str | None:
        if not (call := _CALL.fullmatch(inside)):
            return None
        name, argument = call[1].lower(), call[2] or call[3] or ""
        if name in _SILENT:
            return ""
        if not argument:
            return self._variable(name)
        seed = self.macros.conversation if name == "pick" else self.macros.seed
        draws = random.Random(f"{seed} {self.checksum} {position}")
        if name in ("random", "pick"):
            return draws.choice(_options(argument))
        if name == "roll" and (dice := _DICE.fullmatch(argument.replace(" ", ""))):
            rolls = draws.choices(range(1, int(dice[2]) + 1), k=int(dice[1] or 1))
            return str(sum(rolls) + int(dice[3] or 0))
        return argument[::-1] if name == "reverse" else None

    def _variable(self, name: str) -> str | None:
        if name == "original":
            # Only once, so that a short card cannot make a huge prompt.
            original, self.original = self.original, ""
            return original
        if name in ("date", "time"):
            now = datetime.datetime.now().astimezone()
            return f"{now:%H:%M %Z}" if name == "time" else f"{now:%A, %B} {now.day}, {now.year}"
        return {"char": self.macros.char, "user": self.macros.user, "newline": "\n"}.get(name)


def _options(argument: str) -> list[str]:
    """The options of {{random:a,b}}, or of SillyTavern's {{random::a::b}}."""
    if argument.startswith(":"):
        return argument[1:].split("::")
    return [option.strip().replace("\\,", ",") for option in re.split(r"(?<!\\),", argument)]
