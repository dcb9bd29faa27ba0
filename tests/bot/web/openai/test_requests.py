"""What a body asks of the model, and how it is refused."""

import pytest

from samplecord.config.schema import DEFAULT_PIPELINE
from samplecord.model.request import Message
from support.scripted import ScriptedBackend, running_app
from support.web import serving

CHAT, TEXT = "/v1/chat/completions", "/v1/completions"
HELLO = {"messages": [{"role": "user", "content": "Hello"}]}
PRECISE = "temperature(0.3) -> repetition_penalty(1.05) -> top_k(20) -> top_p(0.8)"


@pytest.fixture
def asked(client, backend):
    """The request that the model gets for these fields."""

    async def asked(**fields):
        await client.json(CHAT, HELLO | fields)
        return backend.requests[-1]

    return asked


async def test_messages_reach_the_model_as_they_are_given(asked, configure):
    configure(system="The chat's own", stop=["the chat's"])
    parts = [{"type": "text", "text": "One"}, {"type": "text", "text": "Two"}]
    request = await asked(
        messages=[
            {"role": "developer", "content": "Be {bot}"},
            {"role": "user", "content": parts, "name": "ana"},
            {"role": "assistant", "content": None, "tool_calls": []},
            {"role": "system", "content": "Later"},
        ]
    )
    assert request.system == "Be {bot}"
    expected = [("user", "One\nTwo"), ("assistant", ""), ("system", "Later")]
    assert request.messages == tuple(Message(*message) for message in expected)
    assert not (request.trim or request.label_speakers or request.stop)
    assert (await asked()).system == ""


@pytest.mark.parametrize(
    ("fields", "name", "value"),
    [
        ({}, "max_tokens", 512),
        ({"max_tokens": None}, "max_tokens", 512),
        ({"max_tokens": 9, "max_completion_tokens": 7}, "max_tokens", 7),
        ({"n_predict": -1}, "max_tokens", 8192),
        ({"max_tokens": 10**9}, "max_tokens", 8192),
        ({"stop": "\n"}, "stop", ("\n",)),
        ({"stopping_strings": ["a", "", "b"]}, "stop", ("a", "b")),
        ({"seed": 0}, "seed", 0),
        ({}, "thinking", None),
        ({"reasoning_effort": "none"}, "thinking", False),
        ({"chat_template_kwargs": {"enable_thinking": True}}, "thinking", True),
        ({"logprobs": True}, "logprobs", 0),
        ({"logprobs": False, "top_logprobs": 0}, "logprobs", None),
        ({"tools": [], "best_of": 1, "user": "ana", "made_up": 3}, "pipeline", DEFAULT_PIPELINE),
        ({"tools": [{}], "tool_choice": "none"}, "pipeline", DEFAULT_PIPELINE),
        ({"top_k": 3}, "pipeline", "top_k(3) -> multinomial"),
        ({"pipeline": "greedy", "temperature": 2}, "pipeline", "greedy"),
        ({"pipeline": "Precise"}, "pipeline", f"{PRECISE} -> multinomial"),
        ({"model": "precise", "temperature": 2}, "pipeline", PRECISE),
        ({"model": "precise", "pipeline": "greedy"}, "pipeline", "greedy"),
        ({"model": "precise", "min_tokens": 3}, "pipeline", f"min_length(3) -> {PRECISE}"),
        ({"model": "model", "temperature": 0}, "pipeline", "greedy"),
        (
            {"temperature": 0, "response_format": {"type": "json_object"}},
            "pipeline",
            'json_schema({"type": "object"}) -> greedy',
        ),
        (
            {"temperature": 0, "response_format": {"type": "json_schema", "schema": {}}},
            "pipeline",
            'json_schema("{}") -> greedy',
        ),
    ],
)
async def test_a_field(asked, fields, name, value):
    assert getattr(await asked(**fields), name) == value


async def test_without_a_seed_one_is_drawn_and_told(client, backend):
    seeds = [(await client.json(CHAT, HELLO | {"seed": -1}))["seed"] for _ in range(2)]
    assert seeds == [request.seed for request in backend.requests] and seeds[0] != seeds[1]


async def test_a_pipeline_gets_the_files_that_it_names(asked, configure, tmp_path):
    (tmp_path / "options.txt").write_text("yes\nno")
    configure(files={"options": tmp_path / "options.txt"})
    assert (await asked(pipeline="choice(@options)")).files == (("options", "yes\nno"),)


def message(**fields):
    return {"messages": [{"role": "user", "content": "Hi"} | fields]}


@pytest.mark.parametrize(
    ("path", "body", "cause"),
    [
        (CHAT, {}, "messages: Field required"),
        (CHAT, {"messages": []}, "messages"),
        (CHAT, message(role="narrator"), "messages.0.role"),
        (CHAT, message(role="tool"), "tool calls are not supported"),
        (CHAT, message(tool_calls=[{}]), "tool calls are not supported"),
        (CHAT, message(content=[{"type": "input_audio"}]), "not input_audio"),
        (CHAT, message(content=[{"type": "text"}]), "a string called text"),
        (CHAT, message(content=7), "a string or a list of parts"),
        (CHAT, message(content="x" * 200_000), "200,000 characters"),
        (CHAT, HELLO | {"tools": [{"type": "function"}]}, "tools cannot be used"),
        (CHAT, HELLO | {"pipeline": "top_kk(3)"}, "Did you mean top_k?"),
        (CHAT, HELLO | {"pipeline": "creativ"}, "Did you mean creative?"),
        (CHAT, HELLO | {"pipeline": "choice(@missing)"}, "no file called @missing"),
        (CHAT, HELLO | {"temperature": -1}, "temperature"),
        (CHAT, HELLO | {"n": 257}, "256"),
        (CHAT, HELLO | {"max_tokens": -2}, "max_tokens"),
        (CHAT, HELLO | {"top_logprobs": 21}, "20"),
        (CHAT, HELLO | {"stop": ["a"] * 65}, "64"),
        (CHAT, HELLO | {"response_format": {"type": "json_schema"}}, "json_schema.schema"),
        (CHAT, HELLO | {"response_format": {"type": "xml"}}, "response_format.type"),
        (TEXT, {"prompt": [1, "a"]}, "a list of token ids"),
        (TEXT, {"prompt": [1] * 5000}, "5,000 tokens"),
        (TEXT, {"prompt": ["a"] * 100, "n": 3}, "may be 256"),
        (TEXT, {"prompt": "a", "suffix": "b"}, "suffix cannot be used"),
        (TEXT, {"prompt": "a", "best_of": 3}, "best_of_n"),
        ("/v1/internal/encode", {"text": "a" * 500_001}, "500000"),
    ],
)
async def test_a_refusal_names_its_cause(client, backend, path, body, cause):
    error = (await client.json(path, body | {"stream": True}, status=400))["error"]
    assert cause in error["message"] and error["type"] == "invalid_request_error"
    assert not backend.requests


async def test_every_listed_model_and_preset_can_be_chosen(tmp_path, registry):
    backends = {"Small": ScriptedBackend(), "org/big:Q8_0": ScriptedBackend()}
    async with (
        running_app(tmp_path, backends, registry=registry, max_loaded_models=2) as app,
        serving(app) as client,
    ):
        listed = {model["id"]: model for model in (await client.json("/v1/models"))["data"]}
        assert list(listed)[:3] == ["Small", "org/big:Q8_0", "precise"]
        assert {"Small:model", "org/big:Q8_0:creative"} < listed.keys()
        for name, model in listed.items():
            assert await client.json(f"/v1/models/{name}") == model
            assert (await client.json(CHAT, HELLO | {"model": name}))["model"] == name
            request = backends["org/big:Q8_0" if "big" in name else "Small"].requests.pop()
            assert request.pipeline == (model["pipeline"] or DEFAULT_PIPELINE)
        error = (await client.json(CHAT, HELLO | {"model": "smal"}, status=404))["error"]
        assert error["code"] == "model_not_found" and "Small" in error["message"]


async def test_nothing_is_stored(client, tmp_path):
    await client.json(CHAT, message(content="My cat is Pumpkin"))
    assert not any(b"Pumpkin" in file.read_bytes() for file in (tmp_path / "data").iterdir())
