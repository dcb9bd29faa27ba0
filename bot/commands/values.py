"""Reads what people type as a command's value."""

import re
from collections.abc import Iterable

from ...config.language import listed, tr
from ...config.schema import MAX_STOP_CHARACTERS, MAX_STOP_STRINGS, MAX_SYSTEM_CHARACTERS
from ...strategies.errors import clip, did_you_mean
from ...strategies.pipeline.fullwidth import plain, plain_word
from ...strategies.pipeline.parser import read_value
from ..chat.errors import ChatError

_FLAGS = {"true": True, "on": True, "yes": True, "1": True}
_FLAGS |= {"false": False, "off": False, "no": False, "0": False}
_LARGEST_SEED = 2**63 - 1
_NAME_CHARACTERS = 40


def unlabelled(text: str) -> str:
    """The value in a completion's label, such as "2: top_k(50)", which a client may submit."""
    return plain(text).partition(":")[0].strip()


def flag(text: str) -> bool:
    if plain_word(text) not in _FLAGS:
        raise ChatError(tr("The value must be true or false, not {text}.", text=clip(text)))
    return _FLAGS[plain_word(text)]


def number(text: str) -> object:
    """A number if the text is one, with 50.0 as 50. Otherwise the step's validation refuses it."""
    value = read_value(text)
    return int(value) if isinstance(value, float) and value.is_integer() else value


def whole_number(text: str, low: int, high: int, what: str) -> int:
    value = number(text)
    if type(value) is not int or not low <= value <= high:
        raise ChatError(
            tr(
                "{what} must be a whole number from {low} to {high}, not {text}.",
                what=what,
                low=low,
                high=high,
                text=clip(text),
            )
        )
    return value


def seed(text: str) -> int | None:
    if plain_word(text) == "random":
        return None
    return whole_number(text, 0, _LARGEST_SEED, tr("Unless it is random, the seed"))


def max_tokens(text: str, window: int, cap: int) -> int:
    if cap <= window:
        return whole_number(text, 1, cap, tr("Given the operator's limit, the length"))
    return whole_number(text, 1, window, tr("Given the size of the context, the length"))


def system(text: str) -> str:
    if len(text) > MAX_SYSTEM_CHARACTERS:
        raise ChatError(
            tr(
                "That system prompt is too long: over {limit:,} characters.",
                limit=MAX_SYSTEM_CHARACTERS,
            )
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
            tr(
                'Give up to {limit} stop strings of 1 to {length} characters, as in ["END", '
                '"\\n\\n"], or none.',
                limit=MAX_STOP_STRINGS,
                length=MAX_STOP_CHARACTERS,
            )
        )
    return stops


def thinking(text: str) -> str:
    if plain_word(text) not in _FLAGS:
        raise ChatError(tr("Thinking must be on, off or default, not {text}.", text=clip(text)))
    return "on" if flag(text) else "off"


def model(text: str, names: Iterable[str]) -> str:
    """One of the config's model names. Nobody in chat can give an address or a hub id."""
    known = {plain_word(name): name for name in names}
    if name := known.get(unlabelled(text).lower()):
        return name
    hint = did_you_mean(text, known.values()) or tr(
        " Choose from {names}.", names=listed(known.values())
    )
    raise ChatError(tr("There is no model called {text}.{hint}", text=clip(text), hint=hint))


def saved_name(text: str) -> str:
    """A preset's or persona's name. It is also used as a file name."""
    name = "-".join(plain_word(text).strip('"“”').split())
    if not re.fullmatch(rf"\w[\w.-]{{0,{_NAME_CHARACTERS - 1}}}", name):
        raise ChatError(
            tr(
                "A name has up to {name_characters} letters, digits, dots and dashes, unlike "
                "{text}.",
                name_characters=_NAME_CHARACTERS,
                text=clip(text),
            )
        )
    return name
