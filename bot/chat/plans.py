"""What a reply asks of the model, when that comes from an earlier reply's record."""

import dataclasses
from dataclasses import dataclass

from ...config.storage.turn import Record, Turn
from ...config.storage.turns import TurnStore
from ...model.request import Request
from ...strategies.pipeline.pipeline import Pipeline
from .errors import ChatError
from .planning import messages_from

MODEL_CHANGED = "The model has changed since that reply. Try /regenerate."
QUESTION_DELETED = "The message that this reply answers has been deleted."
# Tokens times steps. A trace takes about 0.7 kB of memory for each.
MOST_TRACED = 100_000


@dataclass(frozen=True)
class Plan:
    request: Request
    # The turns behind the request's messages.
    turn_ids: tuple[int, ...] = ()
    # The reply that it makes again or goes on with, for which it needs the same model.
    earlier: Record | None = None
    # Every turn whose text it holds a copy of, and which it must not outlast.
    sources: frozenset[int] = frozenset()

    def changed(self, **fields: object) -> "Plan":
        return dataclasses.replace(self, request=dataclasses.replace(self.request, **fields))


def require_traceable(pipeline: Pipeline, tokens: int) -> int:
    """Returns the trace's size."""
    size = tokens * len(pipeline.steps)
    if size > MOST_TRACED:
        raise ChatError(
            f"That is too much to trace: {tokens:,} tokens through {len(pipeline.steps)} steps, "
            f"where tokens times steps may be {MOST_TRACED:,}."
        )
    return size


async def recorded_plan(turns: TurnStore, conversation: str, turn: Turn, record: Record) -> Plan:
    """The request that made the reply, from those of the turns it read that still exist."""
    # The whole history, as at the time: how a quote is worded depends on what came before it.
    history = await turns.history(conversation, record.context_tokens, before=turn.id)
    wanted = set(record.turns_read)
    read = {
        one.id: message
        for one, message in zip(history.turns, messages_from(history), strict=True)
        if one.id in wanted
    }
    request = Request(
        conversation=conversation,
        messages=tuple(read.values()),
        pipeline=record.pipeline,
        seed=record.seed,
        max_tokens=record.max_tokens,
        system=record.system,
        stop=record.stop,
        bot_name=record.bot_name,
        trim=False,
    )
    quoted = (one.refers_to for one in history.turns if one.id in read and one.refers_to)
    return Plan(request, tuple(read), record, frozenset([turn.id, *read, *quoted]))
