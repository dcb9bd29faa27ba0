"""Requests and their events, for tests of the model layer."""

import asyncio
import json
from dataclasses import dataclass
from pathlib import Path

from samplecord.model.events import Reasoning, Text, WasReasoning
from samplecord.model.request import Message, Request

TRICK_STEPS = Path(__file__).with_name("trick_steps.py")


def request(*messages, **fields):
    listed = [Message("user", one) if isinstance(one, str) else one for one in messages or ["Hi"]]
    defaults = {"conversation": "c", "pipeline": "greedy", "seed": 1, "max_tokens": 24}
    return Request(messages=tuple(listed), **defaults | fields)


def say(text):
    return f"say({json.dumps(text)})"


@dataclass
class Outcome:
    events: list

    @property
    def text(self):
        return "".join(event.text for event in self._settled() if isinstance(event, Text))

    @property
    def reasoning(self):
        return "".join(event.text for event in self._settled() if isinstance(event, Reasoning))

    def _settled(self):
        """The events, with the text that was taken back as reasoning."""
        end = self.events.index(WasReasoning()) if WasReasoning() in self.events else 0
        early = [Reasoning(event.text) for event in self.events[:end] if isinstance(event, Text)]
        return early + self.events[end:]

    @property
    def end(self):
        return self.events[-1]

    @property
    def prompt_ids(self):
        return list(self.events[0].prompt_ids)


def run_engine(engine, *requests):
    """Run the requests side by side, and return an Outcome for each."""
    outcomes = [Outcome(engine.submit(job, one)) for job, one in enumerate(requests)]
    while engine.busy:
        for job, event in engine.step():
            outcomes[job].events.append(event)
    return outcomes


async def run_backend(backend, one):
    return Outcome([event async for event in backend.generate(one, asyncio.Event())])


async def eventually(condition, seconds=60):
    """Wait until the condition is true and return its value. The limit only stops a hung test."""
    async with asyncio.timeout(seconds):
        while not (value := condition()):
            await asyncio.sleep(0.005)
    return value
