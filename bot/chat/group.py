"""Group mode: the bot follows a channel's talk, and answers only when it is called."""

import dataclasses
import re

from ...config.language import tr
from ...config.schema import LiveConfig
from ...config.storage.settings import Settings
from ...config.storage.turn import Turn
from ...config.storage.turns import TurnStore
from ...model.pool import ModelPool
from ..characters.scanning import estimate_tokens
from .access import RateLimit
from .caller import Admitted

# A multiple of `requests_per_minute`. By default, two messages a second from one person.
_KEPT_PER_REQUEST = 6

_OUT_OF_CHARACTER = re.compile(
    r"""
    (?P<code>```.*?(?:```|\Z))
    | (?:(?<!\S)\(\(|（（) (?:(?!\(\(|（（).)*? (?:\)\)|））) \ ?
    | (?<!\S) [(\[] \ ? ooc\b [^()\[\]\n]+ [)\]] \ ?
    | ^[ \t]* (?: \(\( | （（ | // | ooc\ ?[:：] | [(\[]\ ?ooc\b ) [^\n]* \n?
    """,
    re.VERBOSE | re.IGNORECASE | re.DOTALL | re.MULTILINE,
)
# A letter or digit of a script that has spaces between its words.
_IN_A_WORD = r"[^\W_\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]"
# Words that begin a name and are no name by themselves.
_TITLES = re.compile(
    r"the|an?|mrs?|ms|miss|dr|doctor|prof|professor|sir|lady|lord|king|queen|prince|princess|"
    r"captain|general|detective|agent|father|mother|sister|brother|aunt|uncle|"
    r"old|little|big|my|your",
    re.IGNORECASE,
)


class GroupTalk:
    """Keeps what people say among themselves, so that a later reply knows it."""

    def __init__(self, turns: TurnStore, config: LiveConfig, models: ModelPool) -> None:
        self._turns = turns
        self._models = models
        self._limit = RateLimit(config, _KEPT_PER_REQUEST)

    def count(self, caller: Admitted) -> None:
        """Count a message before its files are read, or raise ChatError if it is one too many."""
        self._limit.count(caller)

    async def keep(self, caller: Admitted, turn: Turn) -> list[str]:
        """Store a message that gets no answer. Returns a note on each file that is left out.

        One that filled the context would keep all earlier talk out of it, and nobody would be told.
        """
        wanted = caller.settings.model
        model = wanted if wanted in self._models.entries else self._models.default
        room = self._models.context_tokens(model) // 2
        files, notes = [], []
        for file in turn.attachments:
            if (tokens := estimate_tokens(file.text)) > room:
                notes.append(tr("Skipped {name}: it would crowd out the talk.", name=file.name))
            else:
                files.append(file)
                room -= tokens
        if turn.text or files:
            kept = dataclasses.replace(turn, attachments=tuple(files))
            await self._turns.add_message(caller.location, kept)
        return notes


def in_group_mode(settings: Settings) -> bool:
    """/listen wins, since a thread from /thread has that on under any channel."""
    return settings.group and not settings.listen


def in_character(text: str) -> str:
    """The text without its out-of-character lines and asides. Code blocks stay whole."""
    return _OUT_OF_CHARACTER.sub(lambda found: found["code"] or "", text).strip()


def as_kept(settings: Settings, turn: Turn) -> Turn:
    """In group mode, a turn loses what is out of character, and its files if that is all of it."""
    if not (in_group_mode(settings) and turn.text):
        return turn
    text = in_character(turn.text)
    return dataclasses.replace(turn, text=text, attachments=turn.attachments if text else ())


def call_names(caller: Admitted) -> list[str]:
    """The names that the bot answers to here: its character's, whole and short, or else its own."""
    if not (appearance := caller.settings.appearance):
        return [caller.front_end.bot_name]
    words = re.findall(r"\w[\w'’-]+", appearance.name)
    first = [word for word in words if not _TITLES.fullmatch(word)][:1]
    return list(dict.fromkeys([*appearance.names, *first]))


def is_called(caller: Admitted, text: str) -> bool:
    """Whether the text has one of those names, as whole words and in any case."""
    names = "|".join(r"\s+".join(map(re.escape, name.split())) for name in call_names(caller))
    return bool(re.search(rf"(?<!{_IN_A_WORD})(?:{names})(?!{_IN_A_WORD})", text, re.IGNORECASE))
