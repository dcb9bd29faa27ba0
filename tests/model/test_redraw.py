"""Redraws through the generator and a real worker."""

import asyncio
import dataclasses

import pytest

from samplecord.config.schema import Config
from samplecord.model.errors import RequestError
from samplecord.model.events import Redrawn
from samplecord.model.factory import open_generator
from samplecord.model.generator import Requester
from samplecord.model.request import Redraw
from samplecord.strategies.trace import TokenTrace
from support.replies import request

pytestmark = pytest.mark.slow

ANA = Requester("web", "ana")


@pytest.fixture(scope="module")
async def generator(tiny_folder, registry):
    async with open_generator(Config(model=tiny_folder), registry.sources) as generator:
        yield generator


async def written(generator, question, **fields):
    """A reply whose logits were not kept, as a redraw of itself, and its traces."""
    asked = request(question, trace=True, **fields)
    events = [event async for event in generator.generate(asked, ANA)]
    traces = [event for event in events if isinstance(event, TokenTrace)]
    return Redraw(asked, events[-1].token_ids, events[-1].route), traces


def under(pipeline, redraw, index=None):
    return Redraw(
        dataclasses.replace(redraw.request, pipeline=pipeline),
        redraw.token_ids,
        redraw.route,
        index,
    )


def turns_in_line(generator):
    return generator.metrics.registry.get_sample_value("samplecord_replies_total")


async def test_logits_that_are_gone_are_computed_once(generator):
    pipeline = "top_k(5) -> mirostat"
    redraw, traces = await written(generator, "Gone?", pipeline=pipeline)
    before = turns_in_line(generator)
    assert await generator.redraw(redraw, ANA) == Redrawn(None, None)
    for index in (0, 23):
        trace = (await generator.redraw(under(pipeline, redraw, index), ANA)).trace
        assert (trace.drawn, trace.survivors) == (traces[index].drawn, traces[index].survivors)
    assert turns_in_line(generator) == before + 1


async def test_a_constraint_that_refuses_the_reply_changes_its_first_token(generator):
    redraw, _ = await written(generator, "Refused?")
    assert (await generator.redraw(under('regex("7+")', redraw), ANA)).index == 0


async def test_a_bad_pipeline_is_refused(generator):
    redraw, _ = await written(generator, "Bad?", max_tokens=1)
    with pytest.raises(RequestError, match="no step called nonsense"):
        await generator.redraw(under("nonsense", redraw), ANA)


async def test_cancelling_a_redraw_stops_its_work(generator):
    redraw, _ = await written(generator, "Stop?", keep_logits=True)
    # More than the worker has room for, if they went on.
    for _ in range(70):
        task = asyncio.create_task(generator.redraw(under("slow(0.02) -> greedy", redraw), ANA))
        await asyncio.sleep(0)
        task.cancel()
    assert await generator.redraw(redraw, ANA) == Redrawn(None, None)
