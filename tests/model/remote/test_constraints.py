"""A constraint on a remote server holds, or the reply is refused or reported."""

import contextlib
import json

import pytest

from samplecord.config.servers import RemoteOptions
from samplecord.model.errors import RequestError
from samplecord.model.events import Failed
from samplecord.model.remote.backend import RemoteBackend
from samplecord.model.remote.constraints import is_valid
from samplecord.model.remote.dialects import DIALECTS
from samplecord.model.remote.translation import BuiltInSteps
from samplecord.strategies import Registry
from samplecord.strategies.steps.grammars import JsonSchema
from support.chat_server import chat_server, delta, refusal, saying
from support.replies import request, run_backend

SCHEMA = {"type": "object", "properties": {"a": {"type": "integer"}, "b": {"pattern": "^x"}}}
JSON = f"json_schema({json.dumps(SCHEMA)})"
GRAMMAR = """grammar('root ::= "狐" [0-9]+')"""
PLUGIN = """
from samplecord.strategies import Constraint, Step, hookimpl

class Short(Constraint):
    "A constraint."
    name = "short"

class Mine(Step):
    "An ordinary step with the name of a built-in constraint."
    name = "regex"
    def apply(self, candidates, context):
        return candidates

@hookimpl
def sampling_steps():
    return [Short, Mine]
"""


@pytest.fixture
async def connect():
    async with contextlib.AsyncExitStack() as stack:

        async def connect(*script, dialect="vllm", plugins=(), **options):
            server = await stack.enter_async_context(chat_server(dialect))
            server.script = list(script)
            options = RemoteOptions(url=server.url, dialect=dialect, model="big", **options)
            backend = RemoteBackend(options, plugins=plugins)
            stack.push_async_callback(backend.close)
            await backend.start()
            return server, backend

        yield connect


def translate(dialect, text):
    return DIALECTS[dialect].translator(4096).translate(BuiltInSteps().parse(text).steps)


@pytest.mark.parametrize(
    ("dialect", "text", "field", "value"),
    [
        ("vllm", JSON, "structured_outputs", {"json": SCHEMA}),
        ("vllm", 'regex("a+")', "structured_outputs", {"regex": "a+"}),
        ("vllm", 'choice(["a", "b"])', "structured_outputs", {"choice": ["a", "b"]}),
        ("llama-server", GRAMMAR, "grammar", 'root ::= "狐" [0-9]+'),
        ("llama-server", r'choice(["a\"\n", "\\"])', "grammar", r'root ::= "a\"\n" | "\\"'),
        ("ollama", JSON, "format", SCHEMA),
    ],
)
@pytest.mark.parametrize("rest", ["greedy", "mirostat -> best_of_n(2)"])
def test_a_constraint_is_sent_whatever_follows_it(dialect, text, field, value, rest):
    assert translate(dialect, f"{text} -> {rest}").fields[field] == value


@pytest.mark.parametrize(
    ("dialect", "text", "reason"),
    [
        ("openai", 'regex("a+")', "no such step"),
        ("ollama", 'choice(["a"])', "no such step"),
        ("llama-server", "min_length(5)", "no such step"),
        ("llama-server", """grammar('start: "a"')""", "only GBNF"),
        ("vllm", "thinking_budget(5)", "could not tell"),
        ("vllm", 'regex("a+") -> choice(["a"])', "together with regex"),
        ("vllm", 'json_schema({"patternProperties": {"^a": true}})', "patternProperties"),
    ],
)
async def test_what_cannot_be_enforced_is_refused_without_a_server(dialect, text, reason):
    backend = RemoteBackend(RemoteOptions(url="http://127.0.0.1:1", dialect=dialect, model="big"))
    with pytest.raises(RequestError, match=reason):
        await backend.check(text)
    assert "replies are refused" in backend.limitations(BuiltInSteps().parse(text))[0]


async def test_an_omitted_field_refuses_the_reply(connect):
    server, backend = await connect(dialect="openai", omit_fields=["response_format"])
    end = (await run_backend(backend, request(pipeline=JSON))).end
    assert "omit_fields" in end.message and end.step == "json_schema" and not server.bodies


async def test_a_plugins_steps_are_told_apart_by_their_class(connect, tmp_path):
    (tmp_path / "mine.py").write_text(PLUGIN)
    server, backend = await connect(plugins=Registry.discover([tmp_path / "mine.py"]).sources)
    end = (await run_backend(backend, request(pipeline="top_k(1) -> short"))).end
    assert "short is a constraint" in end.message and not server.bodies
    asked = request(pipeline='regex(key="@key")', secrets=(("key", "hunter2"),))
    assert (await run_backend(backend, asked)).text == "Hello"
    assert "structured_outputs" not in server.bodies[0] and "hunter2" not in str(server.bodies)


async def test_a_refused_constraint_is_never_dropped(connect):
    said = "Unsupported parameter: 'response_format' is not supported with this model."
    server, backend = await connect(refusal(400, said), saying("{}"), dialect="openai")
    assert said in (await run_backend(backend, request(pipeline=JSON))).end.message
    assert (await run_backend(backend, request(pipeline=JSON))).text == "{}"
    sent = [body["response_format"]["json_schema"] for body in server.bodies]
    assert sent == [{"name": "reply", "schema": SCHEMA, "strict": True}] * 2


@pytest.mark.parametrize(
    ("pipeline", "valid", "invalid"),
    [
        (JSON, '{\n "b": "xy", "a": 1}\n', '{"b": "y"}'),
        ("json_schema({})", "1.5", "NaN"),
        ('regex("Assistant: a END 🦊")', "Assistant: a END 🦊", "Assistant: a END 🦊!"),
        ('choice("@list")', "no", "no."),
        (GRAMMAR, "狐12", "狐"),
    ],
)
async def test_the_bot_checks_the_answer_itself(connect, pipeline, valid, invalid):
    thought = [delta(reasoning="Hm"), *saying(valid)]
    _, backend = await connect(thought, saying(invalid), saying(invalid, finish="length"))
    asked = request(pipeline=pipeline, stop=("END", "\n"), files=(("list", "yes\nno"),))
    good, ignored, cut_off = [await run_backend(backend, asked) for _ in range(3)]
    name = pipeline.partition("(")[0]
    assert (good.text, good.end.finish, good.end.unsatisfied) == (valid, "eos", ())
    assert isinstance(ignored.end, Failed) and ignored.end.step == name
    assert cut_off.end.unsatisfied == (name,)


async def test_a_missing_or_bad_file_refuses_the_reply(connect):
    server, backend = await connect()
    for files, told in (((), "no file called @s"), ((("s", "{"),), "not valid JSON")):
        outcome = await run_backend(backend, request(pipeline='json_schema("@s")', files=files))
        assert told in outcome.end.message and not server.bodies


async def test_a_minimum_length_is_sent_within_the_limit_and_checked(connect):
    server, backend = await connect(saying("a"), saying("a"))
    assert (await run_backend(backend, request(pipeline="min_length(9)"))).end.finish == "eos"
    assert (await run_backend(backend, request(pipeline="min_length(90)"))).end.step == "min_length"
    assert [body["min_tokens"] for body in server.bodies] == [9, 24]


@pytest.mark.slow
def test_a_pattern_that_backtracks_ends_the_check():
    inner = {"$schema": "https://json-schema.org/draft/2020-12/schema", "pattern": "^(a|aa)+$"}
    with pytest.raises(RequestError, match="could not be checked"):
        is_valid(JsonSchema(schema={"type": "array", "items": inner}), f'["{"a" * 90}b"]')


def test_beam_search_runs_as_greedy_and_says_so():
    result = translate("openai", "temperature(0.5) -> beam_search(4)")
    assert result.fields["temperature"] == 0 and "runs as greedy" in result.limitations[0]
