"""Writes the docs' tables of commands and config keys. Run as a module, with the docs' folder."""

import json
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from pydantic import BaseModel

from ...config.schema import Access, Config
from ...strategies.pipeline.parameters import allowed_values
from ..chat.caller import Rank
from ..commands.command import Command
from ..commands.table import GROUPS

PAGES = ("commands.md", "configuration.md")
_GENERATED = re.compile(r"(<!-- make docs: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
_WHO = {Rank.MEMBER: "anyone", Rank.TUNER: "tuner", Rank.MANAGER: "manager", Rank.ADMIN: "admin"}
# Each has a section of its own.
_NOT_LISTED = ("access", "models", "discord_token", "api_key", "secret_values")


def refreshed(page: str) -> str:
    """The page, with each table between its marks written afresh."""
    tables = {"commands": _commands(), "keys": _keys(Config), "access": _keys(Access)}
    return _GENERATED.sub(lambda found: f"{found[1]}\n{tables[found[2]]}\n{found[3]}", page)


def _commands() -> str:
    return "\n".join(
        f"### {group.title}\n\n"
        + _table(("Command", "Does", "Who"), map(_command_row, group.commands()))
        for group in GROUPS
    )


def _command_row(command: Command) -> tuple[str, ...]:
    options = [f"{option.name.upper()}: {option.description}" for option in command.options]
    who = "owner" if command.owner_only else _WHO[command.rank]
    return f"`{command.usage}`", "<br>".join([command.summary, *options]), who


def _keys(model: type[BaseModel]) -> str:
    return _table(("Key", "Default", "Allowed", "Meaning"), _key_rows(model))


def _key_rows(model: type[BaseModel]) -> Iterator[tuple[str, ...]]:
    schema = model.model_json_schema()
    for key, entry in schema["properties"].items():
        if key not in _NOT_LISTED:
            default = entry.get("default")
            shown = "" if default is None else f"`{json.dumps(default)}`"
            allowed = allowed_values(entry, schema).removesuffix(" or null")
            yield f"`{key}`", shown, allowed, entry["description"]


def _table(heads: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    lines = [" | ".join(cell.replace("|", "\\|") for cell in row) for row in (heads, *rows)]
    lines.insert(1, " | ".join(["---"] * len(heads)))
    return "".join(f"| {line} |\n" for line in lines)


if __name__ == "__main__":
    for path in (Path(sys.argv[1], name) for name in PAGES):
        path.write_bytes(refreshed(path.read_text(encoding="utf-8")).encode())
