"""Eight streams over HTTP, beside the same requests given straight to the same worker."""

import asyncio
import contextlib
import dataclasses
import json
import tempfile
import time
from collections.abc import AsyncIterator, Sequence
from functools import partial
from pathlib import Path

import aiohttp

from samplecord.bot.app.assembly import open_app
from samplecord.bot.web.server import listen, serve
from samplecord.bot.web.services import Services
from samplecord.config.loader import ConfigSources
from samplecord.model.backend import Backend
from samplecord.model.request import Request

from .case import Case
from .workload import SHORT, Figures, conversation, interleaved, worker_rate

_REPLY_TOKENS = 40


async def http_streams(case: Case) -> Figures:
    requests = [
        dataclasses.replace(conversation(number, SHORT, _REPLY_TOKENS), label_speakers=False)
        for number in range(8)
    ]
    async with _served(case.model) as (backend, client):
        trials = {
            "worker": partial(worker_rate, backend, requests),
            "HTTP": partial(_http_rate, client, requests),
        }
        # This puts the prompts in the cache.
        await trials["HTTP"]()
        return await interleaved(trials, rounds=5)


@contextlib.asynccontextmanager
async def _served(model: str) -> AsyncIterator[tuple[Backend, aiohttp.ClientSession]]:
    """What `samplecord web` runs, in this process: its backend, and a client with the key."""
    with tempfile.TemporaryDirectory() as folder, listen("127.0.0.1", 0) as listener:
        file = Path(folder, "samplecord.toml")
        file.write_text(f'model = "{model}"\ndevice = "cpu"\ndata_dir = "data"\n')
        sources = ConfigSources(file=file)
        async with (
            open_app(sources, sources.load(), "web") as app,
            app.generator.models.use(app.generator.models.default) as backend,
            serve(listener, Services(app.chat, app.commands, app.generator)) as address,
            aiohttp.ClientSession(
                address.url,
                headers={"Authorization": f"Bearer {address.key}"},
                raise_for_status=True,
            ) as client,
        ):
            yield backend, client


async def _http_rate(client: aiohttp.ClientSession, requests: Sequence[Request]) -> float:
    """Tokens a second, from sending the requests to the last stream's end."""
    began = time.perf_counter()
    counts = await asyncio.gather(*(_stream(client, request) for request in requests))
    return sum(counts) / (time.perf_counter() - began)


async def _stream(client: aiohttp.ClientSession, request: Request) -> int:
    """Read every chunk of a reply as a client would, and return its length in tokens."""
    body = {
        "messages": [
            {"role": "system", "content": request.system},
            {"role": "user", "content": request.messages[0].text},
        ],
        "pipeline": request.pipeline,
        "seed": request.seed,
        "max_tokens": request.max_tokens,
        "stream": True,
        "stream_options": {"include_usage": True},
    }
    async with client.post("/v1/chat/completions", json=body) as response:
        chunks = [
            json.loads(line.removeprefix(b"data: "))
            async for line in response.content
            if line.startswith(b"data: {")
        ]
    return chunks[-1]["usage"]["completion_tokens"]
