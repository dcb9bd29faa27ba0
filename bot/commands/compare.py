"""Commands that compare pipelines on one prompt, and adopt one of them."""

from dataclasses import dataclass

from ...config.language import listed, marked, tr
from ...strategies.errors import clip
from ...strategies.pipeline.fullwidth import plain, plain_word
from ...strategies.pipeline.parser import split_at_bars
from ...strategies.pipeline.variation import is_variation
from ..chat.caller import Admitted, Rank
from ..chat.comparing import Comparer
from ..chat.conversations import Conversations
from ..chat.errors import ChatError
from ..chat.saved_items import Presets
from ..lab.comparison import LETTERS
from ..lab.views.figures import comparison_figure
from ..sandbox.functions import ParsedPipeline
from .command import Option, command, offer
from .pipeline import PipelineGroup
from .result import Action, CommandResult

_USAGE = marked(
    "Give two to four values, as in /compare temperature=0.3,1,1.5, or two to four pipelines or "
    "presets with | between them, as in /compare precise | creative"
)


@dataclass
class CompareCommands(PipelineGroup):
    """/compare and /adopt."""

    title = "Comparing"
    comparer: Comparer
    conversations: Conversations
    presets: Presets

    @command(
        "compare",
        "Answer one prompt with two to four values or pipelines, and the same seed",
        Option(
            "pipelines",
            "As in temperature=0.3,1,1.5 or in current | precise | top_k(5) -> greedy",
        ),
        Option("prompt", "What to say; else the last message here", required=False),
    )
    async def compare(self, caller: Admitted, pipelines: str, prompt: str = "") -> CommandResult:
        parts = split_at_bars(_unquoted(pipelines.strip()))
        varies = len(parts) == 1 and is_variation(parts[0])
        named = await (self._varied(caller, parts[0]) if varies else self._listed(caller, parts))
        question = await self.conversations.prompt_or_last(caller, prompt)
        comparison, key = await self.comparer.compare(caller, named, question)
        return CommandResult(
            tr(
                "“{prompt}”, with seed {seed}:",
                prompt=clip(question.text, 120),
                seed=comparison.seed,
            ),
            comparison_figure(comparison),
            *self._notes(caller, [pipeline for _, pipeline in named], varies),
            controls=[
                Action(
                    tr("Adopt {letter}", letter=entry.letter),
                    "adopt",
                    {"letter": f"{entry.letter}.{key}"},
                )
                for entry in comparison.entries
            ],
            hint=tr("/adopt LETTER makes one of them this channel's pipeline."),
        )

    @command(
        "adopt",
        "Use a pipeline from this channel's last comparison",
        Option("letter", "Its letter there", complete=offer(*LETTERS)),
        rank=Rank.TUNER,
    )
    async def adopt(self, caller: Admitted, letter: str) -> CommandResult:
        letter, _, key = plain(letter).strip().partition(".")
        compared = self.comparer.compared(caller.conversation, key)
        if letter.upper() not in compared:
            raise ChatError(
                tr(
                    "Choose one of {letters}, not {given}.",
                    letters=listed(compared),
                    given=clip(letter),
                )
            )
        pipeline = await self.plugins.parse_saved(caller.person.id, compared[letter.upper()])
        await self.settings.replace_pipeline(caller, pipeline)
        return self.show_pipeline(caller, pipeline, tr("Adopted {letter}.", letter=letter.upper()))

    async def _listed(self, caller: Admitted, parts: list[str]) -> list[tuple[str, ParsedPipeline]]:
        """The pipelines that were between bars, each with its preset's name if it has one."""
        if not 2 <= len(parts) <= len(LETTERS):
            raise ChatError(tr(_USAGE))
        names = {plain_word(name) for name in ("current", *await self.presets.all(caller))}
        return [
            (
                plain_word(part) if plain_word(part) in names else "",
                await self.presets.pipeline_or_preset(caller, part),
            )
            for part in parts
        ]

    async def _varied(self, caller: Admitted, text: str) -> list[tuple[str, ParsedPipeline]]:
        """The channel's pipeline with each value, under a name such as temperature=0.3."""
        base = await self.settings.pipeline(caller)
        varied = await self.plugins.vary(caller.person.id, base.text, text, len(LETTERS))
        if len(varied) < 2:
            raise ChatError(tr(_USAGE))
        return [(clip(name, 80), pipeline) for name, pipeline in varied.items()]

    def _notes(self, caller: Admitted, pipelines: list[ParsedPipeline], varies: bool) -> list[str]:
        """Why replies may be alike although their pipelines differ."""
        notes = [
            note
            for pipeline in pipelines
            for note in self.settings.limitations(caller.settings, pipeline)
        ]
        if varies and pipelines[0].is_greedy:
            notes.append(
                tr("Greedy is on, so most values change nothing. /setgreedy false turns it off.")
            )
        return list(dict.fromkeys(notes))


def _unquoted(text: str) -> str:
    """The text without quotes around all of it, which people add as they would in a shell."""
    ends = plain(text[:1] + text[-1:]) if len(text) > 1 else ""
    return text[1:-1] if ends in ('""', "''", "“”") else text
