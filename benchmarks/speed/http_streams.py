"""Eight streams over HTTP, beside the same requests given straight to the same worker."""

import asyncio
import contextlib
import dataclasses
import json
import time
from collections.abc import AsyncIterator, Sequence
from functools import partial

import aiohttp

from samplecord.model.backend import Backend
from samplecord.model.request import Request

from ..served import served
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
    """The server's backend, and a client with the key."""
    async with served(model) as (backend, address):
        headers = {"Authorization": f"Bearer {address.key}"}
        async with aiohttp.ClientSession(
            address.url, headers=headers, raise_for_status=True
        ) as client:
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
