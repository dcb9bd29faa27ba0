"""Blind duels: one prompt under two of a channel's pipelines, and people's votes on them."""

import asyncio
import secrets
from collections.abc import Sequence
from dataclasses import dataclass

from ...config.language import tr
from ...config.schema import LiveConfig
from ...config.storage.duels import Contender, Duel, DuelStore, Participation, Vote
from ...config.storage.turn import Turn
from ...model.pool import ModelPool
from ..lab.ranking import Outcome, Table, rank
from .caller import Admitted
from .errors import ChatError
from .live_reply import LiveReply
from .planning import Plan, build_request, chosen_model, lone_message
from .reply_runner import ReplyRunner, require_short
from .scenes import Scenes

_SHARES = {"A": 1.0, "tie": 0.5, "B": 0.0}


@dataclass(frozen=True)
class BlindReply:
    """All that may be shown of a reply in an open duel. Its notes could name a step."""

    text: str
    is_cut_off: bool


@dataclass(frozen=True)
class Ranking:
    """A channel's scores on one model. Its contenders are pipelines' texts."""

    model: str
    tables: Sequence[Table]
    # The latest preset name of each pipeline, or none.
    names: dict[str, str]
    duels: int
    votes: int
    # These are not counted, since a score that moved would give their names away.
    open_duels: int


class Duels:
    """Runs duels, takes their votes, and ranks the pipelines."""

    def __init__(
        self,
        store: DuelStore,
        replies: ReplyRunner,
        scenes: Scenes,
        models: ModelPool,
        config: LiveConfig,
    ) -> None:
        self._store = store
        self._replies = replies
        self._scenes = scenes
        self._models = models
        self._config = config

    async def run(self, caller: Admitted, question: Turn) -> tuple[int, list[BlindReply]]:
        """Answer under two of the channel's contenders. Returns the duel's id, and A and B."""
        require_short(question.text)
        contenders = [Contender(*pair) for pair in caller.settings.voting.items()]
        a, b = secrets.SystemRandom().sample(contenders, 2)
        message = lone_message(question)
        request = build_request(caller, self._config.current, [message])
        # Never the channel's fixed seed, with which /compare would tell the replies apart.
        plan = Plan(request, sources=frozenset([question.id])).changed(seed=secrets.randbits(32))
        plan = await self._scenes.stage(caller, plan)
        # An entry of its own in the prefix cache, so that the conversation keeps its one.
        plan = plan.changed(conversation=f"{caller.conversation} compared")
        replies = [
            await _blind(self._replies.run_unsaved(caller, plan.changed(pipeline=each.pipeline)))
            for each in (a, b)
        ]
        number = await self._store.add(caller.location, caller.person.id, self._model(caller), a, b)
        return number, replies

    async def find(self, caller: Admitted, number: int | None) -> Duel:
        """The conversation's duel with this number or, with none, its latest."""
        if duel := await self._store.find(caller.conversation, number):
            return duel
        if number is None:
            raise ChatError(tr("There is no duel here yet. /duel starts one."))
        raise ChatError(tr("Duel {number} is not here, or it has been deleted.", number=number))

    async def vote(self, caller: Admitted, duel: Duel, choice: Vote) -> bool:
        """Returns whether the vote counts."""
        return await self._store.vote(duel.id, caller.person.id, choice)

    async def reveal(self, duel: Duel) -> bool:
        """Close a duel. Returns whether its names are shown for the first time."""
        return await self._store.reveal(duel.id)

    async def ranking(self, caller: Admitted) -> Ranking:
        model = self._model(caller)
        duels = await self._store.within(caller.location.channel, model)
        counted = [duel for duel in duels if duel.votes and not duel.is_open]
        return Ranking(
            model,
            await asyncio.to_thread(lambda: rank([_outcome(duel) for duel in counted])),
            {each.pipeline: each.name for duel in counted for each in (duel.a, duel.b)},
            duels=len(counted),
            votes=sum(len(duel.votes) for duel in counted),
            open_duels=sum(duel.is_open for duel in duels),
        )

    async def of_person(self, person: str) -> list[Participation]:
        return await self._store.of_person(person)

    def _model(self, caller: Admitted) -> str:
        return chosen_model(caller.settings, self._models)


async def _blind(reply: LiveReply) -> BlindReply:
    """A failure may name a step, so it ends the duel before any reply is shown."""
    await reply.done.wait()
    if reply.failed:
        raise ChatError(reply.failed.message)
    if not reply.finished or reply.finished.finish == "cancelled":
        raise ChatError(reply.stop_reason)
    return BlindReply(reply.text.strip(), reply.finished.finish == "length")


def _outcome(duel: Duel) -> Outcome:
    share = sum(_SHARES[vote] for vote in duel.votes) / len(duel.votes)
    return Outcome(duel.a.pipeline, duel.b.pipeline, share)
