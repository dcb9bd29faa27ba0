"""Buttons, select menus and forms. A custom id holds its command, so that it outlasts a restart.

discord.py keeps every running view and modal in memory, so these are stopped before they are sent,
and their use arrives as a plain interaction event. A DynamicItem would not do: there is none for
forms, and it ignores a press if an edit has just taken the button away.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from urllib.parse import parse_qsl, urlencode

import discord

from ...config.language import tr
from ..commands.result import Action, Form, Menu
from ..commands.table import COMMANDS
from .splitting import shorten

_LABEL_CHARACTERS = 100
# The button that says no. No command can have this name.
CANCEL = "!cancel"
# These keys in a custom id are no options. Posted messages hold them, so they cannot change.
_MENU_OPTION_KEY = "="
_INDEX_KEY = "-"
_CONFIRMS_KEY = "."


def view_of(controls: Sequence[Action]) -> discord.ui.View:
    view = discord.ui.View(timeout=None)
    for index, control in enumerate(controls):
        view.add_item(_item(control, index))
    view.stop()
    return view


def question_buttons(confirm: Action) -> list[Action]:
    yes = dataclasses.replace(confirm, arguments={**confirm.arguments, _CONFIRMS_KEY: "1"})
    return [yes, Action(tr("Cancel"), CANCEL, {})]


def modal_of(form: Form) -> discord.ui.Modal:
    modal = discord.ui.Modal(title=form.title, custom_id=_custom_id(form.command, form.arguments))
    style = discord.TextStyle.long
    modal.add_item(
        discord.ui.TextInput(label=tr("Text"), custom_id="text", style=style, default=form.text)
    )
    modal.stop()
    return modal


def read_control(custom_id: str, entered: str) -> tuple[str, dict[str, str]]:
    """The name and the values of the command that a control runs, with what was chosen or typed."""
    name, _, query = custom_id.partition("?")
    values = dict(parse_qsl(query))
    if _MENU_OPTION_KEY in values:
        values[values[_MENU_OPTION_KEY]] = entered
    elif entered and name in COMMANDS:
        values = COMMANDS[name].filled_in(values, entered)
    return name, values


def is_confirmation(custom_id: str) -> bool:
    """Whether the control is the yes of a question, which can be answered only once."""
    return _CONFIRMS_KEY in read_control(custom_id, "")[1]


def _custom_id(command: str, values: Mapping[str, str]) -> str:
    return f"{command}?{urlencode(values, safe='#')}" if values else command


def _item(control: Action, index: int) -> discord.ui.Item[discord.ui.View]:
    # The index keeps the ids of two like buttons apart.
    values = {**control.arguments, _INDEX_KEY: str(index)}
    if isinstance(control, Menu):
        values[_MENU_OPTION_KEY] = control.option
    custom_id = _custom_id(control.command, values)
    if not isinstance(control, Menu):
        return discord.ui.Button(
            label=control.label, custom_id=custom_id, disabled=not control.enabled
        )
    menu = discord.ui.Select(placeholder=control.label, custom_id=custom_id)
    for value, label in control.choices:
        menu.add_option(label=shorten(label, _LABEL_CHARACTERS), value=value)
    return menu
