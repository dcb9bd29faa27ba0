import asyncio
import io
import json

import pytest

from samplecord.bot.web import bodies, streams, traffic
from samplecord.model.events import Text
from support.replies import eventually
from support.web import read_events, serving

CHAT = "/v1/chat/completions"
HELLO = {"messages": [{"role": "user", "content": "Hello"}]}


async def refusal(client, data):
    async with client.post(CHAT, data=data) as response:
        return response.status, (await response.json())["error"]["message"]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "not valid JSON"),
        (b"{'messages': []}", "not valid JSON"),
        ('{"messages": "天空"}'.encode("gbk"), "must be in UTF-8, and byte 15 is not"),
        ("{}".encode("utf-16"), "must be in UTF-8"),
        (b'{"pipeline": "\\ud800"}', "not valid JSON"),
        (b'{"temperature": NaN}', "not valid JSON"),
        (b"[]", "must be a JSON object"),
        (b'{"a":' + b"[" * 64 + b"]" * 64 + b"}", "64 levels"),
        (b"[" * 100_000, "64 levels"),
    ],
    ids=range(9),
)
async def test_a_body_that_is_no_json_object(client, data, cause):
    status, message = await refusal(client, data)
    assert status == 400 and cause in message


async def test_a_body_with_a_byte_order_mark_is_read(client):
    async with client.post(CHAT, data=json.dumps(HELLO).encode("utf-8-sig")) as response:
        assert response.status == 200


async def test_a_body_over_the_limit_is_refused_with_or_without_its_length(client):
    data = b" " * (bodies.MAX_BODY_BYTES + 1)

    async def in_chunks():
        yield data

    for body in (io.BytesIO(data), in_chunks()):
        assert await refusal(client, body) == (413, "A request's body may have 4 MiB.")


async def test_a_body_that_never_ends_is_given_up(client, monkeypatch):
    monkeypatch.setattr(bodies, "READ_SECONDS", 0.05)

    async def unfinished():
        yield b"{"
        await asyncio.Event().wait()

    assert (await refusal(client, unfinished()))[0] == 408


async def test_the_rate_counts_only_requests_with_the_key(client, configure):
    configure(web_requests_per_minute=2)
    for _ in range(5):
        async with client.stranger.get("/v1/models") as response:
            assert response.status == 401
    await client.json("/v1/models")
    await client.json("/v1/models")
    async with client.get("/v1/models") as response:
        assert response.status == 429 and 1 <= int(response.headers["Retry-After"]) <= 30


async def test_open_requests_are_limited(client, backend, monkeypatch):
    monkeypatch.setattr(traffic, "MAX_OPEN_REQUESTS", 2)
    hold = asyncio.Event()
    backend.script = lambda request: [hold, "Done"]
    held = asyncio.gather(client.json(CHAT, HELLO), client.json(CHAT, HELLO))
    await eventually(lambda: len(backend.requests) == 2)
    assert "2 requests at once" in (await client.json(CHAT, HELLO, 429))["error"]["message"]
    hold.set()
    await held
    await client.json(CHAT, HELLO)


@pytest.mark.parametrize("stream", [False, True])
async def test_a_client_that_goes_away_stops_its_replies(app, client, backend, stream):
    backend.script = lambda request: ["One", asyncio.Event()]
    body, queue = HELLO | {"n": 9, "stream": stream}, app.generator.queue
    asking = asyncio.create_task(client.events(CHAT, body))
    await eventually(lambda: len(backend.requests) == 4 and queue.waiting)
    asking.cancel()
    await eventually(lambda: not queue.running and not queue.waiting)
    assert len(backend.requests) < 9


async def test_a_client_that_stops_reading_loses_its_place(app, client, backend, monkeypatch):
    monkeypatch.setattr(streams, "WRITE_SECONDS", 0.05)
    backend.script = lambda request: [*[Text("x" * 2**20)] * 100, asyncio.Event()]
    async with client.post(CHAT, json=HELLO | {"stream": True}):
        await eventually(lambda: not app.generator.queue.running)


async def test_a_shutdown_ends_a_stream_with_an_error(app, backend, configure):
    configure(shutdown_seconds=0)
    backend.script = lambda request: ["One", asyncio.Event()]
    async with serving(app) as client:
        response = await client.post(CHAT, json=HELLO | {"stream": True})
        await client.stop_server()
        *_, last = [event async for event in read_events(response)]
    assert last["error"]["message"] == "The server is shutting down."


async def test_a_compressed_body_is_refused_as_such(client):
    async with client.post(CHAT, json=HELLO, compress="gzip") as response:
        assert response.status == 415
        assert "uncompressed" in (await response.json())["error"]["message"]
