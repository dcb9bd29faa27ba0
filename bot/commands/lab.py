"""Commands that look into a stored reply: /explain, /branch and /replay."""

import re
from dataclasses import dataclass

from ...config.language import tr
from ...strategies.pipeline.fullwidth import plain_word
from ..chat.caller import Admitted
from ..chat.live_reply import LiveReply
from ..chat.replay import Recalled, Replayer
from ..chat.saved_items import Presets
from ..lab.views.decision import opening
from ..lab.views.figures import explanation_figure
from . import values
from .chat import REPLY, ReplyGroup, require_asker_or_manager
from .command import Choice, Option, Typed, command, offer
from .explanation_controls import explanation_controls
from .presets import preset_names
from .result import CommandResult


@dataclass
class LabCommands(ReplyGroup):
    """/explain, /branch and /replay."""

    title = "Lab"
    replayer: Replayer
    presets: Presets

    async def _candidates(self, caller: Admitted, typed: Typed) -> list[Choice]:
        """A token's candidates, if the reply was just explained: completion cannot wait in line."""
        recalled = await self._recall(caller, typed.get("reply", ""))
        if not (explanation := await self.replayer.kept_explanation(caller, recalled)):
            return []
        rows = explanation.rows(_token_index(typed.get("token", ""), recalled))
        return [Choice(str(row.number), f"{row.number}: {row.label}") for row in rows]

    @command(
        "explain",
        "Show why each token of a reply was chosen",
        REPLY,
        Option(
            "token", "Its number, or all; else the most contested", False, complete=offer("all")
        ),
        Option("text", "Sentences in place of a picture", required=False, kind="flag"),
        private=True,
        on_messages=True,
    )
    async def explain(
        self, caller: Admitted, reply: str = "", token: str = "", text: str = "false"
    ) -> CommandResult:
        recalled, wants_text = await self._recall(caller, reply), values.flag(text)
        index = None if plain_word(token) in ("", "all") else _token_index(token, recalled)
        explanation = await self.replayer.explain(caller, recalled)
        if not token:
            index = explanation.by_contest[0]
        id_ = recalled.turn.id
        return CommandResult(
            opening(explanation, index),
            *explanation.warnings,
            explanation_figure(explanation, index, drawn=not wants_text),
            controls=explanation_controls(explanation, index, recalled.version, wants_text),
            hint=tr(
                "/explain #{id} N shows token N. /branch N M #{id} takes its candidate M.", id=id_
            ),
        )

    @command(
        "branch",
        "Replace a reply: take another candidate at one token, and go on from there",
        Option("token", "The token's number in /explain"),
        Option("candidate", "The candidate's number there", complete=_candidates),
        REPLY,
        private=True,
        deletes=True,
    )
    async def branch(
        self, caller: Admitted, token: str, candidate: str, reply: str = ""
    ) -> LiveReply:
        recalled = await self._recall(caller, reply)
        require_asker_or_manager(caller, recalled.turn)
        index = _token_index(token, recalled)
        rows = (await self.replayer.explain(caller, recalled)).rows(index)
        number = values.whole_number(
            values.unlabelled(candidate), 1, len(rows), tr("The candidate")
        )
        return await self.replayer.branch(caller, recalled, index, rows[number - 1])

    @command(
        "replay",
        "Make a reply again from its seed, leaving the conversation as it is",
        REPLY,
        Option(
            "pipeline", "A pipeline or preset; else the reply's own", False, complete=preset_names
        ),
    )
    async def replay(self, caller: Admitted, reply: str = "", pipeline: str = "") -> LiveReply:
        recalled = await self._recall(caller, reply)
        other = await self.presets.pipeline_or_preset(caller, pipeline) if pipeline else None
        return await self.replayer.replay(caller, recalled, other)

    async def _recall(self, caller: Admitted, reference: str) -> Recalled:
        turn = await self.find_reply(caller, reference)
        recalled = await self.replayer.recall(caller.conversation, turn)
        # A button or menu names the version of the reply that it was made for.
        if re.fullmatch(r"#\d+\.\w+", reference):
            recalled.require_version(reference)
        return recalled


def _token_index(text: str, recalled: Recalled) -> int:
    count = len(recalled.record.token_ids)
    return values.whole_number(values.unlabelled(text), 1, count, tr("The token")) - 1
