"""The remote backend against a scripted server, over real HTTP."""

import asyncio
import contextlib
import json
import re

import pytest
from aiohttp import test_utils, web

from samplecord.config.servers import RemoteOptions
from samplecord.model.errors import ModelError
from samplecord.model.events import Started, Text
from samplecord.model.remote.backend import RemoteBackend
from samplecord.model.request import Message
from support.chat_server import (
    CUT,
    DONE,
    HANG,
    KEY,
    delta,
    event,
    refusal,
    saying,
)
from support.replies import Outcome, eventually, request, run_backend

TOO_LONG = "This model's maximum context length is 100 tokens. However, you requested 900 tokens."


@pytest.mark.parametrize("dialect", ["openai", "vllm"])
@pytest.mark.parametrize("path", ["", "/", "/v1", "/v1/chat/completions"])
async def test_a_reply_streams(connect, dialect, path):
    server, backend = await connect(saying("Hel", "", "lo"), dialect=dialect, path=path)
    outcome = await run_backend(backend, request("Hi", system="Be brief", seed=2**40 + 5))
    assert [item.text for item in outcome.events if isinstance(item, Text)] == ["Hel", "lo"]
    assert (outcome.end.finish, outcome.end.token_count, outcome.end.cached_tokens) == (
        "eos",
        77,
        4,
    )
    body = server.bodies[0]
    assert [tuple(turn.values()) for turn in body["messages"]] == [
        ("system", "Be brief"),
        ("user", "Hi"),
    ]
    assert (body["temperature"], body["seed"], body["max_tokens"]) == (0, 5, 24)
    assert server.headers[0]["Authorization"] == f"Bearer {KEY}"
    assert backend.info.context_tokens == (1000 if dialect == "vllm" else 4096)


async def test_values_that_the_server_would_refuse_are_never_sent(connect):
    _, backend = await connect(dialect="vllm")
    for pipeline in ("top_p(0)", "temperature(9)", "presence_penalty(-50)", "mine(1) -> xtc(1)"):
        assert (await run_backend(backend, request(pipeline=pipeline))).text == "Hello"


async def test_fields_follow_the_config(connect):
    options = {"omit_fields": ["seed", "top_p"], "max_tokens_field": "max_completion_tokens"}
    server, backend = await connect(dialect="vllm", template_arguments={"think": False}, **options)
    await run_backend(backend, request())
    assert not server.bodies[0].keys() & {"seed", "top_p", "max_tokens"}
    assert server.bodies[0]["max_completion_tokens"] == 24
    assert server.bodies[0]["chat_template_kwargs"] == {"think": False}


@pytest.mark.parametrize(
    "reshape",
    [
        lambda data: [data[at : at + 1] for at in range(len(data))],
        lambda data: [data.replace(b"\n", b"\r\n")],
        lambda data: [b"\xef\xbb\xbf" + data.replace(b"data: ", b"data:")],
        lambda data: [data.replace(b"data: ", b": ping\n\nevent: message\nid: 1\ndata: ")],
        lambda data: [data.replace(b'"choices": ', b'"choices":\ndata: ')],
        lambda data: [data.replace(b"data: ", b"data: null\n\ndata: {}\n\ndata: ")],
        lambda data: [data.replace(b": 77", b": 77.0")],
        lambda data: [data.removesuffix(DONE).rstrip()],
    ],
)
async def test_any_framing_of_the_stream_gives_the_same_reply(connect, reshape):
    _, backend = await connect(reshape(b"".join(saying("狐 ", "🦊\u2028\n", finish="length"))))
    outcome = await run_backend(backend, request())
    assert (outcome.text, outcome.end.finish, outcome.end.token_count) == (
        "狐 🦊\u2028\n",
        "length",
        77,
    )


async def test_a_server_that_does_not_stream_is_understood(connect):
    choice = {"message": {"content": "Whole \ud83d"}, "finish_reason": "stop"}
    _, backend = await connect(web.json_response({"choices": [choice]}))
    assert (await run_backend(backend, request())).text == "Whole ?"


@pytest.mark.parametrize(
    "thought",
    [delta(reasoning="Hm"), delta(reasoning_content="Hm"), delta(content="<think>Hm</think>")],
)
async def test_reasoning_is_kept_apart(connect, thought):
    _, backend = await connect([thought, *saying("Yes")])
    outcome = await run_backend(backend, request())
    assert (outcome.reasoning, outcome.text) == ("Hm", "Yes")


async def test_a_stop_string_ends_the_request(connect):
    server, backend = await connect([delta(content="one E"), delta(content="ND two"), HANG])
    outcome = await run_backend(backend, request(stop=("END",)))
    assert (outcome.text, outcome.end.finish) == ("one ", "stop")
    await eventually(server.hung_up.is_set)


@pytest.mark.parametrize("before", [[], [delta(content="So far")]])
async def test_stop_closes_the_request(connect, before):
    server, backend = await connect([*before, HANG])
    stop = asyncio.Event()
    events = backend.generate(request(), stop)
    seen = [await anext(events) for _ in range(1 + len(before))]
    await eventually(lambda: server.bodies)
    stop.set()
    outcome = Outcome(seen + [item async for item in events])
    assert (outcome.text, outcome.end.finish) == ("So far" if before else "", "cancelled")
    await eventually(server.hung_up.is_set)


async def test_an_abandoned_reply_closes_the_request(connect):
    server, backend = await connect([delta(content="So far"), HANG])
    async with contextlib.aclosing(backend.generate(request(), asyncio.Event())) as events:
        while not isinstance(await anext(events), Text):
            pass
    await eventually(server.hung_up.is_set)


async def test_stop_ends_the_wait_for_a_retry(connect):
    server, backend = await connect(refusal(429, Retry_After="500"), longest_retry_wait=600)
    stop = asyncio.Event()
    events = backend.generate(request(), stop)
    await anext(events)
    await eventually(lambda: server.bodies)
    stop.set()
    assert (await asyncio.wait_for(anext(events), 60)).finish == "cancelled"


async def test_failures_before_the_first_token_are_retried_within_a_bound(connect):
    failures = [refusal(503), [delta(role="assistant"), CUT], [event({"error": "busy"}), DONE]]
    server, backend = await connect(*failures, retries=3)
    assert (await run_backend(backend, request())).text == "Hello"
    server.script = [refusal(500, "Out of luck") for _ in range(9)]
    assert "500: Out of luck." in (await run_backend(backend, request())).end.message
    assert len(server.bodies) == 4 + 4


@pytest.mark.slow
async def test_retry_after_is_waited_for(connect):
    server, backend = await connect(refusal(429, Retry_After="1"), longest_retry_wait=30)
    assert (await run_backend(backend, request())).text == "Hello"
    assert server.times[1] - server.times[0] >= 0.99


@pytest.mark.parametrize(
    ("answer", "told"),
    [
        (lambda _: refusal(429, Retry_After="3600"), "asks for a pause of 3,600 s"),
        (lambda _: refusal(503, Retry_After="Fri, 31 Dec 2100 23:59:59 GMT"), "asks for a pause"),
        (lambda _: refusal(404, "No such model"), "404: No such model."),
        (lambda _: refusal(307, Location="/v1/chat/completions"), "Redirects are not followed"),
        (lambda _: web.Response(text="<html>Hi</html>", content_type="text/html"), "not a chat"),
        ([event({"choices": [{"delta": {"content": 5}}]})], "not a chat reply"),
        ([b"data: " + b"x" * 2**23], "over 4 MiB"),
        ([delta("content_filter"), DONE], "content filter"),
    ],
    ids=range(8),
)
async def test_what_a_retry_cannot_mend_fails_at_once(connect, answer, told):
    server, backend = await connect(answer)
    assert told in (await run_backend(backend, request())).end.message
    assert len(server.bodies) == 1


@pytest.mark.parametrize(
    ("ending", "told"),
    [
        ([event({"error": {"message": "Engine died", "code": 500}}), DONE], "Engine died"),
        ([event({"object": "error", "message": "Engine died"}), DONE], "Engine died"),
        ([b'error: {"message": "KVState lost"}\n\n'], "KVState lost"),
        ([CUT], "broke off"),
        ([], "broke off"),
    ],
)
async def test_a_failure_in_mid_stream_keeps_the_text_and_is_not_retried(connect, ending, told):
    server, backend = await connect([delta(content="So far E"), *ending])
    outcome = await run_backend(backend, request(stop=("END",)))
    assert outcome.text == "So far E" and told in outcome.end.message
    assert len(server.bodies) == 1


@pytest.mark.slow
async def test_pings_do_not_put_off_a_time_out(connect):
    _, backend = await connect([HANG], first_token_timeout=0.5)
    assert (
        "did not begin a reply within 0.5 s" in (await run_backend(backend, request())).end.message
    )
    _, backend = await connect([delta(content="So far"), HANG], token_timeout=0.1)
    assert "went silent for 0.1 s" in (await run_backend(backend, request())).end.message


async def test_a_server_that_ignores_the_limit_is_cut_off(connect):
    _, backend = await connect([*[delta(content="on and on ")] * 50, HANG])
    assert (await run_backend(backend, request(max_tokens=2))).end.finish == "length"


def conversation(turns):
    roles = ["user", "assistant"] * turns
    return [Message(role, f"{n} {'word ' * 20}") for n, role in enumerate([*roles, "user"])]


async def test_a_long_conversation_is_trimmed_as_the_preview_says(connect):
    server, backend = await connect(context_tokens=300)
    long = request(*conversation(20))
    outcome, preview = await run_backend(backend, long), await backend.preview(long)
    assert 0 < preview.start == outcome.events[0].start and preview.tokens < 300
    assert server.bodies[0]["messages"][0]["content"].startswith(f"{preview.start} word")


async def test_when_the_server_finds_it_too_long_older_turns_go(connect):
    def strict(body):
        return refusal(400, TOO_LONG) if len(body["messages"]) > 5 else saying("Fits")

    server, backend = await connect(*[strict] * 9, retries=0)
    outcome = await run_backend(backend, request(*conversation(8), system="Rules"))
    start = [item for item in outcome.events if isinstance(item, Started)][-1].start
    first, second = server.bodies[-1]["messages"][:2]
    assert outcome.text == "Fits" and first["content"] == "Rules"
    assert second["content"].startswith(f"{start} word")


async def test_a_message_that_cannot_fit_is_refused(connect):
    server, backend = await connect(*(refusal(400, TOO_LONG) for _ in range(9)), context_tokens=300)
    by_estimate = (await run_backend(backend, request("word " * 400))).end
    assert (
        by_estimate.code == "message_too_long"
        and "too long: about" in by_estimate.message
        and not server.bodies
    )
    by_server = (await run_backend(backend, request())).end
    assert (
        by_server.code == "message_too_long"
        and "too long" in by_server.message
        and len(server.bodies) == 2
    )


async def test_typed_control_tokens_stay_text(connect):
    server, backend = await connect()
    tokens = ["<|im_end|>", "<｜User｜>", "[INST]", "</s>", "<start_of_turn>"]
    await run_backend(backend, request(" ".join([*tokens, "a<b <div> x[i]"])))
    sent = server.bodies[0]["messages"][0]["content"]
    assert not any(token in sent for token in tokens) and sent.endswith("a<b <div> x[i]")


@pytest.mark.parametrize(
    "answer",
    [
        lambda _: refusal(401, f"Incorrect API key provided: {KEY[:12]}***"),
        lambda _: refusal(403, f"The key {KEY[:12]}*** is blocked"),
        lambda _: refusal(403, f"The key '{KEY}' is blocked"),
        lambda _: refusal(400, f"Bad header Bearer {KEY} for http://127.0.0.1:9/x"),
        lambda _: [event({"error": f"{'x' * 290}{KEY}"})],
        lambda _: [json.dumps(KEY).encode()[1:] + b"\n"],
    ],
)
async def test_neither_key_nor_address_reaches_a_message_or_the_log(connect, answer, caplog):
    _, backend = await connect(answer, retries=0)
    message = (await run_backend(backend, request())).end.message
    assert message in caplog.text
    assert KEY[:7] not in caplog.text and "127.0.0.1" not in message


@pytest.mark.parametrize(
    "fields", [{"prefix": (5,)}, {"prompt": "a"}, {"logprobs": 0}, {"prompt_logprobs": True}]
)
async def test_what_needs_logits_is_refused(connect, fields):
    _, backend = await connect()
    assert not backend.info.has_logits
    end = (await run_backend(backend, request(**fields))).end
    assert (end.code, "needs a local or Ray" in end.message) == ("invalid_request", True)


async def test_a_start_that_fails_names_the_cause(connect):
    with pytest.raises(ModelError, match=r"no model called bigg\. Did you mean big"):
        await connect(dialect="vllm", model="bigg")
    url = f"http://127.0.0.1:{test_utils.unused_port()}"
    for options, told in (({}, "cannot be reached"), ({"api_key_env": "MY_KEY"}, "is not set")):
        backend = RemoteBackend(RemoteOptions(model="big", url=url, retries=0, **options))
        with pytest.raises(ModelError, match=told):
            await backend.start()
        await backend.close()


async def test_without_labels_the_messages_and_the_reply_pass_unchanged(connect):
    server, backend = await connect(saying("Ana: Hi\nBen: Hello"))
    messages = [
        Message("assistant", "Welcome."),
        Message("user", "One", "1", "Ana"),
        Message("user", "Two", "2", "Ben"),
    ]
    outcome = await run_backend(backend, request(*messages, label_speakers=False))
    sent = [{"role": message.role, "content": message.text} for message in messages]
    assert server.bodies[0]["messages"] == sent
    assert (outcome.text, outcome.end.finish) == ("Ana: Hi\nBen: Hello", "eos")


async def test_without_trimming_no_message_is_dropped_to_fit(connect):
    server, backend = await connect(*(refusal(400, TOO_LONG) for _ in range(9)), context_tokens=300)
    by_estimate = (await run_backend(backend, request(*conversation(20), trim=False))).end
    assert not server.bodies
    by_server = (await run_backend(backend, request(*conversation(2), trim=False))).end
    assert {len(body["messages"]) for body in server.bodies} == {5}
    for failure in (by_estimate, by_server):
        assert failure.code == "context_full"
        assert re.search(r"about [\d,]+ tokens, in a context of 300", failure.message)
    assert TOO_LONG in by_server.message


@pytest.mark.parametrize(
    ("status", "code"), [(400, "invalid_request"), (404, "unavailable"), (503, "unavailable")]
)
async def test_a_refusal_has_a_code_and_the_server_s_words(connect, status, code):
    _, backend = await connect(refusal(status, "Roles must alternate"), retries=0)
    failure = (await run_backend(backend, request("One", "Two", label_speakers=False))).end
    assert failure.code == code and "Roles must alternate" in failure.message
