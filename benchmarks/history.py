"""Times building a prompt from a channel that holds 1,000 turns, and one that holds 100,000."""

import asyncio
import statistics
import sys
import tempfile
import time
from pathlib import Path

import transformers

from samplecord.bot.chat.planning import messages_from
from samplecord.config.storage.storage import Storage
from samplecord.model.prompt.marks import Marks
from samplecord.model.prompt.template import PromptBuilder
from samplecord.model.request import Request

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SIZES = (1_000, 100_000)
WINDOW = 4096
RUNS = 30
LARGEST_RATIO = 1.5


def fill(storage: Storage, count: int) -> None:
    """Insert the turns in bulk, which the stores have no method for."""
    connection = storage.database.connection
    connection.execute("INSERT INTO places VALUES ('channel', NULL)")
    insert = (
        "INSERT INTO turns VALUES (NULL, 'channel', ?, 'ana', 'Ana', ?, 'done', "
        "?, ?, '[]', '', NULL, NULL, NULL, 0, 0)"
    )
    question = None
    for left in range(count, 0, -1):
        text = f"Turn {left} from the end says about as much as a line of chat usually does."
        role = "user" if left % 2 else "assistant"
        added = connection.execute(insert, (role, time.time(), question, text))
        question = added.lastrowid if role == "user" else None


async def time_once(storage: Storage, builder: PromptBuilder) -> tuple[float, float, int]:
    """Milliseconds to read the turns, milliseconds in all, and the prompt's length."""
    began = time.perf_counter()
    messages = messages_from(await storage.turns.history("channel", WINDOW))
    read = time.perf_counter()
    request = Request(
        conversation="channel", messages=messages, pipeline="greedy", seed=0, max_tokens=512
    )
    prompt = builder.build(request)
    return 1000 * (read - began), 1000 * (time.perf_counter() - began), len(prompt.ids)


async def main(folder: Path) -> None:
    builder = PromptBuilder(transformers.AutoTokenizer.from_pretrained(MODEL), WINDOW, {}, Marks())
    stores = {size: Storage(folder / str(size), "terminal") for size in SIZES}
    for size, storage in stores.items():
        await storage.database.run(lambda storage=storage, size=size: fill(storage, size))
    # The sizes alternate, so that a busy moment falls on both. The first round warms up.
    rounds = [
        [await time_once(storage, builder) for storage in stores.values()] for _ in range(RUNS + 1)
    ]
    print("| Stored turns | Reading them | The whole prompt | Prompt tokens |\n|---|---|---|---|")
    totals = []
    for size, runs in zip(SIZES, zip(*rounds[1:], strict=True), strict=True):
        read, total, tokens = map(statistics.median, zip(*runs, strict=True))
        print(f"| {size:,} | {read:.1f} ms | {total:.1f} ms | {tokens:,.0f} |")
        totals.append(total)
        await stores[size].close()
    ratio = totals[-1] / totals[0]
    print(f"\nRatio: {ratio:.2f}")
    if ratio > LARGEST_RATIO:
        sys.exit(f"That is above {LARGEST_RATIO}: the time grows with the stored history.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        asyncio.run(main(Path(temporary)))
