"""Times the worker of whichever samplecord Python imports, so that two can take turns.

It prints that checkout's folder when it is ready, and then a rate for each work that it reads.
"""

import asyncio
import itertools
import sys
from functools import partial
from pathlib import Path

import samplecord.model

from .workload import conversation, first_token, prefill_rate, worker, worker_rate

WORKS = ("one", "eight", "prefill")


async def main(model: str, context: int) -> None:
    eight, numbers = [conversation(number, context, 8) for number in range(8)], itertools.count(8)
    async with worker(model, speculate=False) as backend:
        for request in eight:
            await first_token(backend, request)
        trials = {
            "one": partial(worker_rate, backend, [conversation(0, context, 24)]),
            "eight": partial(worker_rate, backend, eight),
            "prefill": lambda: prefill_rate(backend, conversation(next(numbers), context, 1)),
        }
        print(Path(samplecord.model.__file__).resolve().parents[1], flush=True)
        while work := await asyncio.to_thread(sys.stdin.readline):
            print(await trials[work.strip()](), flush=True)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], int(sys.argv[2])))
