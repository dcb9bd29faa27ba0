"""What a real worker refuses when a pipeline is set, and plugins that take a built-in's name."""

import json
from pathlib import Path

import pytest

from samplecord.config.options import ModelOptions
from samplecord.model.worker.supervisor import LocalBackend
from samplecord.strategies import Registry
from support.plugins import write_plugin
from support.replies import request, run_backend
from support.scripted import Borrowed, running_app
from support.terminal import Typist

pytestmark = pytest.mark.slow

_RULES = [f"r{number}" for number in range(1200)]
_WIDE_GRAMMAR = "\n".join(
    [f"start: {' '.join(_RULES)}", *(f'{rule}: "a"? | "b"' for rule in _RULES)]
)
_PLUGIN = """\
from samplecord.strategies import Secret, Step, hookimpl

class Careless(Step):
    name = "careless"
    key: Secret

    def apply(self, candidates, context):
        return {}[context.read_secret(self.key)]

class Endless(Step):
    name = "min_length"

    def apply(self, candidates, context):
        while True:
            pass

@hookimpl
def sampling_steps():
    return [Careless, Endless]
"""


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    path = tmp_path_factory.mktemp("plugins") / "mine.py"
    path.write_text(_PLUGIN)
    return Registry.discover([path])


@pytest.fixture(scope="module")
async def backend(tiny_folder, registry):
    options = ModelOptions(model=tiny_folder, step_timeout=8, parallel_replies=4)
    backend = LocalBackend(options, registry.sources)
    await backend.start()
    yield Borrowed(backend)
    await backend.close()


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    monkeypatch.setattr("samplecord.bot.chat.settings._CHECK_SECONDS", 60)


@pytest.mark.parametrize(
    ("step", "text", "why"),
    [
        ("json_schema", '{"type": "object",}', "not valid JSON"),
        ("json_schema", '{"type": "array", "uniqueItems": true}', "uniqueItems"),
        ("grammar", "root ::= missing", "missing"),
        ("grammar", _WIDE_GRAMMAR, "too costly"),
        ("ban_phrases", '["unclosed', "valid JSON list"),
    ],
    ids=["not JSON", "unenforceable", "undefined rule", "costly", "not a list"],
)
async def test_a_bad_file_is_refused_when_it_is_named(you, step, text, why):
    Path("bad.txt").write_text(text)
    await you.command("/file upload bad.txt")
    assert why in await you.refusal(f"/pipeline add {step}(@bad)")


async def test_a_large_file_is_checked_and_used_and_a_bad_replacement_is_pointed_out(you):
    schema = {"description": "é" * 500_000, "const": 7}
    Path("big.json").write_text(json.dumps(schema, ensure_ascii=False), encoding="utf-8")
    await you.command("/file upload big.json")
    await you.command("/pipeline add json_schema(@big)")
    assert await you.say("Hi") == "7"
    Path("big.json").write_text("{")
    assert "cannot be used now" in await you.command("/file upload big.json")


async def test_a_population_is_checked_with_the_steps_beside_it(you):
    assert "needs 5 places" in await you.refusal("/pipeline add best_of_n(5)")
    await you.command("/pipeline add best_of_n(3)")
    assert "needs 6 places" in await you.refusal('/pipeline add guidance(2, "Be rude")')


async def test_a_secret_in_a_steps_exception_is_hidden(tiny_folder, registry, capfd):
    backend = LocalBackend(ModelOptions(model=tiny_folder), registry.sources)
    await backend.start()
    asked = request(pipeline="careless(@key)", secrets=(("key", "open\\sesame"),))
    message = (await run_backend(backend, asked)).end.message
    await backend.close()
    for text in (message, capfd.readouterr().err):
        assert "KeyError: '[hidden]'" in text and "sesame" not in text


async def test_a_plugin_with_a_built_in_name_is_switched_off_when_it_hangs(backend):
    hung = await run_backend(backend, request(pipeline="min_length"))
    assert "The step min_length hung" in hung.end.message
    assert backend.switched_off == {"min_length"}


async def test_commands_use_the_plugin_that_has_a_built_in_name(tmp_path):
    file = write_plugin(tmp_path / "plugins" / "mine.py", '"cutoff"', '"regex"')
    async with running_app(tmp_path, plugins_dir=file.parent) as app:
        you = Typist(app)
        assert "regex(0.2)" in await you.command("/pipeline add regex(0.2)")
        assert "floor must be" in await you.refusal('/pipeline add regex("a+")')
        note = "regex of mine.py takes the place of the built-in regex"
        assert note in await you.command("/plugins list")
        assert (await you.command("/strategies")).count("\nregex: ") == 1
        file.unlink()
        assert note not in await you.command("/plugins reload")
        await you.command('/pipeline set regex("a+")')
