"""Commands that compare pipelines on one prompt, and adopt one of them."""

import re
from dataclasses import dataclass

from ...config.storage.turn import Turn
from ...strategies.errors import clip
from ..chat.caller import Admitted, Rank
from ..chat.comparing import Comparer
from ..chat.conversations import Conversations
from ..chat.errors import ChatError
from ..chat.saved_items import Presets
from ..lab.comparison import LETTERS
from ..lab.views.figures import comparison_figure
from .command import Option, command, offer
from .pipeline import PipelineGroup
from .result import Action, CommandResult


@dataclass
class CompareCommands(PipelineGroup):
    """/compare and /adopt."""

    title = "Comparing"
    comparer: Comparer
    conversations: Conversations
    presets: Presets

    @command(
        "compare",
        "Answer one prompt under two to four pipelines, with the same seed",
        Option("pipelines", "Pipelines or presets, as in: current | precise | top_k(5) -> greedy"),
        Option("prompt", "What to say; else the last message here", required=False),
    )
    async def compare(self, caller: Admitted, pipelines: str, prompt: str = "") -> CommandResult:
        names, named = {"current", *await self.presets.all(caller)}, []
        for text in _split(pipelines):
            name = text.lower() if text.lower() in names else ""
            named.append((name, await self.presets.pipeline_or_preset(caller, text)))
        question = caller.person.says(prompt) if prompt else await self._last_question(caller)
        comparison, key = await self.comparer.compare(caller, named, question)
        return CommandResult(
            f"“{clip(question.text, 120)}”, with seed {comparison.seed}:",
            comparison_figure(comparison),
            controls=[
                Action(f"Adopt {entry.letter}", "adopt", {"letter": f"{entry.letter}.{key}"})
                for entry in comparison.entries
            ],
            hint="/adopt LETTER makes one of them this channel's pipeline.",
        )

    @command(
        "adopt",
        "Use a pipeline from this channel's last comparison",
        Option("letter", "Its letter there", complete=offer(*LETTERS)),
        rank=Rank.TUNER,
    )
    async def adopt(self, caller: Admitted, letter: str) -> CommandResult:
        letter, _, key = letter.strip().partition(".")
        compared = self.comparer.compared(caller.conversation, key)
        if letter.upper() not in compared:
            raise ChatError(f"Choose one of {', '.join(compared)}, not {clip(letter)}.")
        pipeline = await self.plugins.parse_saved(caller.person.id, compared[letter.upper()])
        await self.settings.replace_pipeline(caller, pipeline)
        return self.show_pipeline(caller, pipeline, f"Adopted {letter.upper()}.")

    async def _last_question(self, caller: Admitted) -> Turn:
        for turn in await self.conversations.recent(caller.conversation, "user"):
            if turn.text:
                return turn
        raise ChatError("Give a prompt: nothing has been said here yet.")


def _split(pipelines: str) -> list[str]:
    text = pipelines.strip()
    if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'":
        text = text[1:-1]
    # A bar inside quotes belongs to the step.
    parts = re.findall(r'(?:"(?:[^"\\]|\\.)*+"|[^|])+', text)
    parts = [part.strip() for part in parts if part.strip()]
    if not 2 <= len(parts) <= len(LETTERS):
        raise ChatError(
            "Give two to four pipelines or presets, with | between them, as in: "
            "/compare precise | creative Tell me a story"
        )
    return parts
