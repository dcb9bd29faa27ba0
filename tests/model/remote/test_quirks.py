"""Odd streams, and servers that refuse some fields, over real HTTP."""

import json
import re

import pytest
from aiohttp import web

from support.chat_server import KEY, delta, gpt_5, refusal, saying
from support.replies import request, run_backend


@pytest.mark.parametrize("field", ["content", "reasoning"])
async def test_an_emoji_in_two_chunks_is_joined(connect, field):
    halves = [{"choices": [{"delta": {field: half}}]} for half in ("A \ud83e", "", "\udd8a")]
    parts = [b"data: %b\n\n" % json.dumps(half).encode() for half in halves]
    _, backend = await connect([*parts, *saying()])
    outcome = await run_backend(backend, request())
    assert outcome.text + outcome.reasoning == "A 🦊"


@pytest.mark.parametrize(
    "count", ["-1", "1e30", "9" * 5000, "NaN", "Infinity", '"many"', "[]"], ids=range(7)
)
async def test_a_senseless_count_is_replaced_by_the_number_of_chunks(connect, count):
    data = re.sub(rb'(?<=_tokens": )\d+', count.encode(), b"".join(saying("One", " two")))
    _, backend = await connect([data])
    outcome = await run_backend(backend, request())
    end = outcome.end
    assert outcome.text == "One two"
    assert (end.token_count, end.prompt_count, end.cached_tokens) == (2, 0, 0)


@pytest.mark.parametrize("field", ["content", "reasoning"])
async def test_one_huge_chunk_is_cut_at_the_limit(connect, field):
    _, backend = await connect([delta(**{field: "word " * 700_000}), *saying("More")])
    outcome = await run_backend(backend, request(max_tokens=100))
    assert outcome.end.finish == "length"
    assert 500 < len(outcome.text + outcome.reasoning) < 2000


async def test_content_in_parts_is_read(connect):
    thought = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm"}]}
    _, backend = await connect(saying([thought], [{"type": "text", "text": "Yes"}]))
    outcome = await run_backend(backend, request())
    assert (outcome.reasoning, outcome.text) == ("Hm", "Yes")


async def test_a_403_gives_the_servers_words(connect):
    flagged = refusal(403, f"Your input was flagged for harassment (key ...{KEY[-4:]})")
    _, backend = await connect(flagged, web.Response(status=403))
    message = (await run_backend(backend, request())).end.message
    assert message.endswith("403: Your input was flagged for harassment (key [hidden].")
    assert "Check the key" in (await run_backend(backend, request())).end.message


def gemini(body):
    unknown = body.keys() & {"seed", "frequency_penalty"}
    return "\n".join(f'Unknown name "{name}": Cannot find field.' for name in unknown)


def claude(body):
    if body.keys() >= {"temperature", "top_p"}:
        return "`temperature` and `top_p` cannot both be specified for this model."


async def test_a_refused_field_that_no_step_needs_is_dropped_for_good(connect):
    for objection, dropped in ((gemini, "seed"), (claude, "top_p")):
        server, backend = await connect(retries=0)
        server.objection = objection
        for _ in range(2):
            assert (await run_backend(backend, request())).text == "Hello"
        assert [dropped in body for body in server.bodies] == [True, False, False]
        assert not any("frequency_penalty" in body for body in server.bodies)
    assert (await run_backend(backend, request(pipeline="top_p(0.5)"))).text == "Hello"
    assert server.bodies[-1]["top_p"] == 0.5


async def test_ollama_gets_typical_p_only_for_the_step_and_its_refusal_is_listed(connect, registry):
    server, backend = await connect(dialect="ollama")
    server.objection = lambda body: (
        "typical_p" in body["options"] and "typical_p is no longer supported"
    )
    assert (await run_backend(backend, request())).text == "Hello" and len(server.bodies) == 1
    assert (await run_backend(backend, request(pipeline="typical(0.5)"))).text == "Hello"
    assert backend.limitations(registry.parse("typical(0.5)")) == [
        "typical is left out: the server has refused typical_p."
    ]


async def test_a_refused_value_costs_no_other_reply_its_step(connect):
    server, backend = await connect()
    server.objection = lambda body: body["temperature"] > 1 and "temperature: range is 0 to 1"
    assert "0 to 1" in (await run_backend(backend, request(pipeline="temperature(2)"))).end.message
    await run_backend(backend, request(pipeline="temperature(0.5)"))
    assert server.bodies[-1]["temperature"] == 0.5


async def test_gpt_5_answers_without_any_setting_in_the_config(connect):
    server, backend = await connect(retries=0)
    server.objection = gpt_5
    asked = request(pipeline="temperature(0.7) -> top_p(0.9)", max_tokens=500, thinking=False)
    assert (await run_backend(backend, asked)).text == "Hello"
    assert server.bodies[-1]["reasoning_effort"] == "minimal"


@pytest.mark.parametrize(
    ("dialect", "field", "on", "off"),
    [
        ("openai", "reasoning_effort", "medium", "none"),
        ("ollama", "think", True, False),
        (
            "vllm",
            "chat_template_kwargs",
            {"enable_thinking": True, "thinking": True},
            {"enable_thinking": False, "thinking": False},
        ),
    ],
)
async def test_thinking_is_sent_in_each_dialects_way(connect, dialect, field, on, off):
    server, backend = await connect(dialect=dialect)
    for thinking in (True, False, None):
        assert (await run_backend(backend, request(thinking=thinking))).text == "Hello"
    assert [body.get(field, "absent") for body in server.bodies] == [on, off, "absent"]


async def test_a_refusal_to_think_names_the_setting(connect):
    server, backend = await connect(dialect="ollama")
    server.objection = lambda body: body.get("think") and '"big" does not support thinking'
    message = (await run_backend(backend, request(thinking=True))).end.message
    assert message.startswith("Thinking cannot be turned on") and "does not support" in message


async def test_a_template_without_a_system_turn_gets_it_in_the_first_message(connect):
    server, backend = await connect(dialect="vllm")
    server.objection = lambda body: (
        body["messages"][0]["role"] == "system" and "System role not supported"
    )
    asked = request("Hi", system="Be brief")
    for _ in range(2):
        assert (await run_backend(backend, asked)).text == "Hello"
    assert len(server.bodies) == 3
    assert server.bodies[-1]["messages"] == [{"role": "user", "content": "Be brief\n\nHi"}]
    assert (await backend.preview(asked)).text.endswith("[user]\nBe brief\n\nHi")
    unchanged = request("Hi", system="Be brief", label_speakers=False)
    assert "System role" in (await run_backend(backend, unchanged)).end.message
