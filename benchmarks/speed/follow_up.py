"""The wait for a reply's first token, with the history cached and without."""

import dataclasses
import statistics

from samplecord.model.request import Message

from .case import Case
from .workload import Figures, conversation, first_token, worker

HISTORY = 1500
_NEXT_TURN = (
    Message("assistant", "Once upon a time."),
    Message("user", "Go on, and tell me where the fox sailed first."),
)


async def follow_up(case: Case) -> Figures:
    uncached, cached = [], []
    async with worker(case.model) as backend:
        for number in range(3):
            history = conversation(number, HISTORY, 1)
            uncached.append((await first_token(backend, history))[0])
            longer = dataclasses.replace(history, messages=history.messages + _NEXT_TURN)
            cached.append((await first_token(backend, longer))[0])
    return {"uncached": statistics.median(uncached), "cached": statistics.median(cached)}
