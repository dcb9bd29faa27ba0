"""Commands with which people delete their own data, or get it or a conversation as a file."""

import itertools
from dataclasses import dataclass

from ...config.language import tr, trn
from ...strategies.errors import clip
from ...strategies.pipeline.fullwidth import plain_word
from ..chat.caller import Admitted, Rank
from ..chat.characters import Characters
from ..chat.conversations import Conversations
from ..chat.dueling import Duels
from ..chat.errors import ChatError
from ..chat.revising import Reviser
from .command import CommandGroup, Option, command, offer
from .documents import exported_from_dms
from .result import CommandResult
from .transcripts import duel_entry, json_entry, json_files, picture_files, text_entry, text_files

_FORMATS = {"text": text_files, "json": json_files}
_EXPORT, _TRANSCRIPT = "samplecord-export", "samplecord-transcript"


@dataclass
class DataCommands(CommandGroup):
    """/forgetme, /export and /transcript."""

    title = "Your data"
    conversations: Conversations
    reviser: Reviser
    duels: Duels
    characters: Characters

    @command(
        "forgetme",
        "Delete everything you have said to me, everywhere, and my replies to it",
        private=True,
        always_open=True,
        deletes=True,
    )
    async def forget(self, caller: Admitted) -> CommandResult:
        has_duels = bool(await self.duels.of_person(caller.person.id))
        count, is_erased = await self.conversations.delete_person(caller.person)
        if not is_erased:
            return CommandResult(
                tr(
                    "Removed {count:,} stored turns, but their text could not be erased from the "
                    "bot's files yet: its disk is full, or its database is busy.",
                    count=count,
                ),
                tr("I no longer read them, and will try again every minute until they are erased."),
            )
        return CommandResult(
            trn(
                "Deleted {count} stored turn: all that you wrote, and my replies to it.",
                "Deleted {count:,} stored turns: all that you wrote, and my replies to it.",
                count,
            ),
            tr("Your votes are deleted too.") if has_duels else "",
            "" if caller.person.is_local else tr("The messages in Discord itself are not touched."),
        )

    @command(
        "export",
        "Get everything that I have stored about you as a file",
        private=True,
        always_open=True,
        costly=True,
    )
    async def export(self, caller: Admitted) -> CommandResult:
        person = caller.person
        own = [pair async for pair in self.conversations.by_author(person)]
        pictures = await self.conversations.pictures_of(turn for _, turn in own)
        turns = [
            json_entry(conversation, turn, await self.reviser.versions(turn))
            for conversation, turn in own
        ]
        turns += itertools.starmap(json_entry, await self.reviser.written_by(person.id))
        duels = [duel_entry(each, person.id) for each in await self.duels.of_person(person.id)]
        voted = trn(
            "Also your part in {count} duel.", "Also your part in {count:,} duels.", len(duels)
        )
        documents, note = await exported_from_dms(self.characters, caller)
        return CommandResult(
            trn(
                "{count} stored turn: what you wrote, and my replies to it.",
                "{count:,} stored turns: what you wrote, and my replies to it.",
                len(turns),
            ),
            voted if duels else "",
            note,
            files=json_files(_EXPORT, turns + duels) + picture_files(_EXPORT, pictures) + documents,
        )

    @command(
        "transcript",
        "Get this whole conversation as a file",
        Option("format", "text or json; else text", required=False, complete=offer(*_FORMATS)),
        rank=Rank.MANAGER,
        private=True,
        costly=True,
    )
    async def transcript(self, caller: Admitted, format: str = "text") -> CommandResult:
        if (wanted := plain_word(format)) not in _FORMATS:
            raise ChatError(tr("The format is text or json, not {text}.", text=clip(format)))
        turns = [pair async for pair in self.conversations.whole(caller.conversation)]
        pictures = await self.conversations.pictures_of(turn for _, turn in turns)
        if wanted == "json":
            entries = [
                json_entry(conversation, turn, await self.reviser.versions(turn))
                for conversation, turn in turns
            ]
        else:
            entries = [text_entry(turn) for _, turn in turns if turn.text or turn.attachments]
        if not entries:
            raise ChatError(tr("Nothing has been said here yet."))
        return CommandResult(
            trn(
                "This conversation has {count} turn.",
                "This conversation has {count:,} turns.",
                len(entries),
            ),
            files=_FORMATS[wanted](_TRANSCRIPT, entries) + picture_files(_TRANSCRIPT, pictures),
        )
