"""Which language a request is answered in."""

import contextlib
import os
import re
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Literal, get_args

Language = Literal["en", "zh-CN"]
LANGUAGES: tuple[Language, ...] = get_args(Language)
ENGLISH: Language = "en"

# The locales that each language serves. Readers of Traditional Chinese get their next choice.
_LOCALES: dict[Language, str] = {"en": r"en(-.*)?", "zh-CN": r"zh(-(cn|sg|hans)(-.*)?)?"}

_current: ContextVar[Language] = ContextVar("language", default=ENGLISH)


def choose_language(setting: Language | Literal["auto"], *locales: str) -> Language:
    """The config's language, or for "auto" the first of the locales that there is one for.

    A locale may be written as Discord, a browser or a shell does: zh-CN, zh;q=0.9 or zh_CN.UTF-8.
    """
    if setting != "auto":
        return setting
    for locale in locales:
        tag = re.split(r"[.;@]", locale)[0].strip().lower().replace("_", "-")
        for language, pattern in _LOCALES.items():
            if re.fullmatch(pattern, tag):
                return language
    return ENGLISH


def shell_locales() -> list[str]:
    """The locales that the environment asks for, in the order in which gettext reads them."""
    names = ("LANGUAGE", "LC_ALL", "LC_MESSAGES", "LANG")
    return next(filter(None, map(os.environ.get, names)), "").split(":")


def current_language() -> Language:
    """The language of the request that is being served."""
    return _current.get()


def set_language(language: Language) -> None:
    """Make messages in this language, for the rest of the task and in the tasks that it starts."""
    _current.set(language)


@contextlib.contextmanager
def speaking(language: Language) -> Iterator[None]:
    """As `set_language`, but only within the block."""
    previous = _current.set(language)
    try:
        yield
    finally:
        _current.reset(previous)
