"""Stores settings and turns without end, and prints each number once it is confirmed."""

import asyncio
import dataclasses
import itertools
import resource
import sys
from pathlib import Path

from samplecord.config.storage.database import StorageError
from samplecord.config.storage.location import Location
from samplecord.config.storage.storage import Storage
from samplecord.config.storage.turn import Turn


async def write(folder, first):
    storage = Storage(folder, "terminal")
    kept = Location("root", "server", "kept")
    scratch = Location("root", "server", "scratch")
    for number in itertools.count(first):
        question = Turn(role="user", author="ana", speaker="Ana", text="?" * 5000)
        reply = await storage.turns.add_exchange(kept, question, None, "Bot")
        await storage.turns.finish(dataclasses.replace(reply, status="done", text=str(number)))
        await storage.settings.set(kept, seed=number)
        print(number, flush=True)
        await storage.turns.add_exchange(scratch, question, None, "Bot")
        await storage.delete.conversation("scratch")
        # This is the worst moment for a kill.
        await storage.database.rewrite()


if __name__ == "__main__":
    folder, first, *largest_file = sys.argv[1:]
    for size in map(int, largest_file):
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
    try:
        asyncio.run(write(Path(folder), int(first)))
    except StorageError as error:
        sys.exit(str(error))
