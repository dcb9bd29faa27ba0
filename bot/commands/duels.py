"""Commands for blind votes: /voting, /duel, /vote, /reveal and /ranking."""

from dataclasses import dataclass

from ...config.language import listed, sentences, tr, trn
from ...config.storage.duels import Duel, Vote
from ...strategies.errors import clip
from ...strategies.pipeline.fullwidth import plain_word
from ...strategies.pipeline.parser import split_at_bars
from ..chat.caller import Admitted, Rank
from ..chat.conversations import Conversations
from ..chat.dueling import BlindReply, Duels, Ranking
from ..chat.errors import ChatError
from ..chat.saved_items import Presets
from ..chat.settings import ChannelSettings
from ..lab.ranking import Table
from . import values
from .command import CommandGroup, Option, command, offer
from .result import Action, Block, Code, CommandResult

_MOST_CONTENDERS = 8
_DEFAULT_CONTENDERS = "current | precise | creative"
_VOTES: dict[str, Vote] = {"a": "A", "b": "B", "tie": "tie"}
_DUEL = Option("duel", "Its number; else the last one here", required=False)


@dataclass
class DuelCommands(CommandGroup):
    """/voting, /duel, /vote, /reveal and /ranking."""

    title = "Blind votes"
    duels: Duels
    conversations: Conversations
    presets: Presets
    settings: ChannelSettings

    # /duel takes no pipelines, since Discord shows everyone the options of a command.
    @command(
        "voting on",
        "Allow blind duels here, between two to eight pipelines",
        Option("pipelines", "Pipelines or presets; else: current | precise | creative", False),
        rank=Rank.MANAGER,
    )
    async def turn_on(self, caller: Admitted, pipelines: str = "") -> CommandResult:
        texts = split_at_bars(pipelines or _DEFAULT_CONTENDERS)
        if len(texts) > _MOST_CONTENDERS:
            raise ChatError(tr("A vote takes up to {count} pipelines.", count=_MOST_CONTENDERS))
        presets, contenders, notes = await self.presets.all(caller), {}, []
        for text in texts:
            pipeline = await self.presets.pipeline_or_preset(caller, text)
            await self.settings.check_steps(caller, pipeline.steps)
            notes += self.settings.limitations(caller.settings, pipeline)
            name = plain_word(text) if plain_word(text) in presets else ""
            contenders[pipeline.text] = contenders.get(pipeline.text) or name
        if len(contenders) < 2:
            raise ChatError(
                tr("Give two or more different pipelines, as in: /voting on precise | creative")
            )
        await self.settings.set(caller.location, voting=contenders)
        return CommandResult(
            tr("Voting is on. /duel answers under two of these, without saying which:"),
            Code("\n".join(_title(text, name) for text, name in contenders.items())),
            *dict.fromkeys(notes),
        )

    @command("voting off", "Allow no new duels here; the votes stay", rank=Rank.MANAGER)
    async def turn_off(self, caller: Admitted) -> CommandResult:
        await self.settings.set(caller.location, voting={})
        return CommandResult(tr("Voting is off. /ranking still has the votes."))

    @command(
        "duel",
        "Answer one prompt under two unnamed pipelines, for a vote",
        Option("prompt", "What to say; else the last message here", required=False),
    )
    async def duel(self, caller: Admitted, prompt: str = "") -> CommandResult:
        if not caller.settings.voting:
            raise ChatError(tr("Voting is off here. A manager can turn it on with /voting on."))
        question = await self.conversations.prompt_or_last(caller, prompt)
        number, (a, b) = await self.duels.run(caller, question)
        duel = {"duel": str(number)}
        return CommandResult(
            tr("Duel {number}: “{prompt}”", number=number, prompt=clip(question.text, 300)),
            *_reply("A", a),
            *_reply("B", b),
            tr("Which is better? Everyone has one vote, until the names are revealed."),
            controls=[
                Action(tr("A is better"), "vote", {"choice": "a", **duel}),
                Action(tr("B is better"), "vote", {"choice": "b", **duel}),
                Action(tr("Tie"), "vote", {"choice": "tie", **duel}),
                Action(tr("Reveal"), "reveal", duel),
            ],
            hint=tr("Use /vote A, /vote B or /vote tie, and then /reveal."),
            controls_last=True,
        )

    @command(
        "vote",
        "Vote in a duel, once",
        Option("choice", "A, B or tie", complete=offer(*_VOTES.values())),
        _DUEL,
        private=True,
    )
    async def vote(self, caller: Admitted, choice: str, duel: str = "") -> CommandResult:
        if not (vote := _VOTES.get(plain_word(choice))):
            raise ChatError(tr("Vote A, B or tie, not {text}.", text=clip(choice)))
        found = await self._find(caller, duel)
        if await self.duels.vote(caller, found, vote):
            return CommandResult(tr("Your vote is counted. The names come when the duel is over."))
        found = await self.duels.find(caller, found.id)
        if found.is_open:
            raise ChatError(tr("You have already voted in this duel."))
        return CommandResult(tr("This duel is over, so that vote is not counted."), *_result(found))

    @command("reveal", "End a duel's vote, and show its pipelines", _DUEL)
    async def reveal(self, caller: Admitted, duel: str = "") -> CommandResult:
        found = await self._find(caller, duel)
        if found.is_open and found.author != caller.person.id and caller.rank < Rank.MANAGER:
            raise ChatError(
                tr("Only the person who asked, or someone with Manage Channels, can do that.")
            )
        is_news = await self.duels.reveal(found)
        return CommandResult(*_result(await self.duels.find(caller, found.id)), private=not is_news)

    @command("ranking", "Rank this channel's pipelines by the votes in its duels", costly=True)
    async def ranking(self, caller: Admitted) -> CommandResult:
        ranking = await self.duels.ranking(caller)
        uncounted = ""
        if ranking.open_duels:
            uncounted = trn(
                "{count} open duel counts once it is revealed.",
                "{count:,} open duels count once they are revealed.",
                ranking.open_duels,
            )
        if not ranking.tables:
            none = tr("No duel on {model} has ended with a vote here.", model=ranking.model)
            return CommandResult(none, uncounted or tr("Use /voting on, and then /duel."))
        size = sentences(
            trn("{count} duel is counted.", "{count:,} duels are counted.", ranking.duels),
            trn("There was {count} vote.", "There were {count:,} votes.", ranking.votes),
            uncounted,
        )
        apart = tr("Each table stands alone, since its pipelines have not met those of another.")
        return CommandResult(
            tr("Bradley-Terry scores on {model}, with 95% intervals:", model=ranking.model),
            *(block for table in ranking.tables for block in _table(table, ranking)),
            apart if len(ranking.tables) > 1 else "",
            tr("A pipeline that leads another by 100 points gets 64% of the votes between them."),
            size,
        )

    async def _find(self, caller: Admitted, text: str) -> Duel:
        number = None
        if text.strip():
            number = values.whole_number(plain_word(text).lstrip("#"), 1, 2**53, tr("The duel"))
        return await self.duels.find(caller, number)


def _title(pipeline: str, name: str) -> str:
    return f"{name}: {pipeline}" if name else pipeline


def _reply(letter: str, reply: BlindReply) -> list[Block]:
    heading = tr("{letter} (cut off):", letter=letter) if reply.is_cut_off else f"{letter}:"
    return [heading, Code(reply.text or tr("(empty)"))]


def _result(duel: Duel) -> list[Block]:
    counts = {vote: duel.votes.count(vote) for vote in _VOTES.values()}
    sides = {"A": duel.a, "B": duel.b}
    lines = [f"{letter}  {_title(side.pipeline, side.name)}" for letter, side in sides.items()]
    return [
        tr("Duel {number} is over. Votes: A {A}, B {B}, tie {tie}.", number=duel.id, **counts),
        Code("\n".join(lines)),
    ]


def _table(table: Table, ranking: Ranking) -> list[Block]:
    lines = []
    for position, row in enumerate(table.standings, start=1):
        figures = [
            tr(
                "{score:+} ({low:+} to {high:+})",
                score=round(row.score),
                low=round(row.low),
                high=round(row.high),
            ),
            trn("{count} duel", "{count:,} duels", row.duels),
        ]
        lines.append(f"{position}. {_title(row.contender, ranking.names[row.contender])}")
        lines.append(f"   {listed(figures)}")
    if table.has_clear_leader:
        verdict = tr("The first is ahead of the second by more than chance would explain.")
    else:
        verdict = tr("The votes do not yet show that the first is better than the second.")
    return [Code("\n".join(lines)), verdict]
