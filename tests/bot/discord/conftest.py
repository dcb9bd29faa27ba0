import asyncio

import pytest


@pytest.fixture
async def reading_bot(world, stopped_bot):
    """With the Message Content Intent turned on in the developer portal."""
    world.state.content_intent = True
    await stopped_bot.start()
    return stopped_bot


@pytest.fixture
def gate(stopped_bot):
    """Every reply is "Before", and then waits until this is set to go on with " after"."""
    gate = asyncio.Event()
    stopped_bot.backend.script = lambda request: ["Before", gate, " after"]
    return gate
