"""Finds the lorebook in a document, and changes its entries so that all other keys stay."""

import copy
import re
from typing import Any

from ...config.language import tr
from .card import fields_of, is_card, with_fields
from .documents import Json, object_at, read_fields
from .errors import CardError
from .lorebook import Lorebook

# A pattern, which may hold commas, or else the text up to a comma.
_KEY = re.compile(r"\s*(/(?:[^/\\]|\\.)+/[a-z]*(?=\s*(?:[,，]|$))|[^,，]+)")


def read_lorebook(document: Json) -> Lorebook:
    """The lorebook that is the document, or that its card holds."""
    book = book_in(document)
    if "entries" not in book and is_card(document):
        raise CardError(tr("It is a character card with no lorebook. Use /character import."))
    if "entries" not in book:
        raise CardError(tr("It is JSON, but has no entries, so it is no lorebook."))
    lorebook = read_fields(Lorebook, book)
    if lorebook.entries and not any(entry.content for entry in lorebook.entries):
        raise CardError(tr("None of its entries has content. Export it in SillyTavern's format."))
    return lorebook


def book_in(document: Json) -> Json:
    fields = fields_of(document)
    return object_at(fields, "character_book") if is_card(document) else fields


def split_keys(text: str) -> list[str]:
    return [key.strip() for key in _KEY.findall(text) if key.strip()]


def with_entry_changed(document: Json, index: int, field: str, value: Any) -> Json:
    """The document with another value for an entry's keys, content or enabled."""
    document = copy.deepcopy(document)
    entries = book_in(document)["entries"]
    listed = entries.values() if isinstance(entries, dict) else entries
    entry = [entry for entry in listed if entry][index]
    spellings = {field: value}
    if field == "keys":
        spellings["key"] = value
    elif field == "enabled":
        spellings["disable"] = not value
    # Some files have an entry in both the specification's spelling and SillyTavern's.
    entry |= {key: spellings[key] for key in spellings if key in entry} or {field: value}
    return document


def with_entry_added(document: Json, keys: list[str], content: str) -> Json:
    if is_card(document) and not book_in(document):
        document = with_fields(document, character_book=new_lorebook(""))
    document = copy.deepcopy(document)
    book = book_in(document)
    if isinstance(entries := book.get("entries"), dict):
        uid = next(number for number in range(len(entries) + 1) if str(number) not in entries)
        entries[str(uid)] = {"uid": uid, "key": keys, "content": content, "order": 100}
    else:
        fields = {"enabled": True, "insertion_order": 100, "extensions": {}}
        book["entries"] = [*(entries or []), {"keys": keys, "content": content, **fields}]
    return document


def new_lorebook(name: str) -> Json:
    return {"name": name, "entries": [], "extensions": {}}
