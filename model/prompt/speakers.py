"""Turns messages into alternating turns, with speaker labels when several people talk."""

import dataclasses
import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass

from ..request import Message, Request

USER, ASSISTANT = "User", "Assistant"


@dataclass(frozen=True)
class Transcript:
    """Messages as the turns that a chat template takes."""

    turns: list[dict[str, str]]
    # The labels in use. If the model writes one, it has gone on as that person.
    speakers: tuple[str, ...]
    # The index of the first of the request's messages that it holds.
    start: int
    whole_quotes: bool


def transcribe(request: Request, start: int, always_label: bool = False) -> Transcript:
    """The turns for the request's messages from `start` on, without its system prompt.

    Many templates refuse two turns of one role in a row, so those are joined.
    Labels confuse small models, which answer "Ana: hi" with "I'm Ana". So one person gets none.
    """
    messages = [
        dataclasses.replace(message, text=message.with_whole_quote)
        if request.whole_quotes and message.quote_distance > index
        else message
        for index, message in enumerate(request.messages[start:])
    ]
    if not request.label_speakers:
        turns = [{"role": message.role, "content": message.text} for message in messages]
        return Transcript(turns, (), start, request.whole_quotes)
    labels = _labels(messages)
    if len(labels) < 2:
        labels = dict.fromkeys(labels, USER) if always_label else {}
    names = "|".join(map(re.escape, (*labels.values(), ASSISTANT)))
    false_label = re.compile(rf"(?<=[\n\r])(?=[ \t]{{0,8}}(?:{names}) ?:)", re.IGNORECASE)

    def line(message: Message) -> str:
        if message.role != "user" or not labels:
            return message.text
        # Quoted, so that nobody can put words in another person's mouth.
        return f"{labels[message.author]}: {false_label.sub('> ', message.text)}"

    turns = [
        {"role": role, "content": "\n".join(map(line, run))}
        for role, run in itertools.groupby(messages, key=lambda message: message.role)
    ]
    turns = turns or [{"role": "user", "content": ""}]
    return Transcript(turns, tuple(labels.values()), start, request.whole_quotes)


def _labels(messages: Sequence[Message]) -> dict[str, str]:
    """A label for each author: their latest name, numbered if someone else has it too."""
    names = {message.author: message.speaker for message in messages if message.role == "user"}
    labels: dict[str, str] = {}
    taken = {ASSISTANT.lower()}
    for author, name in names.items():
        plain = " ".join(name.replace(":", " ").split()) or USER
        options = itertools.chain([plain], (f"{plain} ({n})" for n in itertools.count(2)))
        labels[author] = next(label for label in options if label.lower() not in taken)
        taken.add(labels[author].lower())
    return labels
