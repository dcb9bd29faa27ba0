"""Turns messages into alternating turns, with speaker labels when several people talk."""

import dataclasses
import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass

from ..request import Extras, Message, Request
from .extras import extras_of, messages_from

USER, ASSISTANT = "User", "Assistant"
# Many templates refuse a conversation that does not begin with a user.
_BEFORE_GREETING = "[The chat begins.]"


@dataclass(frozen=True)
class Transcript:
    """Messages as the turns that a chat template takes."""

    turns: list[dict[str, str]]
    # The labels in use. If the model writes one, it has gone on as that person.
    speakers: tuple[str, ...]
    # The index of the first of the request's messages that it holds.
    start: int
    whole_quotes: bool
    # The system prompt, with the examples.
    system: str
    extras: Extras


def transcribe(request: Request, start: int, always_label: bool = False) -> Transcript:
    """The turns for the request's messages from `start` on, without its system prompt.

    Many templates refuse two turns of one role in a row, so those are joined.
    Labels confuse small models, which answer "Ana: hi" with "I'm Ana". So one person gets none.
    """
    messages = [
        dataclasses.replace(message, text=message.with_whole_quote)
        if request.whole_quotes and message.quote_distance > index
        else message
        for index, message in enumerate(messages_from(request, start))
    ]
    system = _paragraphs(request.system, *request.examples)
    if not request.label_speakers:
        turns = [{"role": message.role, "content": message.text} for message in messages]
        return Transcript(turns, (), start, request.whole_quotes, system, extras_of(request))
    labels = _labels(messages)
    if len(labels) < 2:
        labels = dict.fromkeys(labels, USER) if always_label else {}
    names = "|".join(map(re.escape, (*labels.values(), ASSISTANT)))
    false_label = re.compile(rf"(?<=[\n\r])(?=[ \t]{{0,8}}(?:{names}) ?:)", re.IGNORECASE)

    def line(message: Message) -> str:
        text = message.text
        if message.role == "user" and labels:
            # Quoted, so that nobody can put words in another person's mouth.
            text = f"{labels[message.author]}: {false_label.sub('> ', text)}"
        return _paragraphs(*(note.text for note in message.notes), text)

    turns = [
        {"role": role, "content": "\n".join(map(line, run))}
        for role, run in itertools.groupby(messages, key=lambda message: message.role)
    ]
    turns = turns or [{"role": "user", "content": ""}]
    turns[-1]["content"] = _paragraphs(turns[-1]["content"], request.postscript)
    if messages and messages[0].is_greeting:
        turns.insert(0, {"role": "user", "content": _BEFORE_GREETING})
    speakers = tuple(labels.values())
    return Transcript(turns, speakers, start, request.whole_quotes, system, extras_of(request))


def _paragraphs(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))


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
