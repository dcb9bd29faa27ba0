"""What Discord's app sends for a command. Like the app, it offers only what is registered."""

from . import payloads
from .entities import Attachment, snowflake

_SLASH, _MESSAGE_MENU = 1, 3
_PYTHON_TYPES = {3: str, 4: int, 5: bool, 10: int | float, 11: tuple}


def slash(state, channel, name, values, focused=None):
    """A file is given as (name, bytes)."""
    first, _, second = name.partition(" ")
    command = _registered(state.commands, first, _SLASH)
    if second:
        command = _registered(command["options"], second, _SLASH)
    declared = {option["name"]: option for option in command.get("options", [])}
    missing = [
        key for key, option in declared.items() if option.get("required") and key not in values
    ]
    assert not missing or focused, f"/{name} needs {missing}"
    assert not focused or declared[focused].get("autocomplete"), f"{focused} has no autocomplete"
    options, resolved = [], {}
    for key, value in values.items():
        kind = declared[key]["type"]
        assert isinstance(value, _PYTHON_TYPES[kind]), f"{key} is an option of type {kind}"
        if isinstance(value, tuple):
            value = _upload(state, Attachment(*value), resolved)
        elif isinstance(value, str):
            assert len(value) <= 6000, "Discord's app takes 6,000 characters"
            _resolve_people(state, channel, value, resolved)
        focus = {"focused": True} if key == focused else {}
        options.append({"name": key, "type": kind, "value": value, **focus})
    if second:
        options = [{"name": second, "type": 1, "options": options}]
    data = {"id": str(snowflake()), "type": _SLASH, "name": first}
    return data | {
        key: part for key, part in [("options", options), ("resolved", resolved)] if part
    }


def message_menu(state, name, message):
    _registered(state.commands, name, _MESSAGE_MENU)
    target = payloads.message(state, message, readable=True)
    data = {"id": str(snowflake()), "type": _MESSAGE_MENU, "name": name, "target_id": target["id"]}
    return data | {"resolved": {"messages": {target["id"]: target}}}


def modal_submission(opened, texts):
    rows = []
    for row, text_input, text in zip(opened.modal["components"], opened.inputs, texts, strict=True):
        assert len(text) <= 4000, "Discord's app takes 4,000 characters"
        filled = {"type": 4, "custom_id": text_input["custom_id"], "value": text}
        inner = {"components": [filled]} if row["type"] == 1 else {"component": filled}
        rows.append({"type": row["type"], **inner})
    return {"custom_id": opened.modal["custom_id"], "components": rows}


def _registered(commands, name, kind):
    found = [
        command
        for command in commands
        if command["name"] == name and command.get("type", 1) == kind
    ]
    assert found, f"The bot has not registered {name}"
    return found[0]


def _upload(state, file, resolved):
    state.attachments[file.id] = file
    resolved.setdefault("attachments", {})[str(file.id)] = payloads.attachment(state, file)
    return str(file.id)


def _resolve_people(state, channel, text, resolved):
    for user in payloads.mentioned(state, channel, text)[0]:
        resolved.setdefault("users", {})[str(user.id)] = payloads.user(user)
        if channel.guild and user in channel.guild.members:
            resolved.setdefault("members", {})[str(user.id)] = payloads.member(channel.guild, user)
