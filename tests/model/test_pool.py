"""The pool, for callers that use a model without a place in line."""

import asyncio
import contextlib

import pytest

from samplecord.model.pool import ModelEntry, ModelPool, StoppedError
from support.replies import eventually
from support.scripted import ScriptedBackend


async def test_a_model_in_use_outlasts_those_that_wait_to_replace_it():
    backends = {name: ScriptedBackend() for name in "abc"}
    entries = {
        name: ModelEntry(lambda sources, backend=backend: backend, "local", name, 4096)
        for name, backend in backends.items()
    }

    async def use(name, stop=None):
        async with models.use(name, stop):
            pass

    async with contextlib.aclosing(ModelPool(entries, 1, ())) as models:
        async with models.use("a"):
            stop = asyncio.Event()
            stop.set()
            with pytest.raises(StoppedError):
                await use("b", stop)
            # It takes the place of b, which was itself still waiting for a.
            third = asyncio.create_task(use("c"))
            await eventually(lambda: models.state("c") == "starting")
            assert [backend.is_running for backend in backends.values()] == [True, False, False]
        await third
        assert [backend.is_running for backend in backends.values()] == [False, False, True]
