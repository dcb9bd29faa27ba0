import contextlib

import pytest

from samplecord.config.servers import RemoteOptions
from samplecord.model.remote.backend import RemoteBackend
from support.chat_server import (
    KEY,
    chat_server,
)


@pytest.fixture
async def connect():
    async with contextlib.AsyncExitStack() as stack:

        async def connect(*script, dialect="openai", path="", **options):
            server = await stack.enter_async_context(chat_server(dialect))
            server.script = list(script)
            options = {"model": "big", "longest_retry_wait": 0.01} | options
            backend = RemoteBackend(
                RemoteOptions(url=server.url + path, dialect=dialect, **options), KEY
            )
            stack.push_async_callback(backend.close)
            await backend.start()
            return server, backend

        yield connect
