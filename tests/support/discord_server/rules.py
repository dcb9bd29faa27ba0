"""Discord's limits. Each check raises the error that Discord would answer with."""

import re

from .entities import Permission

UPLOAD_BYTES = 10 * 2**20
# The errors that only a faulty client gets.
MISTAKES = (0, 40005, 50005, 50006, 50035)


class ApiError(Exception):
    def __init__(self, status, code, message):
        super().__init__(message)
        self.status, self.code = status, code


def require(condition, what):
    if not condition:
        raise ApiError(400, 50035, f"Invalid Form Body: {what}")


def fits(text, most, what, least=1):
    """In UTF-16 units, the stricter reading of "characters"."""
    size = len((text or "").encode("utf-16-le")) // 2
    require(least <= size <= most, f"{what} must have {least} to {most} characters, not {size}")
    return size


def require_permission(channel, user, needed):
    granted = channel.permissions(user)
    if not granted & Permission.VIEW:
        raise ApiError(403, 50001, "Missing Access")
    if granted & needed != needed:
        raise ApiError(403, 50013, "Missing Permissions")


def check_message(content, embeds, components, files):
    if not (content.strip() or embeds or components or files):
        raise ApiError(400, 50006, "Cannot send an empty message")
    fits(content, 2000, "content", least=0)
    require(len(embeds) <= 10 and sum(map(_embed_size, embeds)) <= 6000, "embeds are too large")
    _check_rows(components)
    require(len(files) <= 10, "over 10 files")
    if any(len(file.data) > UPLOAD_BYTES for file in files):
        raise ApiError(413, 40005, "Request entity too large")
    for file in files:
        fits(file.alt_text, 1024, "alt text", least=0)


def _embed_size(embed):
    fields = embed.get("fields", [])
    require(len(fields) <= 25, "over 25 fields")
    return (
        fits(embed.get("title"), 256, "title", least=0)
        + fits(embed.get("description"), 4096, "description", least=0)
        + fits(embed.get("footer", {}).get("text"), 2048, "footer", least=0)
        + sum(fits(f["name"], 256, "field") + fits(f["value"], 1024, "value") for f in fields)
    )


def _check_rows(rows):
    require(len(rows) <= 5, "over 5 rows")
    for row in rows:
        controls = row["components"]
        only_buttons = all(control["type"] == 2 for control in controls)
        require(1 <= len(controls) <= (5 if only_buttons else 1), "a row is empty or too full")
        for control in controls:
            if "url" not in control:
                fits(control.get("custom_id"), 100, "custom_id")
            if only_buttons:
                fits(control.get("label"), 80, "label", least=0 if control.get("emoji") else 1)
            else:
                _check_select(control)
    ids = [
        control["custom_id"]
        for row in rows
        for control in row["components"]
        if "custom_id" in control
    ]
    _unique(ids, "custom_id")


def _check_select(select):
    options = select["options"]
    require(1 <= len(options) <= 25, "a select menu takes 1 to 25 options")
    fits(select.get("placeholder"), 150, "placeholder", least=0)
    _unique([option["value"] for option in options], "option value")
    for option in options:
        fits(option["label"].strip(), 100, "option label")
        fits(option["value"], 100, "option value")
        fits(option.get("description"), 100, "option description", least=0)


def check_webhook_name(name):
    fits(name.strip(), 80, "name")
    is_reserved = re.search(r"clyde|discord|```|\A(everyone|here)\Z", name.strip(), re.IGNORECASE)
    require(not is_reserved, f"a webhook cannot be called {name}")


def check_modal(modal):
    fits(modal["title"], 45, "title")
    fits(modal["custom_id"], 100, "custom_id")
    require(1 <= len(modal["components"]) <= 5, "a modal takes 1 to 5 inputs")
    for row in modal["components"]:
        text_input = row["components"][0] if row["type"] == 1 else row["component"]
        fits(row.get("label") or text_input.get("label"), 45, "label")
        fits(text_input.get("value"), 4000, "value", least=0)


def check_choices(choices):
    require(len(choices) <= 25, "over 25 choices")
    for choice in choices:
        fits(choice["name"], 100, "choice name")
        fits(choice["value"], 100, "choice value", least=0)


def check_commands(commands):
    _unique([(command.get("type", 1), command["name"]) for command in commands], "command")
    slash = [command for command in commands if command.get("type", 1) == 1]
    menus = [command for command in commands if command.get("type") == 3]
    require(len(slash) <= 100 and len(menus) <= 5, "too many commands")
    for command in slash:
        require(_check_option(command) <= 8000, f"/{command['name']} has too much text")
    for menu in menus:
        for name in _localised(menu, "name"):
            fits(name, 32, "menu name")
        require(not menu.get("description") and not menu.get("options"), "a menu is only a name")


def _check_option(option):
    """A command, subcommand or option, with all below it. Returns the size of their text."""
    name, options = option["name"], option.get("options", [])
    require(re.fullmatch(r"[-\w]{1,32}", name) and name == name.lower(), f"bad name {name}")
    require(len(options) <= 25, f"{name} has over 25 options")
    _unique([child["name"] for child in options], f"option of {name}")
    required = [child.get("required", False) for child in options]
    require(required == sorted(required, reverse=True), f"{name}: required options come first")
    require(
        len({child["type"] in (1, 2) for child in options}) <= 1, f"{name} mixes subcommands in"
    )
    if option.get("autocomplete"):
        require(option["type"] in (3, 4, 10), f"{name} cannot have autocomplete")
    # Of a field's localisations, only the longest counts.
    descriptions = _localised(option, "description")
    size = len(name) + max(fits(text, 100, f"the description of {name}") for text in descriptions)
    return size + sum(map(_check_option, options))


def _localised(option, key):
    return [option.get(key), *(option.get(f"{key}_localizations") or {}).values()]


def _unique(values, what):
    require(len(set(values)) == len(values), f"duplicate {what}")
