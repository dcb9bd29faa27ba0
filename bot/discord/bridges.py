"""Other bots: whose message is whose, and the limit that ends a loop between two of them."""

import time
from dataclasses import dataclass

import discord
from cachetools import LRUCache

from ...config.language import tr

MOST_IN_A_ROW = 10
QUIET_SECONDS = 60
_MOST_CHANNELS = 10_000


def sender_ids(message: discord.Message) -> list[int]:
    """The ids that name a bot's message: its application's if it has one, then its author's."""
    return [id_ for id_ in (message.application_id, message.author.id) if id_]


@dataclass
class _Streak:
    """The answers that bots have had in a channel since a person last wrote there."""

    answers: int = 0
    # When the latest of the messages came that were skipped for it.
    skipped_at: float | None = None


class LoopGuard:
    """Ends a run of answers to bots.

    At least one message is skipped, however late it comes. The other bot then has nothing to
    answer, whereas a person behind a bridge can write again.
    """

    def __init__(self) -> None:
        self._streaks = LRUCache[int, _Streak](_MOST_CHANNELS)

    def person_wrote(self, channel_id: int) -> None:
        self._streaks.pop(channel_id, None)

    def allows(self, channel_id: int) -> bool:
        """Count an answer to a bot, or say that its message must be skipped."""
        streak, now = self._streaks.setdefault(channel_id, _Streak()), time.monotonic()
        if streak.skipped_at is not None and now - streak.skipped_at >= QUIET_SECONDS:
            streak.answers, streak.skipped_at = 0, None
        if streak.answers >= MOST_IN_A_ROW:
            streak.skipped_at = now
            return False
        streak.answers += 1
        return True

    def warnings(self, channel_id: int) -> list[str]:
        """The note for the last answer of a run. A message of its own could be answered in turn."""
        if self._streaks.get(channel_id, _Streak()).answers < MOST_IN_A_ROW:
            return []
        note = tr(
            "That is {count} replies in a row to a bot. To end any loop, I skip its next message, "
            "and further ones until it has been quiet for a minute or a member writes here.",
            count=MOST_IN_A_ROW,
        )
        return [note]
