"""The commands as Discord registers them, and their options as Discord sends them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ...config.text import storable
from ...strategies.errors import clip
from ..commands.command import Command, Option

_SUBCOMMAND = 1
_MESSAGE_MENU = 3
# Numbers are text too, so that "0,7" and "random" reach us and errors can name the range.
_OPTION_TYPES = {"text": 3, "flag": 5, "file": 11}
# In servers and DMs. Never as an app on a person's account, which would work in any server.
_AVAILABILITY = {"contexts": [0, 1], "integration_types": [0]}


def registration(commands: Iterable[Command]) -> list[dict[str, Any]]:
    """No default permissions are set: roles and playgrounds can only be checked in code."""
    top: dict[str, dict[str, Any]] = {}
    for command in commands:
        first, _, second = command.name.partition(" ")
        entry = {"description": command.summary, "options": list(map(_option, command.options))}
        root = {"type": 1, "name": first, **_AVAILABILITY}
        if second:
            group = top.setdefault(
                first, root | {"description": f"{first} commands", "options": []}
            )
            group["options"].append(entry | {"type": _SUBCOMMAND, "name": second})
        else:
            top[first] = root | entry
        if command.on_messages:
            top[first.title()] = root | {"type": _MESSAGE_MENU, "name": first.title()}
    return list(top.values())


def _option(option: Option) -> dict[str, Any]:
    return {
        "type": _OPTION_TYPES[option.kind],
        "name": option.name,
        "description": clip(option.description, 100),
        "required": option.required,
    } | ({"autocomplete": True} if option.complete else {})


@dataclass(frozen=True)
class Invocation:
    name: str
    # A file's value is its attachment id.
    values: dict[str, str]
    focused: str = ""


def read_slash_command(data: dict[str, Any]) -> Invocation:
    if data.get("type") == _MESSAGE_MENU:
        return Invocation(data["name"].lower(), {"reply": data["target_id"]})
    name, options = data["name"], data.get("options", [])
    if options and options[0].get("type") == _SUBCOMMAND:
        name, options = f"{name} {options[0]['name']}", options[0].get("options", [])
    return Invocation(
        name,
        {option["name"]: storable(str(option.get("value", ""))) for option in options},
        next((option["name"] for option in options if option.get("focused")), ""),
    )


def form_text(component: dict[str, Any]) -> str:
    """The text of a submitted modal's one input, however Discord has nested it."""
    children = component.get("components") or filter(None, [component.get("component")])
    return storable(component.get("value") or "".join(map(form_text, children)))
