"""Commands that change what was said: /undo, /edit, /begin and /versions."""

from dataclasses import dataclass

from ...config.language import tr
from ...config.storage.turn import Turn
from ...config.storage.versions import Version
from ...strategies.errors import clip
from ...strategies.pipeline.fullwidth import plain_word
from ..chat.caller import Admitted
from ..chat.errors import ChatError
from ..chat.live_reply import LiveReply
from ..chat.reply_runner import ReplyRunner
from ..chat.revising import Reviser
from . import values
from .chat import REPLY, ReplyGroup, require_asker_or_manager
from .command import Option, command, offer
from .result import Code, CommandResult, Form

_STEPS = {"previous": -1, "next": 1}


@dataclass
class RevisionCommands(ReplyGroup):
    """/undo, /edit, /begin and /versions."""

    title = "Changing replies"
    replies: ReplyRunner
    reviser: Reviser

    @command(
        "undo",
        "Remove the last exchange: my reply, and the message it answers",
        private=True,
        deletes=True,
    )
    async def undo(self, caller: Admitted) -> CommandResult:
        if not (turn := await self.conversations.last_reply(caller.conversation)):
            raise ChatError(tr("There is nothing to undo in this conversation."))
        require_asker_or_manager(caller, turn)
        question = await self.reviser.undo(caller, turn)
        if not (question and question.text):
            return CommandResult(tr("Removed the last exchange."))
        lead = tr("Removed the exchange that began “{text}”.", text=clip(question.text, 80))
        if question.message_ids:
            return CommandResult(lead, tr("That message stays here, but I no longer read it."))
        return CommandResult(lead)

    @command(
        "edit",
        "Rewrite my last reply; the old text stays as a version",
        Option("text", "The new text; else a form opens with the old one", required=False),
        # Another reply may have been written by the time that the form is sent.
        carried=("reply",),
        private=True,
        on_messages=True,
        deletes=True,
        costly=True,
    )
    async def edit(
        self, caller: Admitted, text: str = "", reply: str = ""
    ) -> CommandResult | LiveReply:
        turn = await self._own_reply(caller, reply)
        if text.strip():
            return await self.reviser.edit(caller, turn, text.strip())
        self.replies.require_idle(turn)
        form = Form(tr("The reply"), turn.text.strip(), "edit", {"reply": f"#{turn.id}"})
        return CommandResult(tr("Give the new text, as in: /edit Hello there."), form=form)

    @command(
        "begin",
        "Write my last reply again, beginning with your words",
        Option("text", "The words that I go on from"),
        private=True,
    )
    async def begin(self, caller: Admitted, text: str) -> LiveReply:
        turn = await self._own_reply(caller, "")
        return self.replies.begin(caller, turn, text, caller.person.id)

    @command(
        "versions",
        "List a reply's versions, or go on with another of them",
        REPLY,
        Option("show", "Its number, previous or next", required=False, complete=offer(*_STEPS)),
        private=True,
    )
    async def versions(
        self, caller: Admitted, reply: str = "", show: str = ""
    ) -> CommandResult | LiveReply:
        turn = await self._own_reply(caller, reply)
        if turn.version_count == 1:
            return CommandResult(tr("That reply has one version. /regenerate makes another."))
        if show:
            return await self.reviser.show(caller, turn, _number(show, turn))
        versions = enumerate(await self.reviser.versions(turn), start=1)
        return CommandResult(
            tr(
                "Version {number} of {count} is in the conversation.",
                number=turn.version_number,
                count=turn.version_count,
            ),
            Code("\n".join(_line(number, version) for number, version in versions)),
            hint=tr("/versions #{id} N goes on with version N.", id=turn.id),
        )

    async def _own_reply(self, caller: Admitted, reference: str) -> Turn:
        turn = await self.find_reply(caller, reference)
        require_asker_or_manager(caller, turn)
        return turn


def _number(text: str, turn: Turn) -> int:
    if step := _STEPS.get(plain_word(text)):
        return (turn.version_number - 1 + step) % turn.version_count + 1
    return values.whole_number(text, 1, turn.version_count, tr("The version"))


def _line(number: int, version: Version) -> str:
    text = clip(" ".join(version.text.split()), 100)
    if not version.writer:
        return f"{number}: {text}"
    if version.record:
        return tr("{number} (begun by a person): {text}", number=number, text=text)
    return tr("{number} (edited): {text}", number=number, text=text)
