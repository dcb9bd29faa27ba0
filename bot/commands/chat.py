"""Commands about the conversation and its replies."""

import re
from dataclasses import dataclass

from ...config.language import tr
from ...config.storage.turn import Turn
from ...strategies.errors import clip
from ...strategies.pipeline.fullwidth import plain
from ..chat.caller import Admitted, Rank
from ..chat.conversations import Conversations
from ..chat.errors import NOT_A_REPLY, ChatError
from ..chat.greetings import Greeter
from ..chat.live_reply import LiveReply
from ..chat.reply_runner import ReplyRunner
from ..chat.settings import ChannelSettings
from . import values
from .command import Choice, CommandGroup, Option, Typed, command
from .lore_report import describe_scene
from .result import Action, Code, CommandResult, Greeting, Link


@dataclass
class ReplyGroup(CommandGroup):
    """The base of the groups whose commands name one of the bot's replies."""

    conversations: Conversations

    async def recent_replies(self, caller: Admitted, typed: Typed) -> list[Choice]:
        replies = await self.conversations.recent(caller.conversation, "assistant")
        return [Choice(f"#{turn.id}", f"#{turn.id}: {clip(turn.text, 70)}") for turn in replies]

    async def find_reply(self, caller: Admitted, reference: str) -> Turn:
        """The reply in this conversation with a message's link or id, or "#" and a turn's id."""
        if not reference:
            if turn := await self.conversations.last_reply(caller.conversation):
                return turn
            raise ChatError(tr("There is no reply in this conversation yet."))
        found = re.fullmatch(
            r"(#)?(?:https?://\S+/)?([0-9]{1,19})(?:[:.].*)?", plain(reference).strip()
        )
        if not found:
            raise ChatError(
                tr("Give a message's link or id, not {reference}.", reference=clip(reference))
            )
        look_up = self.conversations.by_id if found[1] else self.conversations.by_message
        turn = await look_up(caller.conversation, min(int(found[2]), 2**63 - 1))
        if turn is None or turn.role != "assistant":
            raise ChatError(tr(NOT_A_REPLY))
        return turn


REPLY = Option(
    "reply",
    "A link to one of my replies here; else the last one",
    required=False,
    complete=ReplyGroup.recent_replies,
    looks_like=r"#.*|https?://.*|\d{15,}",
)


@dataclass
class ChatCommands(ReplyGroup):
    """Asking, stopping and redoing replies, and the conversation as a whole."""

    title = "Chat"
    replies: ReplyRunner
    settings: ChannelSettings
    greeter: Greeter

    @command("ask", "Ask the model", Option("prompt", "What to say"), unlimited=True)
    async def ask(self, caller: Admitted, prompt: str) -> LiveReply:
        return await self.replies.answer(caller, caller.says(prompt))

    @command("stop", "Stop the reply that is being written", REPLY, private=True, unlimited=True)
    async def stop(self, caller: Admitted, reply: str = "") -> CommandResult:
        active = self.replies.active(caller.conversation)
        if reply := plain(reply):
            # An unsaved reply has a negative id, and cannot be looked up.
            is_id = re.fullmatch(r"#-?\d+", reply)
            wanted = reply if is_id else f"#{(await self.find_reply(caller, reply)).id}"
            active = [live for live in active if f"#{live.turn.id}" == wanted]
        if not active:
            raise ChatError(tr("There is nothing to stop."))
        chosen = next((live for live in active if live.turn.author == caller.person.id), active[0])
        require_asker_or_manager(caller, chosen.turn)
        chosen.stop()
        return CommandResult(tr("Stopped."))

    @command(
        "regenerate",
        "Write a reply again, using the current settings",
        REPLY,
        private=True,
        deletes=True,
    )
    async def regenerate(self, caller: Admitted, reply: str = "") -> LiveReply:
        turn = await self.find_reply(caller, reply)
        require_asker_or_manager(caller, turn)
        return self.replies.regenerate(caller, turn)

    @command(
        "continue", "Go on with a reply that was cut off, stopped or edited", REPLY, private=True
    )
    async def resume(self, caller: Admitted, reply: str = "") -> LiveReply:
        turn = await self.find_reply(caller, reply)
        require_asker_or_manager(caller, turn)
        return self.replies.resume(caller, turn)

    @command("reasoning", "Show what the model thought before a reply", REPLY, private=True)
    async def reasoning(self, caller: Admitted, reply: str = "") -> CommandResult:
        if thought := (await self.find_reply(caller, reply)).reasoning.strip():
            return CommandResult(Code(thought))
        return CommandResult(tr("The model did not reason before that reply."))

    @command("context", "Show what the model sees, and what is dropped", private=True, costly=True)
    async def context(self, caller: Admitted) -> CommandResult:
        question = caller.person.says("(the next message)")
        async with self.settings.turn_at_model(caller):
            preview, history, window, plan = await self.conversations.preview(caller, question)
        dropped = tr("Nothing is dropped.")
        if preview.start:
            count = f"{preview.start:,}"
            if history.has_more:
                count = tr("More than {count}", count=count)
            last = clip(history.turns[preview.start - 1].text)
            dropped = tr("{count} older turns are dropped, up to: {last}", count=count, last=last)
        return CommandResult(
            tr(
                "The next prompt takes {tokens:,} of {window:,} tokens ({share:.0%}), with "
                "{count:,} turns.",
                tokens=preview.tokens,
                window=window,
                share=preview.tokens / window,
                count=len(history.turns) - preview.start,
            ),
            dropped,
            *describe_scene(plan, preview),
            Code(preview.text),
        )

    @command(
        "reset",
        "Delete this conversation; its settings stay",
        Option("confirm", "true deletes it without asking first", required=False, kind="flag"),
        rank=Rank.TUNER,
        deletes=True,
    )
    async def reset(self, caller: Admitted, confirm: str = "") -> CommandResult:
        if not confirm:
            return CommandResult(
                tr("Delete this whole conversation? That cannot be undone."),
                confirm=Action(tr("Delete it"), "reset", {"confirm": "true"}),
            )
        if not values.flag(confirm):
            return CommandResult(tr("Cancelled. Nothing has changed."))
        await self.conversations.reset(caller.conversation)
        greeting = await self.greeter.greet(caller, caller.location)
        cleared = tr("The conversation is cleared. The settings stay.")
        return CommandResult(cleared, greeting and Greeting(greeting))

    @command(
        "thread",
        "Open a conversation of its own, with this channel's settings",
        Option("name", "The thread's name", required=False),
        costly=True,
    )
    async def open_thread(self, caller: Admitted, name: str = "") -> CommandResult:
        if caller.in_dm:
            raise ChatError(tr("Direct messages have no threads. /reset starts afresh."))
        title = clip(name.strip() or tr("Chat with {name}", name=caller.person.name), 90)
        location, mention = await caller.front_end.open_thread(caller, title)
        await self.conversations.seed_thread(location)
        opened = tr("Opened {mention}. Mention me there to talk.", mention=mention)
        if caller.front_end.hears_everything:
            await self.settings.set(location, listen=True)
            opened = tr("Opened {mention}. I answer every message there.", mention=mention)
        greeting = await self.greeter.greet(caller, location)
        return CommandResult(Link(opened), greeting and Greeting(greeting))


def require_asker_or_manager(caller: Admitted, turn: Turn) -> None:
    if turn.author != caller.person.id and caller.rank < Rank.MANAGER:
        raise ChatError(
            tr("Only the person who asked, or someone with Manage Channels, can do that.")
        )
