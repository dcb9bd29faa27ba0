"""Judges a run by what people in Discord would have seen."""

from collections import defaultdict
from collections.abc import Sequence

from support.discord_server.entities import Channel, Interaction, Message

from .script import CHANNEL, WORD, words_of
from .traffic import Question

ANSWERED, REFUSED, FAILED = "answered", "refused", "failed with a notice"
ACCEPTABLE = (ANSWERED, REFUSED, FAILED)


def outcomes(questions: Sequence[Question], channels: Sequence[Channel]) -> list[str]:
    """For each question, one of ACCEPTABLE or what is wrong."""
    by_word: dict[int, list[Message]] = defaultdict(list)
    by_target: dict[Message | None, list[Message]] = defaultdict(list)
    # A failure's notice gets a message of its own if the text has filled the one before.
    lone_notices: dict[Channel, list[Message]] = defaultdict(list)
    for message in (message for channel in channels for message in channel.from_bot):
        by_target[message.reply_to].append(message)
        for number in set(WORD.findall(message.content)):
            by_word[int(number)].append(message)
        is_later_part = not (message.reply_to or "webhook_id" in message.extra)
        if is_later_part and message.content.startswith("⚠️"):
            lone_notices[message.channel].append(message)

    def outcome(question: Question) -> str:
        sent, with_words = question.sent, by_word[question.number]
        direct = sent.messages if isinstance(sent, Interaction) else by_target[sent]
        # An /ask that Discord has given up on is answered by a plain message.
        direct = direct or with_words[:1]
        if len(direct) != 1:
            return "answered twice" if direct else "not answered"
        parts = list(dict.fromkeys([*direct, *with_words]))
        if with_words and not parts[-1].buttons and lone_notices[question.channel]:
            parts.append(lone_notices[question.channel].pop(0))
        return _judge(question, parts)

    return list(map(outcome, questions))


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
    return ANSWERED if words == expected else "cut short"


def leaks(channels: Sequence[Channel]) -> int:
    """The messages that at any time named another channel than their own."""
    return sum(
        bool(set(CHANNEL.findall(" ".join(message.versions))) - {str(index)})
        for index, channel in enumerate(channels)
        for message in channel.by_id.values()
        if message.is_own
    )
