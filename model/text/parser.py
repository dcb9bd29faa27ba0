"""Sorts a stream of model text into reasoning and answer, and ends it at a stop string."""

from collections.abc import Iterable, Sequence

from ..events import Reasoning, Text
from ..prompt.speakers import ASSISTANT
from ..request import Request

THINK_OPEN, THINK_CLOSE = "<think>", "</think>"


class ReplyParser:
    """A streaming parser that gives a reply's `Reasoning` and `Text` events.

    Text that might be the start of a tag, a label or a stop string is held back until that is
    decided.
    """

    def __init__(self, request: Request, speakers: Sequence[str], prompt: str = "") -> None:
        self.stopped = False
        names = (*speakers, ASSISTANT, request.bot_name) if request.label_speakers else ()
        self._labels = [f"{name}:" for name in names]
        self._stops = [stop for stop in request.stop if stop] + [f"\n{name}:" for name in speakers]
        if speakers:
            self._stops.append(f"\n{ASSISTANT}:")
        self._held = ""
        self._trim = False
        self._state = self._thinking if prompt.rstrip().endswith(THINK_OPEN) else self._opening

    def add(self, text: str, last: bool = False) -> list[Text | Reasoning]:
        self._held += text
        return [] if self.stopped else [event for event in self._state(last) if event.text]

    def _opening(self, last: bool) -> list[Text | Reasoning]:
        """Before the answer's first word, where a tag or a label may come."""
        text = self._held.lstrip()
        if text.startswith(THINK_OPEN):
            self._held, self._state = text.removeprefix(THINK_OPEN), self._thinking
            return self._state(last)
        if label := next((label for label in self._labels if text.startswith(label)), None):
            self._held, self._labels, self._trim = text.removeprefix(label), [], True
            return self._opening(last)
        if not last and any(start.startswith(text) for start in (THINK_OPEN, *self._labels)):
            return []
        if self._trim:
            self._held = text
        self._state = self._answering
        return self._state(last)

    def _thinking(self, last: bool) -> list[Text | Reasoning]:
        thought, closed, rest = self._held.partition(THINK_CLOSE)
        if not closed:
            return [Reasoning(self._release([THINK_CLOSE], last))]
        self._held, self._state, self._trim = rest, self._opening, True
        return [Reasoning(thought), *self._state(last)]

    def _answering(self, last: bool) -> list[Text | Reasoning]:
        found = [index for stop in self._stops if (index := self._held.find(stop)) >= 0]
        if found:
            self.stopped = True
            return [Text(self._held[: min(found)])]
        return [Text(self._release(self._stops, last))]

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
        self._held = text[cut:]
        return text[:cut]
