"""Reads the gettext catalogues: a folder for each language, with a .po file for each domain."""

import functools
import gettext
import io
from pathlib import Path

import polib

from .choice import ENGLISH, Language

# The domain of the messages that Python code makes.
MESSAGES = "messages"


def catalog_path(language: Language, domain: str = MESSAGES) -> Path:
    return Path(__file__).parent / language / f"{domain}.po"


@functools.cache
def translations(language: Language) -> gettext.NullTranslations:
    """The language's messages. They are compiled here, so that an install has no build step."""
    if language == ENGLISH:
        return gettext.NullTranslations()
    return gettext.GNUTranslations(io.BytesIO(_read(language, MESSAGES).to_binary()))


@functools.cache
def catalog(language: Language, domain: str) -> dict[str, str]:
    """A domain's translations by their English text, for a page. A plural has its first form."""
    if language == ENGLISH:
        return {}
    entries = _read(language, domain).translated_entries()
    return {entry.msgid: entry.msgstr or entry.msgstr_plural[0] for entry in entries}


def _read(language: Language, domain: str) -> polib.POFile:
    return polib.pofile(catalog_path(language, domain).read_text(encoding="utf-8"))
