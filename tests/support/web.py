"""The real web server, on an app in this process or as `samplecord web`, and a client for it."""

import contextlib
import json
import re

import aiohttp

from samplecord.bot.web.server import listen, serve
from samplecord.bot.web.services import Services

from .programs import SAMPLECORD, Program


class WebClient:
    """`get` and `post` send the key. `stranger` is a session that does not."""

    def __init__(self, url, key):
        self.url, self.key = url, key
        self.headers = {"Authorization": f"Bearer {key}"}
        self.session = aiohttp.ClientSession(
            url, headers=self.headers, connector=aiohttp.TCPConnector(limit=0)
        )
        self.stranger = aiohttp.ClientSession(url)
        self.get, self.post = self.session.get, self.session.post

    async def json(self, path, body=None, status=200):
        """The JSON answer to a GET, or to a POST if there is a body."""
        async with self.get(path) if body is None else self.post(path, json=body) as response:
            assert response.status == status, await response.text()
            return await response.json()

    async def events(self, path, body):
        """The values of a whole stream."""
        async with self.post(path, json=body) as response:
            assert response.status == 200, await response.text()
            return [event async for event in read_events(response)]

    async def aclose(self):
        await self.session.close()
        await self.stranger.close()


async def read_events(response):
    """Each server-sent event's value. [DONE] comes as that text."""
    buffer = b""
    async for data in response.content.iter_any():
        *events, buffer = (buffer + data).split(b"\n\n")
        for event in events:
            text = event.decode().removeprefix("data: ")
            yield text if text == "[DONE]" else json.loads(text)


@contextlib.asynccontextmanager
async def serving(app, port=0, channels=None):
    """A client of the server, which runs on this app and, by default, a free port."""
    with listen("127.0.0.1", port) as listener:
        async with contextlib.AsyncExitStack() as server:
            services = Services(app.chat, app.commands, app.generator, channels)
            address = await server.enter_async_context(serve(listener, services))
            async with contextlib.aclosing(WebClient(address.url, address.key)) as client:
                client.stop_server = server.aclose
                yield client


@contextlib.asynccontextmanager
async def web_process(folder, *arguments, variables=None):
    """A client of `samplecord web`, which runs in `folder`. Its `program` has the log."""
    command = [SAMPLECORD, "web", "--port", 0, "--data-dir", folder / "data", *arguments]
    program = Program(command, folder / "web.log", variables)
    try:
        await program.start(lambda log: "The API is at" in log)
        url, key = re.search(r"(http://\S+?)/(?:#key=(\S+))?\n", program.log.read_text()).groups()
        key = key or variables["SAMPLECORD_API_KEY"]
        async with contextlib.aclosing(WebClient(url, key)) as client:
            client.program = program
            yield client
    finally:
        program.kill()
