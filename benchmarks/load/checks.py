"""Judges a run by what people in Discord would have seen."""

import contextlib
import re
import sqlite3
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from support.discord_server.entities import Channel, Interaction, Message, time_of

from .cast import is_miscast
from .script import CHANNEL, QUESTION, WORD, words_of
from .traffic import Question

ANSWERED = "answered"
REFUSED = "refused"
FAILED = "failed with a notice"
STOPPED = "stopped with a notice"
# Not an outcome: the bot was stopping or off, and never stored the message.
MISSED = "not received"
ACCEPTABLE = (ANSWERED, REFUSED, FAILED, STOPPED, MISSED)

_STOP_NOTES = ("-# Interrupted by a restart.", "-# Stopped, because the bot is shutting down.")
_STATUS_LINES = ("-# Waiting in line", "-# Writing…", "-# Thinking…")
_FIRST_WORD = re.compile(r"\bm(\d+)w0\b")
_TURN_IN_BUTTON = re.compile(r"reply=#(\d+)")


@dataclass(frozen=True)
class Receipts:
    """What tells whether the bot received a message."""

    # The number of the question that each stored reply answers, by the reply's turn.
    stored: dict[int, int] = field(default_factory=dict)
    # The times between which the bot was about to stop, stopping or off.
    gaps: Sequence[tuple[float, float]] = ()
    # How many replies the bot itself holds to be not yet shown.
    undelivered: int = 0

    def may_have_missed(self, sent: Message | Interaction) -> bool:
        # An id holds its time in whole milliseconds.
        return any(start - 0.001 <= time_of(sent.id) <= end for start, end in self.gaps)


def read_receipts(database: Path, gaps: Sequence[tuple[float, float]]) -> Receipts:
    query = (
        "SELECT reply.id, question.text FROM turns AS reply "
        "JOIN turns AS question ON question.id = reply.refers_to WHERE reply.role = 'assistant'"
    )
    with contextlib.closing(sqlite3.connect(database)) as connection:
        stored = {turn: int(QUESTION.findall(text)[-1]) for turn, text in connection.execute(query)}
        (undelivered,) = connection.execute("SELECT count(*) FROM deliveries").fetchone()
    return Receipts(stored, gaps, undelivered)


def outcomes(
    questions: Sequence[Question], channels: Sequence[Channel], receipts: Receipts
) -> list[str]:
    """For each question, one of ACCEPTABLE or what is wrong."""
    by_number: dict[int, list[Message]] = defaultdict(list)
    by_target: dict[Message | None, list[Message]] = defaultdict(list)
    for message in (message for channel in channels for message in channel.from_bot):
        by_target[message.reply_to].append(message)
        for number in _questions_named(message, receipts):
            by_number[number].append(message)
    stored = set(receipts.stored.values())

    def outcome(question: Question) -> str:
        sent, named = question.sent, by_number[question.number]
        direct = sent.messages if isinstance(sent, Interaction) else by_target[sent]
        # An /ask that Discord has given up on is answered by a plain message. A webhook's message
        # replies to nothing, and is known by its words and buttons.
        direct = [message for message in direct if message.content and not message.deleted]
        direct = direct or named[:1]
        if not direct:
            is_missed = question.number not in stored and receipts.may_have_missed(sent)
            return MISSED if is_missed else "not answered"
        parts = list(dict.fromkeys([*direct, *named]))
        if len(direct) > 1 or sum(bool(part.buttons) for part in parts) > 1:
            return "answered twice"
        return _judge(question, parts)

    return list(map(outcome, questions))


def _questions_named(message: Message, receipts: Receipts) -> set[int]:
    """The questions that a message belongs to, by its words and its buttons."""
    custom_ids = " ".join(control.get("custom_id", "") for control in message.controls)
    turns = map(int, _TURN_IN_BUTTON.findall(custom_ids))
    by_button = {receipts.stored[turn] for turn in turns if turn in receipts.stored}
    return by_button | set(map(int, WORD.findall(message.content)))


def _judge(question: Question, parts: list[Message]) -> str:
    text = " ".join(part.content for part in parts)
    words, expected = [found[0] for found in WORD.finditer(text)], words_of(question.number)
    if any(part.channel is not question.channel for part in parts):
        return "answered elsewhere"
    if words != expected[: len(words)]:
        return "garbled"
    if not parts[-1].buttons and not words and "⚠️" in text:
        return REFUSED
    if "Regenerate" not in parts[-1].buttons:
        return "unfinished"
    if "⚠️" in text:
        return FAILED
    if text.endswith(_STOP_NOTES):
        return STOPPED
    return ANSWERED if words == expected else "cut short"


def half_shown(channels: Sequence[Channel]) -> int:
    """The bot's messages that still have a Stop button or a status line, whoever asked."""
    return sum(
        "Stop" in message.buttons or any(line in message.content for line in _STATUS_LINES)
        for channel in channels
        for message in channel.from_bot
    )


def miscast(channels: Sequence[Channel]) -> int:
    return sum(
        is_miscast(message, index)
        for index, channel in enumerate(channels)
        for message in channel.from_bot
        if message.webhook
    )


def reply_seconds(questions: Sequence[Question], channels: Sequence[Channel]) -> list[float]:
    """From each mention to the last change to its reply."""
    mentions = {q.number: q.sent for q in questions if isinstance(q.sent, Message)}
    seconds = []
    for reply in (reply for channel in channels for reply in channel.from_bot):
        first_word = reply.webhook and _FIRST_WORD.search(reply.content)
        if question := mentions.get(int(first_word[1])) if first_word else reply.reply_to:
            seconds.append((reply.edited or time_of(reply.id)) - time_of(question.id))
    return seconds


def unanswered(commands: Sequence[Interaction], receipts: Receipts) -> list[Interaction]:
    """The commands that have no answer, though no stop of the bot cut them off."""

    def was_cut_off(command: Interaction) -> bool:
        # A slow command is not stored, so the next stop ends it, however much later that is.
        is_before_a_stop = any(time_of(command.id) <= end for _, end in receipts.gaps)
        return receipts.may_have_missed(command) or (command.deferred and is_before_a_stop)

    return [command for command in commands if not command.text and not was_cut_off(command)]


def leaks(channels: Sequence[Channel]) -> int:
    """The messages that at any time named another channel than their own."""
    return sum(
        bool(set(CHANNEL.findall(" ".join(message.versions))) - {str(index)})
        for index, channel in enumerate(channels)
        for message in channel.by_id.values()
        if message.is_own
    )
