"""A reply in progress, as the front ends see it."""

import asyncio
import dataclasses
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass, field

from ...config.language import Language, current_language, marked, sentences, speaking, tr, trn
from ...config.storage.turn import Turn
from ...model.events import (
    Event,
    Failed,
    Finished,
    Queued,
    Reasoning,
    Searching,
    Started,
    Text,
    WasReasoning,
)
from ...model.request import Request
from ...strategies.trace import TokenTrace
from .errors import explain_error, explain_failure, explain_unsatisfied

OUT_OF_TIME = marked(
    "Cut off, because the pipeline's steps used up the time that one reply may take "
    "(sampling_seconds). Choose a quicker pipeline."
)

_STOPPED = marked("Stopped.")

# Gives notes on a reply that has finished, such as where a replay left the original.
Review = Callable[["LiveReply"], Sequence[str]]


def describe_search(searching: Searching) -> str:
    """A population's progress, for people."""
    return trn(
        "Writing {count} reply to choose from: token {token:,}…",
        "Writing {count} replies to choose from: token {token:,}…",
        searching.replies,
        token=searching.tokens,
    )


def describe_writer(turn: Turn) -> str:
    """The note under a reply that is not all the model's own."""
    if not turn.writer:
        return ""
    return tr("Begun by a person.") if turn.record else tr("Edited by a person.")


@dataclass(eq=False)
class LiveReply:
    """The latest state of a reply. A slow front end skips ahead, and never holds the model up."""

    # As it is stored: until the reply is done, empty or the answer that is being replaced.
    turn: Turn
    conversation: str
    notes: list[str] = field(default_factory=list)
    review: Review | None = None
    # The turns of which its request holds a copy.
    sources: frozenset[int] = frozenset()
    # The person whose words it begins with.
    writer: str | None = None
    # It goes on with the stored version, and makes no new one.
    is_resumed: bool = False
    # No model ran: it shows what is stored, after an edit or a page turn, or nothing after an undo.
    is_revision: bool = False
    # That of the person who asked, for its notes and buttons.
    language: Language = field(default_factory=current_language)

    text: str = ""
    reasoning: str = ""
    traces: list[TokenTrace] = field(default_factory=list)
    request: Request | None = None
    # The position in line, or 0 once it runs.
    position: int = 0
    started: Started | None = None
    # A population's progress, until it has chosen.
    searching: Searching | None = None
    finished: Finished | None = None
    failed: Failed | None = None
    stop_reason: str = field(default_factory=lambda: tr(_STOPPED))
    # Its question was deleted, so there is nothing to try again.
    withdrawn: bool = False
    # It reads the same as a version that the reply already had.
    is_repeat: bool = False
    on_stop: Callable[[], None] = lambda: None
    # Set once the outcome is stored.
    done: asyncio.Event = field(default_factory=asyncio.Event)
    _changed: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def seed(self) -> int:
        return self.request.seed if self.request else 0

    @property
    def is_unsaved(self) -> bool:
        """Whether it is outside the conversation, as a replay is. Its turn is then not stored."""
        return self.turn.id < 0

    @property
    def can_continue(self) -> bool:
        return self.turn.record is not None and self.turn.record.can_continue

    def stop(self, reason: str = _STOPPED) -> None:
        """`reason` is only marked, since whoever stops a reply may read another language."""
        with speaking(self.language):
            self.stop_reason = tr(reason)
        self.on_stop()

    async def changes(self) -> AsyncIterator[None]:
        """Yields now, and again whenever something has changed, until the reply is done."""
        while not self.done.is_set():
            self._changed.clear()
            yield
            await self._changed.wait()

    def take(self, event: Event) -> None:
        self.searching = event if isinstance(event, Searching) else None
        match event:
            case Queued():
                self.position = event.position
            case Started():
                self.started, self.position = event, 0
            case Text():
                self.text += event.text
            case Reasoning():
                self.reasoning += event.text
            case WasReasoning():
                self.reasoning += self.text
                self.text = ""
            case TokenTrace():
                self.traces.append(event)
            case Finished():
                self.finished = event
                if event.out_of_time:
                    self.stop_reason = tr(OUT_OF_TIME)
            case Failed():
                self.failed = dataclasses.replace(event, message=explain_failure(event))
        self._changed.set()

    def close(self) -> None:
        self.position = 0
        try:
            if not self.failed:
                self.notes += self._closing_notes() + self._validity_notes()
        finally:
            self.done.set()
            self._changed.set()

    def _review_notes(self) -> list[str]:
        try:
            return list(self.review(self)) if self.review else []
        except Exception as error:
            return [
                sentences(tr("The reply could not be checked afterwards."), explain_error(error))
            ]

    def _validity_notes(self) -> list[str]:
        # The stored record is of the text that is shown, which may be the old answer again.
        outcome = self.finished if self.is_unsaved else self.turn.record
        return [explain_unsatisfied(outcome.unsatisfied)] if outcome and outcome.unsatisfied else []

    def _why_no_answer(self) -> str:
        if not self.reasoning.strip():
            return tr("The model's reply was empty.")
        if self.request and self.request.thinking is False:
            return tr("The model only reasoned, though thinking is off. Raise /setmaxtokens.")
        return tr("The model only reasoned. Use /setthinking off, or raise /setmaxtokens.")

    def _closing_notes(self) -> list[str]:
        if not self.finished or self.finished.finish == "cancelled" or self.finished.out_of_time:
            return [self.stop_reason]
        notes = self._review_notes()
        if (
            self.request
            and self.started
            and self.request.whole_quotes
            and not self.started.whole_quotes
        ):
            notes.append(tr("The quoted message is too long for the model to see all of it."))
        if not self.text.strip():
            notes.append(self._why_no_answer())
        if self.finished.finish == "length" and self.started and self.request:
            # /continue gets a new allowance. A branch's kept tokens count towards the old one.
            kept = 0 if self.request.trim else len(self.request.prefix)
            limit = kept + self.started.max_tokens
            notes.append(tr("Cut off at the length limit of {limit:,} tokens.", limit=limit))
        return notes
