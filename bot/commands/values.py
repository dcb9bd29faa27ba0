"""Reads what people type as a command's value."""

import re
from collections.abc import Iterable

from ...config.schema import MAX_STOP_CHARACTERS, MAX_STOP_STRINGS, MAX_SYSTEM_CHARACTERS
from ...strategies.errors import clip, did_you_mean
from ...strategies.pipeline.fullwidth import outline, plain, plain_word
from ...strategies.pipeline.parser import read_value
from ..chat.errors import ChatError

_FLAGS = {"true": True, "on": True, "yes": True, "1": True}
_FLAGS |= {"false": False, "off": False, "no": False, "0": False}
_LARGEST_SEED = 2**63 - 1
_NAME_CHARACTERS = 40


def unlabelled(text: str) -> str:
    """The value in a completion's label, such as "2: top_k(50)", which a client may submit."""
    return plain(text).partition(":")[0].strip()


def alternatives(text: str) -> list[str]:
    """The texts between bars. A bar inside quotes belongs to its step."""
    parts = (
        text[part.start() : part.end()].strip() for part in re.finditer("[^|]+", outline(text))
    )
    return [part for part in parts if part]


def flag(text: str) -> bool:
    if plain_word(text) not in _FLAGS:
        raise ChatError(f"The value must be true or false, not {clip(text)}.")
    return _FLAGS[plain_word(text)]


def number(text: str) -> object:
    """A number if the text is one, with 50.0 as 50. Otherwise the step's validation refuses it."""
    value = read_value(text)
    return int(value) if isinstance(value, float) and value.is_integer() else value


def whole_number(text: str, low: int, high: int, what: str) -> int:
    value = number(text)
    if type(value) is not int or not low <= value <= high:
        raise ChatError(f"{what} must be a whole number from {low} to {high}, not {clip(text)}.")
    return value


def seed(text: str) -> int | None:
    if plain_word(text) == "random":
        return None
    return whole_number(text, 0, _LARGEST_SEED, "Unless it is random, the seed")


def max_tokens(text: str, window: int, cap: int) -> int:
    bound = "the operator's limit" if cap <= window else "the size of the context"
    return whole_number(text, 1, min(window, cap), f"Given {bound}, the length")


def system(text: str) -> str:
    if len(text) > MAX_SYSTEM_CHARACTERS:
        raise ChatError(
            f"That system prompt is too long: over {MAX_SYSTEM_CHARACTERS:,} characters."
        )
    return "" if plain_word(text) == "none" else text.strip()


def stop_strings(text: str) -> list[str]:
    """A JSON list, or one string in which \\n stands for a line break."""
    if plain_word(text) == "none":
        return []
    is_json = re.match(r'\s*(\[\s*["“\'\]]|["“].*["”]\s*$)', plain(text))
    value = read_value(text) if is_json else text.replace("\\n", "\n")
    stops = value if isinstance(value, list) else [value]
    fit = all(isinstance(stop, str) and 0 < len(stop) <= MAX_STOP_CHARACTERS for stop in stops)
    if not fit or len(stops) > MAX_STOP_STRINGS:
        raise ChatError(
            f"Give up to {MAX_STOP_STRINGS} stop strings of 1 to {MAX_STOP_CHARACTERS} characters, "
            'as in ["END", "\\n\\n"], or none.'
        )
    return stops


def thinking(text: str) -> str:
    if plain_word(text) not in _FLAGS:
        raise ChatError(f"Thinking must be on, off or default, not {clip(text)}.")
    return "on" if flag(text) else "off"


def model(text: str, names: Iterable[str]) -> str:
    """One of the config's model names. Nobody in chat can give an address or a hub id."""
    known = {plain_word(name): name for name in names}
    if name := known.get(unlabelled(text).lower()):
        return name
    hint = did_you_mean(text, known.values()) or f" Choose from {', '.join(known.values())}."
    raise ChatError(f"There is no model called {clip(text)}.{hint}")


def saved_name(text: str) -> str:
    """A preset's or persona's name. It is also used as a file name."""
    name = "-".join(plain_word(text).strip('"“”').split())
    if not re.fullmatch(rf"\w[\w.-]{{0,{_NAME_CHARACTERS - 1}}}", name):
        raise ChatError(
            f"A name has up to {_NAME_CHARACTERS} letters, digits, dots and dashes, unlike "
            f"{clip(text)}."
        )
    return name
