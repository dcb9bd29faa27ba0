"""Turns messages into alternating turns, with speaker labels when several people talk."""

import dataclasses
import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypedDict

from ...config.language import tr
from ...config.pictures import Picture
from ..errors import RequestError
from ..parts import Content, Part, join, join_with, keep_last_pictures, parts_of, pictures_in
from ..request import Extras, Message, Request
from .extras import extras_of, messages_from

USER, ASSISTANT = "User", "Assistant"
# Many templates refuse a conversation that does not begin with a user.
_BEFORE_GREETING = "[The chat begins.]"


class Turn(TypedDict):
    """One turn for a chat template or a server."""

    role: str
    content: Content


@dataclass(frozen=True)
class Transcript:
    """Messages as the turns that a chat template takes."""

    turns: list[Turn]
    # The labels in use. If the model writes one, it has gone on as that person.
    speakers: tuple[str, ...]
    # The index of the first of the request's messages that it holds.
    start: int
    whole_quotes: bool
    # The system prompt, with the examples.
    system: str
    extras: Extras

    @property
    def pictures(self) -> list[Picture]:
        return [picture for turn in self.turns for picture in pictures_in(turn["content"])]


def transcribe(
    request: Request, start: int, always_label: bool = False, max_pictures: int = 0
) -> Transcript:
    """The turns for the request's messages from `start` on, without its system prompt.

    Many templates refuse two turns of one role in a row, so those are joined.
    Labels confuse small models, which answer "Ana: hi" with "I'm Ana". So one person gets none.
    """
    messages = [
        dataclasses.replace(message, content=message.with_whole_quote)
        if request.whole_quotes and message.quote_distance > index
        else message
        for index, message in enumerate(messages_from(request, start))
    ]
    system = "\n\n".join(filter(None, (request.system, *request.examples)))
    if not request.label_speakers:
        _require_sight(messages, max_pictures)
        turns = [Turn(role=message.role, content=message.content) for message in messages]
        return Transcript(turns, (), start, request.whole_quotes, system, extras_of(request))
    labels = _labels(messages)
    if len(labels) < 2:
        labels = dict.fromkeys(labels, USER) if always_label else {}
    names = "|".join(map(re.escape, (*labels.values(), ASSISTANT)))
    false_label = re.compile(rf"(?<=[\n\r])(?=[ \t]{{0,8}}(?:{names}) ?:)", re.IGNORECASE)

    def quoted(index: int, part: Part) -> Part:
        # Some templates end a picture with a line break, so the text after one may begin a line.
        lead = "\n" if index else " "
        return false_label.sub("> ", lead + part)[1:] if isinstance(part, str) else part

    def line(message: Message, content: Content) -> Content:
        if message.role == "user" and labels:
            # Quoted, so that nobody can put words in another person's mouth.
            parts = itertools.starmap(quoted, enumerate(parts_of(content)))
            content = join(f"{labels[message.author]}: ", *parts)
        return _paragraphs(*(note.text for note in message.notes), content)

    shown = keep_last_pictures([message.content for message in messages], max_pictures)
    runs = itertools.groupby(zip(messages, shown, strict=True), key=lambda pair: pair[0].role)
    turns = [
        Turn(role=role, content=join_with("\n", itertools.starmap(line, run))) for role, run in runs
    ]
    turns = turns or [Turn(role="user", content="")]
    turns[-1]["content"] = _paragraphs(turns[-1]["content"], request.postscript)
    if messages and messages[0].is_greeting:
        turns.insert(0, {"role": "user", "content": _BEFORE_GREETING})
    speakers = tuple(labels.values())
    return Transcript(turns, speakers, start, request.whole_quotes, system, extras_of(request))


def _paragraphs(*contents: Content) -> Content:
    return join_with("\n\n", filter(None, contents))


def _require_sight(messages: Sequence[Message], max_pictures: int) -> None:
    """Refuse pictures that cannot all be shown, where messages must stay as they are given."""
    count = sum(len(message.pictures) for message in messages)
    if count and not max_pictures:
        raise RequestError(tr("This model reads only text, and a message has a picture."))
    if count > max_pictures:
        raise RequestError(
            tr(
                "The messages have {count} pictures, and the model's max_pictures is {most}.",
                count=count,
                most=max_pictures,
            )
        )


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
