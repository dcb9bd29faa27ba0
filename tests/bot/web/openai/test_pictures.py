"""Pictures in /v1/chat/completions."""

import base64
import dataclasses

import openai
import pytest

from samplecord.bot.web import bodies
from support.pictures import noise, picture, saved
from support.scripted import ScriptedBackend

CHAT = "/v1/chat/completions"
CAT = picture(1)


@pytest.fixture
def backend():
    return ScriptedBackend(max_pictures=2)


def image(data):
    url = (
        data
        if isinstance(data, str)
        else "data:image/png;base64," + base64.b64encode(data).decode()
    )
    return {"type": "image_url", "image_url": {"url": url, "detail": "auto"}}


def text(words):
    return {"type": "text", "text": words}


def body(*parts, role="user"):
    return {"messages": [{"role": role, "content": list(parts)}]}


async def test_the_sdk_sends_a_picture_between_texts(client, backend):
    parts = body(text("One"), text("Two"), image(CAT.data), text("Three"))
    async with openai.AsyncOpenAI(base_url=f"{client.url}/v1", api_key=client.key) as sdk:
        await sdk.chat.completions.create(model="main", **parts)
    before, shown, after = backend.requests[-1].messages[0].content
    assert (before, after) == ("One\nTwo", "Three")
    assert shown.open().tobytes() == noise(1).tobytes()


async def test_a_link_is_refused_and_not_fetched(client, backend):
    error = (await client.json(CHAT, body(image(f"{client.url}/icon.png")), 400))["error"]
    assert "Links are not fetched" in error["message"] and error["param"] == "messages.0.content"
    assert not backend.requests


@pytest.mark.parametrize(
    ("sent", "cause"),
    [
        (body(image(CAT.data[:300])), "damaged"),
        (body(image(b"Hello")), "holds no picture"),
        (body(image("data:image/png;base64,*")), "base64"),
        (body({"type": "image_url"}), "image_url.url"),
        (body(image(CAT.data), role="system"), "only a user's message"),
        (body(*[image(CAT.data)] * 3), "takes 2 in one request"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_refusal_names_the_cause(client, backend, sent, cause):
    assert cause in (await client.json(CHAT, sent, 400))["error"]["message"]
    assert not backend.requests


async def test_a_text_only_model_refuses_a_picture(client, backend):
    backend.info = dataclasses.replace(backend.info, max_pictures=0)
    error = (await client.json(CHAT, body(image(CAT.data)), 400))["error"]
    assert "reads only text" in error["message"]


@pytest.mark.filterwarnings("ignore::ResourceWarning")
async def test_only_pictures_may_make_a_body_larger(client, backend, monkeypatch):
    photo = saved(noise(1, (1600, 900)), "BMP")
    assert len(photo) > bodies.MAX_BODY_BYTES
    await client.json(CHAT, body(image(photo)))
    assert backend.requests[-1].messages[0].pictures[0].width == 1536
    await client.json(CHAT, body(image(CAT.data), text("a " * 2**21)), 413)
    monkeypatch.setattr(bodies, "MAX_BYTES_WITH_PICTURES", 5 * 2**20)
    error = (await client.json(CHAT, body(image(photo)), 413))["error"]
    assert "5 MiB with its pictures" in error["message"]
