"""An answer's buttons and menus. Each id holds its command, so that it outlasts a restart."""

from collections.abc import Sequence
from typing import Any
from urllib.parse import parse_qsl, urlencode

import discord

from ..commands.result import Action, Menu
from .slash import Invocation
from .splitting import shorten

_LABEL_CHARACTERS = 100
# Not options: a menu's option, and a number that keeps two like buttons' ids apart.
_OPTION, _NUMBER = "=", "-"


def view_of(controls: Sequence[Action]) -> discord.ui.View:
    view = discord.ui.View(timeout=None)
    for number, control in enumerate(controls):
        view.add_item(_item(control, number))
    # discord.py keeps every running view in memory. Presses arrive as interactions anyway.
    view.stop()
    return view


def read_control(data: dict[str, Any]) -> Invocation:
    name, _, query = data["custom_id"].partition("?")
    values = dict(parse_qsl(query))
    if option := values.get(_OPTION):
        values[option] = "".join(data.get("values", [])[:1])
    return Invocation(name, values)


def _item(control: Action, number: int) -> discord.ui.Item[discord.ui.View]:
    if not isinstance(control, Menu):
        custom_id = _id(control, {_NUMBER: str(number)})
        return discord.ui.Button(
            label=control.label, custom_id=custom_id, disabled=not control.enabled
        )
    options = [
        discord.SelectOption(label=shorten(label, _LABEL_CHARACTERS), value=value)
        for value, label in control.choices
    ]
    custom_id = _id(control, {_NUMBER: str(number), _OPTION: control.option})
    return discord.ui.Select(placeholder=control.label, custom_id=custom_id, options=options)


def _id(control: Action, extra: dict[str, str]) -> str:
    return f"{control.command}?{urlencode({**control.arguments, **extra}, safe='#')}"
