"""The language of whoever is being answered, and messages in it. Any folder may import this."""

from .catalogs import catalog
from .choice import (
    ENGLISH,
    LANGUAGES,
    Language,
    choose_language,
    current_language,
    set_language,
    shell_locales,
    speaking,
)
from .messages import listed, marked, sentences, tr, trn

__all__ = [
    "ENGLISH",
    "LANGUAGES",
    "Language",
    "catalog",
    "choose_language",
    "current_language",
    "listed",
    "marked",
    "sentences",
    "set_language",
    "shell_locales",
    "speaking",
    "tr",
    "trn",
]
