"""The parts of a prompt that it can do without: a request's examples and its messages' notes."""

import dataclasses

from ..request import Extras, Message, Request


def messages_from(request: Request, start: int) -> tuple[Message, ...]:
    """The messages from `start` on. The needed notes of those before it move to the last."""
    dropped, kept = request.messages[:start], request.messages[start:]
    moved = tuple(note for message in dropped for note in message.notes if note.is_needed)
    if not moved:
        return kept
    return (*kept[:-1], dataclasses.replace(kept[-1], notes=moved + kept[-1].notes))


def extras_of(request: Request) -> Extras:
    return Extras(len(request.examples), any(message.notes for message in request.messages))


def limited_to(request: Request, extras: Extras) -> Request:
    """The request with only these of its extras."""
    messages = request.messages
    if not extras.has_notes:
        messages = tuple(dataclasses.replace(message, notes=()) for message in messages)
    examples = request.examples[: extras.examples]
    return dataclasses.replace(request, messages=messages, examples=examples)
