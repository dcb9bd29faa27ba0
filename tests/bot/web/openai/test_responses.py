"""The JSON of replies that the real model does not give on demand."""

import asyncio

import openai
import pytest

from samplecord.bot.web.openai import responses
from samplecord.model.errors import ErrorCode
from samplecord.model.events import Failed, Reasoning, WasReasoning
from samplecord.strategies.logprobs import Logprob, TokenLogprobs

CHAT, TEXT = "/v1/chat/completions", "/v1/completions"
HELLO = {"messages": [{"role": "user", "content": "Hello"}]}
STREAM = {"stream": True}


def token(data, *alternatives):
    taken, *top = (Logprob(1, spelling.hex(), -1.0) for spelling in (data, *alternatives))
    return TokenLogprobs(taken, tuple(top))


async def test_a_stream_has_a_chunk_without_choices_only_on_request(client):
    *chunks, done = await client.events(CHAT, HELLO | STREAM)
    assert done == "[DONE]"
    assert [chunk["choices"][0]["delta"] for chunk in chunks] == [
        {"role": "assistant", "content": ""},
        {"content": "You"},
        {"content": " said:"},
        {"content": " Hello"},
        {},
    ]
    assert [chunk["choices"][0]["finish_reason"] for chunk in chunks] == [None] * 4 + ["stop"]
    options = {"stream_options": {"include_usage": True}}
    *_, usage, _ = await client.events(CHAT, HELLO | STREAM | options)
    assert usage["choices"] == [] and usage["usage"]["completion_tokens"] == 4


async def test_the_sdk_follows_choices_that_begin_in_any_order(client, backend):
    first_may_begin = asyncio.Event()
    backend.script = lambda request: [
        *([] if request.seed else [first_may_begin]),
        token(bytes([request.seed])),
        f"Choice {request.seed}",
        token(b"<end>"),
    ]
    fields = HELLO | {"model": "default", "n": 2, "seed": 0, "logprobs": True}
    sdk = openai.AsyncOpenAI(base_url=f"{client.url}/v1", api_key=client.key)
    async with sdk, sdk.chat.completions.stream(**fields) as stream:
        async for _ in stream:
            first_may_begin.set()
        choices = (await stream.get_final_completion()).choices
    assert [choice.message.content for choice in choices] == ["Choice 0", "Choice 1"]
    assert [[entry.bytes for entry in choice.logprobs.content] for choice in choices] == [
        [[0]],
        [[1]],
    ]


async def test_reasoning_is_apart_from_the_answer(client, backend):
    backend.script = lambda request: [Reasoning("Hm."), "Yes"]
    _, first, second, *_ = await client.events(CHAT, HELLO | STREAM)
    assert first["choices"][0]["delta"]["reasoning_content"] == "Hm."
    assert second["choices"][0]["delta"] == {"content": "Yes"}

    backend.script = lambda request: ["Let me", WasReasoning(), Reasoning(" see."), "Yes"]
    (choice,) = (await client.json(CHAT, HELLO))["choices"]
    assert choice["message"]["reasoning_content"] == "Let me see."
    assert choice["message"]["content"] == "Yes"


async def test_a_character_in_two_tokens(client, backend):
    backend.script = lambda _: [token(b"\xc3", b"\xc4"), token(b"\xa9"), "é", token(b"<end>")]
    body = {"prompt": "Caf", "logprobs": 1}
    (choice,) = (await client.json(TEXT, body))["choices"]
    assert choice["logprobs"]["tokens"] == ["bytes:\\xc3", "bytes:\\xa9", "<end>"]
    assert list(choice["logprobs"]["top_logprobs"][0]) == ["bytes:\\xc4", "bytes:\\xc3"]
    assert choice["logprobs"]["text_offset"] == [3, 3, 4]

    _, *chunks, _, _ = await client.events(CHAT, HELLO | STREAM | {"logprobs": True})
    sent = [chunk["choices"][0] for chunk in chunks]
    assert [choice["delta"]["content"] for choice in sent] == ["", "é"]
    assert [[entry["bytes"] for entry in choice["logprobs"]["content"]] for choice in sent] == [
        [[0xC3]],
        [[0xA9]],
    ]


async def test_a_batch_larger_than_the_queue_comes_back_in_order(client, backend, configure):
    configure(queue_size=8)
    backend.script = lambda request: f"{request.prompt}-{request.seed}"
    prompts = [f"p{number}" for number in range(30)]
    answer = await client.json(TEXT, {"prompt": prompts, "n": 2, "seed": 7})
    assert [choice["text"] for choice in answer["choices"]] == [
        f"{prompt}-{seed}" for prompt in prompts for seed in (7, 8)
    ]
    assert [choice["index"] for choice in answer["choices"]] == list(range(60))
    assert (answer["usage"]["prompt_tokens"], answer["usage"]["completion_tokens"]) == (30, 120)


@pytest.mark.parametrize(
    ("code", "status"),
    [(ErrorCode.STEP_FAILED, 400), (ErrorCode.UNAVAILABLE, 503), (ErrorCode.INTERNAL, 500)],
)
async def test_a_failure_has_its_status_until_the_stream_has_begun(client, backend, code, status):
    backend.script = lambda request: [Failed("It broke.", code)]
    assert (await client.json(CHAT, HELLO | STREAM, status))["error"]["message"] == "It broke."
    backend.script = lambda request: ["One", Failed("It broke.", code)]
    *_, last = await client.events(CHAT, HELLO | STREAM)
    assert last["error"]["message"] == "It broke."


async def test_a_choice_that_fails_stops_the_others(app, client, backend):
    backend.script = lambda request: [Failed("No.") if request.seed == 2 else asyncio.Event()]
    await client.json(CHAT, HELLO | {"n": 3, "seed": 0}, status=500)
    assert not app.generator.queue.running


async def test_a_bug_is_logged_and_not_shown(client, backend, caplog):
    backend.script = lambda request: {}["private detail"]
    error = (await client.json(CHAT, HELLO, status=500))["error"]
    assert "private detail" in caplog.text and "private detail" not in error["message"]


async def test_too_many_log_probabilities_must_be_streamed(client, backend, monkeypatch):
    monkeypatch.setattr(responses, "MAX_WHOLE_LOGPROBS", 5)
    backend.script = lambda request: [token(b"a", b"b")] * 3
    body = {"prompt": "a", "logprobs": 1}
    assert "Stream it" in (await client.json(TEXT, body, status=400))["error"]["message"]
    assert (await client.events(TEXT, body | STREAM))[-1] == "[DONE]"
