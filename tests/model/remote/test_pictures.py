"""Pictures in each server's format, and what is learned from a server that takes none."""

import base64

import pytest

from samplecord.model.events import Started
from samplecord.model.parts import NOT_SHOWN
from samplecord.model.request import Message
from support.chat_server import ChatServer, refusal
from support.pictures import picture
from support.replies import request, run_backend

CAT, DOG = picture(1), picture(2)
LOOK = request(Message("user", (CAT, "Look")), pipeline="temperature(1)")


def as_base64(shown):
    return base64.b64encode(shown.data).decode()


def pictures_seen(outcome):
    return [event.pictures for event in outcome.events if isinstance(event, Started)][-1]


@pytest.mark.parametrize("dialect", ["openai", "vllm"])
async def test_a_picture_is_a_data_url_and_text_stays_a_string(connect, dialect):
    server, backend = await connect(dialect=dialect)
    asked = request("Hi", Message("assistant", "Ho"), *LOOK.messages, pipeline=LOOK.pipeline)
    assert pictures_seen(await run_backend(backend, asked)) == 1
    url = {"url": f"data:image/png;base64,{as_base64(CAT)}"}
    assert [message["content"] for message in server.bodies[0]["messages"]] == [
        "Hi",
        "Ho",
        [{"type": "image_url", "image_url": url}, {"type": "text", "text": "Look"}],
    ]
    assert "[picture]Look" in (await backend.preview(asked)).text


async def test_ollama_gets_pictures_beside_the_text(connect):
    server, backend = await connect(dialect="ollama")
    await run_backend(backend, LOOK)
    sent = {"role": "user", "content": "Look", "images": [as_base64(CAT)]}
    assert server.bodies[0]["messages"] == [sent]


@pytest.mark.parametrize(("abilities", "most"), [(["completion"], 0), (["vision"], 10)])
async def test_ollama_tells_whether_its_model_sees(connect, monkeypatch, abilities, most):
    monkeypatch.setattr(ChatServer, "capabilities", abilities)
    assert (await connect(dialect="ollama"))[1].info.max_pictures == most


async def test_with_pictures_turned_off_none_is_sent(connect):
    server, backend = await connect(max_pictures=0)
    assert pictures_seen(await run_backend(backend, LOOK)) == 0
    assert server.bodies[0]["messages"][0]["content"] == f"{NOT_SHOWN}Look"


@pytest.mark.parametrize(
    ("status", "words"),
    [
        (400, "big is not a multimodal model"),
        (400, "Invalid content type. image_url is only supported by certain models."),
        (500, "image input is not supported - hint: you may need to provide the mmproj"),
    ],
)
async def test_a_refusal_of_pictures_is_remembered(connect, status, words):
    server, backend = await connect(refusal(status, words))
    for _ in range(2):
        outcome = await run_backend(backend, LOOK)
        assert (outcome.text, pictures_seen(outcome)) == ("Hello", 0)
    assert (len(server.bodies), backend.info.max_pictures) == (3, 0)


async def test_a_lower_limit_is_learned_and_the_latest_picture_stays(connect):
    words = "At most 1 image(s) may be provided in one prompt."
    server, backend = await connect(refusal(400, words), dialect="vllm")
    await run_backend(backend, request(Message("user", (CAT, DOG)), pipeline=LOOK.pipeline))
    note, shown = server.bodies[-1]["messages"][0]["content"]
    assert note["text"] == NOT_SHOWN and shown["image_url"]["url"].endswith(as_base64(DOG))
    assert backend.info.max_pictures == 1


async def test_another_refusal_does_not_turn_pictures_off(connect):
    _, backend = await connect(refusal(400, "Unsupported image format"))
    assert "Unsupported image format" in (await run_backend(backend, LOOK)).end.message
    assert backend.info.max_pictures == 10


async def test_messages_that_must_stay_as_given_never_lose_a_picture(connect):
    server, backend = await connect(refusal(400, "big is not a multimodal model"))
    asked = request(*LOOK.messages, pipeline=LOOK.pipeline, label_speakers=False, trim=False)
    assert "reads only text" in (await run_backend(backend, asked)).end.message
    assert len(server.bodies) == 1


@pytest.mark.parametrize(
    "mark", ["<image>", "<|image_pad|>", "<start_of_image>", "<__media__>", "[img-0]", "[IMG]"]
)
async def test_a_typed_mark_for_a_picture_stays_text(connect, mark):
    server, backend = await connect(dialect="ollama")
    await run_backend(backend, request(Message("user", (CAT, mark)), pipeline=LOOK.pipeline))
    assert server.bodies[0]["messages"][0]["content"] == f"{mark[0]}\u200b{mark[1:]}"
