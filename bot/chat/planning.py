"""From stored turns and settings to what the model is asked."""

import datetime
import hashlib
import re
from collections.abc import Sequence

from ...config.storage.turn import Turn
from ...config.storage.turns import History
from ...model.request import Message
from ...strategies.errors import clip

# A turn that the model can also see in its own place is quoted by its start alone.
_EXCERPT_CHARACTERS = 200


def messages_from(history: History) -> tuple[Message, ...]:
    return tuple(
        Message("assistant", turn.text)
        if turn.role == "assistant"
        else Message("user", _full_text(turn, previous, history), turn.author, turn.speaker)
        for previous, turn in zip([None, *history.turns], history.turns, strict=False)
    )


def index_of(history: History, turn_id: int) -> int:
    return next((index for index, turn in enumerate(history.turns) if turn.id >= turn_id), 0)


def fill_placeholders(system: str, bot_name: str) -> str:
    """Only these names are replaced. Other braces, as in JSON, stay as they are."""
    now = datetime.datetime.now().astimezone()
    values = {"date": f"{now:%A, %B} {now.day}, {now.year}", "time": f"{now:%H:%M %Z}"}
    values |= {"bot": bot_name, "bot_name": bot_name}
    return re.sub(r"\{(\w+)\}", lambda found: values.get(found[1].lower(), found[0]), system)


def prompt_hash(prompt_ids: Sequence[int]) -> str:
    return hashlib.sha256(",".join(map(str, prompt_ids)).encode()).hexdigest()[:32]


def _full_text(turn: Turn, previous: Turn | None, history: History) -> str:
    quoted = history.quoted.get(turn.refers_to or 0)
    if quoted is None or (previous and quoted.id == previous.id):
        return _with_attachments(turn)
    in_context = quoted.role != "quote" and quoted.id >= history.turns[0].id
    text = clip(quoted.text, _EXCERPT_CHARACTERS) if in_context else _with_attachments(quoted)
    lines = f"{quoted.speaker} wrote: {text}".splitlines()
    return "\n".join([*(f"> {line}" for line in lines), "", _with_attachments(turn)]).rstrip()


def _with_attachments(turn: Turn) -> str:
    files = [f"[Attached file {file.name}]\n{file.text.strip()}" for file in turn.attachments]
    return "\n\n".join(part for part in (*files, turn.text) if part)
