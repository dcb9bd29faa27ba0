"""Finds every message for people. Run as a module, it brings the catalogues up to date."""

import ast
import string
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import polib
import typer

from ... import bot, config, model, strategies
from ...config.language import ENGLISH, LANGUAGES, Language
from ...config.language.catalogs import catalog_path
from ...config.template import described_keys
from ..commands.table import GROUPS
from ..sandbox.sandbox import built_in_catalog
from .help_text import with_help
from .program import app

_MARKERS = ("tr", "trn", "marked")


def find_messages() -> list[polib.POEntry]:
    """Each message once, with the places that have it and no translation."""
    entries: dict[str, polib.POEntry] = {}
    for place, texts in _declared():
        for text in filter(None, texts):
            _note(entries, place, text)
    for place, call in marking_calls():
        forms = call.args[: 2 if ast.unparse(call.func) == "trn" else 1]
        if texts := [str(form.value) for form in forms if isinstance(form, ast.Constant)]:
            _note(entries, place, *texts)
    return list(entries.values())


def marking_calls() -> Iterator[tuple[str, ast.Call]]:
    """Each call of `tr`, `trn` or `marked` in the source, with its file."""
    for package in (bot, config, model, strategies):
        folder = Path(package.__path__[0])
        for path in sorted(folder.rglob("*.py")):
            nodes = ast.walk(ast.parse(path.read_bytes()))
            calls = [node for node in nodes if isinstance(node, ast.Call)]
            for call in sorted(calls, key=lambda call: (call.lineno, call.col_offset)):
                if isinstance(call.func, ast.Name) and call.func.id in _MARKERS:
                    yield path.relative_to(folder.parent).as_posix(), call


def updated_catalog(language: Language) -> polib.POFile:
    """The catalogue with today's messages. A new one has no translation yet."""
    catalog = polib.pofile(str(catalog_path(language)), wrapwidth=0)
    known = {entry.msgid: entry for entry in catalog}
    catalog[:] = find_messages()
    for entry in catalog:
        if (old := known.get(entry.msgid)) and old.msgid_plural == entry.msgid_plural:
            entry.msgstr, entry.msgstr_plural = old.msgstr, old.msgstr_plural
            entry.tcomment, entry.flags = old.tcomment, old.flags
    return catalog


def problems(catalog: polib.POFile) -> Iterator[str]:
    """A line for each message with no translation, or with other placeholders in it."""
    for entry in catalog:
        wanted = placeholders(entry.msgid_plural or entry.msgid)
        translations = entry.msgstr_plural.values() or [entry.msgstr]
        if not entry.translated():
            yield f"No translation: {entry.msgid}"
        elif any(placeholders(text) != wanted for text in translations):
            yield f"Other placeholders: {entry.msgid}"


def placeholders(text: str) -> set[tuple[str, str | None, str | None]] | None:
    """Each placeholder's name, format and conversion. None if a brace is out of place."""
    try:
        parts = list(string.Formatter().parse(text))
    except ValueError:
        return None
    return {(name, spec, conversion) for _, name, spec, conversion in parts if name is not None}


def _declared() -> Iterator[tuple[str, Iterable[str]]]:
    """The texts that need no mark, since they are declared as data."""
    for group in GROUPS:
        yield "commands", [group.title]
        for command in group.commands():
            yield "commands", [command.summary, *(option.description for option in command.options)]
            # The name in Discord's menu of a message.
            yield "commands", [command.name.title()] if command.on_messages else []
    for step in built_in_catalog().steps.values():
        yield "steps", [step.summary, *step.details]
        yield "steps", [parameter.description for parameter in step.parameters]
    yield "command-line", [part.help for part in with_help(typer.main.get_command(app))]
    yield "config-keys", described_keys()


def _note(entries: dict[str, polib.POEntry], place: str, text: str, plural: str = "") -> None:
    entry = entries.setdefault(text, polib.POEntry(msgid=text))
    if plural:
        entry.msgid_plural, entry.msgstr_plural = plural, {0: ""}
    if (place, "") not in entry.occurrences:
        entry.occurrences.append((place, ""))


def main() -> None:
    found = []
    for language in LANGUAGES:
        if language != ENGLISH:
            catalog = updated_catalog(language)
            catalog.save(newline="\n")
            found += [f"{language}: {problem}" for problem in problems(catalog)]
    sys.exit("\n".join(found) or 0)


if __name__ == "__main__":
    main()
