"""Sorts a stream of model text into reasoning and answer, and ends it at a stop string."""

import re
from collections.abc import Iterable, Sequence
from typing import Literal

from ..events import Reasoning, Text, WasReasoning
from ..prompt.marks import KNOWN_MARKS, Marks
from ..prompt.speakers import ASSISTANT
from ..request import Request

TextEvent = Text | Reasoning | WasReasoning

# The text before a tag that is only spoken of, as in "the </think> tag".
_BEFORE_MENTION = re.compile(r"""(\w ["'“]?|`)\Z""")


class ReplyParser:
    """A streaming parser that gives a reply's `Reasoning` and `Text` events.

    Text that might be the start of a mark, a label or a stop string is held back until that is
    decided. `marks` is None for a server, whose model is unknown. No attribute is ever changed in
    place, so a shallow copy is independent.
    """

    def __init__(
        self,
        request: Request,
        speakers: Sequence[str],
        prompt: str = "",
        marks: Marks | None = None,
    ) -> None:
        self.stopped = False
        names = (*speakers, ASSISTANT, request.bot_name) if request.label_speakers else ()
        self._labels = tuple(f"{name}:" for name in names)
        others = (*speakers, ASSISTANT) if speakers else ()
        self._stops = (*filter(None, request.stop), *(f"\n{name}:" for name in others))
        self._families = KNOWN_MARKS
        # The families whose thought may close without having opened in the reply.
        self._unopened = tuple(
            family for family in KNOWN_MARKS if family.closing not in family.answer_closings
        )
        if marks:
            self._stops += marks.answer_closings
            self._families = (marks, *KNOWN_MARKS) if marks.opening else KNOWN_MARKS
            self._unopened = tuple(
                family for family in self._unopened if family.opening == marks.opening
            )
        self._state: Literal["opening", "thinking", "answering"] = "opening"
        self._closing = ""
        self._held = ""
        # The special tokens that were put among the held text.
        self._hidden: tuple[str, ...] = ()
        self._answer = ""
        self._trim = False
        if request.prompt is not None:
            # The continuation of raw text has no parts.
            self._state, self._unopened = "answering", ()
            self._stops = tuple(filter(None, request.stop))
        elif opened := next((family for family in self._families if family.is_open(prompt)), None):
            self._open(opened)

    def add(self, text: str, last: bool = False) -> list[TextEvent]:
        if self.stopped:
            return []
        self._held += text
        return [
            event for event in self._parse(last) if isinstance(event, WasReasoning) or event.text
        ]

    def add_special(self, token: str) -> list[TextEvent]:
        """Take a special token's text. It counts in a mark or a stop string, and is never shown."""
        if not token or not any(token in marker for marker in self._markers()):
            return []
        self._hidden += (token,)
        return self.add(token)

    def _markers(self) -> list[str]:
        """The texts that mean something at this point of the reply."""
        if self._state == "thinking":
            return [self._closing]
        ends = [*self._stops, *(family.closing for family in self._unopened)]
        return ends if self._state == "answering" else ends + self._starts()

    def _starts(self) -> list[str]:
        marks = [
            mark for family in self._families for mark in (family.opening, *family.answer_openings)
        ]
        return [*marks, *self._labels]

    def _parse(self, last: bool) -> list[TextEvent]:
        match self._state:
            case "opening":
                return self._opening(last)
            case "thinking":
                return self._thinking(last)
            case "answering":
                return self._answering(last)

    def _opening(self, last: bool) -> list[TextEvent]:
        """Before the answer's first word, where marks and a label may come."""
        text = self._held.lstrip()
        if start := next(filter(text.startswith, self._starts()), None):
            self._held = text.removeprefix(start)
            self._begin_with(start)
            return self._parse(last)
        if not last and any(start.startswith(text) for start in self._starts()):
            return []
        # A stop string such as "\n" is meant to end the first line, not to come before it.
        blank = self._held.removesuffix(text)
        if self._trim or any(stop in blank for stop in self._stops):
            self._held = text
        self._state = "answering"
        return self._parse(last)

    def _begin_with(self, start: str) -> None:
        self._trim = True
        if start in self._labels:
            self._labels = ()
        for family in self._families:
            if start == family.opening:
                return self._open(family)
            if start in family.answer_openings:
                self._stops += family.answer_closings

    def _open(self, family: Marks) -> None:
        self._state = "thinking"
        self._closing = family.closing
        self._unopened = ()
        self._trim = True

    def _thinking(self, last: bool) -> list[TextEvent]:
        thought, closed, rest = self._held.partition(self._closing)
        if not closed:
            return [Reasoning(self._release(self._markers(), last))]
        self._held = rest
        self._state = "opening"
        return [Reasoning(self._visible(thought)), *self._parse(last)]

    def _answering(self, last: bool) -> list[TextEvent]:
        found = [index for stop in self._stops if (index := self._held.find(stop)) >= 0]
        text = self._held[: min(found)] if found else self._held
        for family in self._unopened:
            before, closed, _ = self._held.partition(family.closing)
            is_first = closed and len(before.rstrip()) <= len(text)
            if is_first and not _is_mentioned(family, self._answer + before):
                self._open(family)
                taken_back = [WasReasoning()] if self._answer else []
                return [*taken_back, *self._parse(last)]
        if found:
            self.stopped = True
            return [Text(self._visible(text))]
        text = self._release(self._markers(), last)
        self._answer += text
        return [Text(text)]

    def _release(self, markers: Iterable[str], last: bool) -> str:
        """Take the held text, except an ending that could grow into one of the markers."""
        text = self._held
        undecided = (
            index
            for marker in markers
            for index in range(max(0, len(text) - len(marker) + 1), len(text))
            if marker.startswith(text[index:])
        )
        cut = len(text) if last else min(undecided, default=len(text))
        released = self._visible(text[:cut])
        self._held = text[cut:]
        self._hidden = tuple(token for token in self._hidden if token in self._held)
        return released

    def _visible(self, text: str) -> str:
        for token in self._hidden:
            text = text.replace(token, "")
        return text


def _is_mentioned(family: Marks, before: str) -> bool:
    """Whether a closing mark after this text is part of an answer about such marks."""
    in_code = before.count("```") % 2 == 1
    return in_code or family.opening in before or bool(_BEFORE_MENTION.search(before[-3:]))
