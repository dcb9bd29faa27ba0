"""A secret reaches the model with its request, and goes nowhere else."""

import pytest
from pydantic import SecretStr

from samplecord.model.events import Failed
from samplecord.strategies import Registry
from support.scripted import running_app
from support.terminal import Typist

SECRET = "hunter2\\hunter2"
PLUGIN = """
from samplecord.strategies import Secret, Step, hookimpl

class Keyed(Step):
    name = "keyed"
    key: Secret

    def apply(self, candidates, context):
        return candidates

@hookimpl
def sampling_steps():
    return [Keyed]
"""


def with_key(value):
    return {"secrets_env": {"key": "MY_KEY"}, "secret_values": {"key": SecretStr(value)}}


@pytest.fixture
async def app(tmp_path, monkeypatch, backend):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "keyed.py").write_text(PLUGIN)
    keys = {"registry": Registry.discover([tmp_path / "keyed.py"])} | with_key(SECRET)
    async with running_app(tmp_path / "data", backend, **keys) as app:
        await Typist(app).command("/pipeline set keyed(@key)")
        yield app


async def test_the_model_gets_the_secret_and_no_file_does(you, backend, tmp_path):
    await you.say("Hello")
    await you.command("/export")
    assert backend.requests[-1].secrets == (("key", SECRET),)
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert any(b"secret @key" in path.read_bytes() for path in files)
    assert not any(b"hunter2" in path.read_bytes() for path in files)


async def test_a_replay_says_that_the_secret_has_changed(you, configure, capsys):
    await you.say("Hello")
    await you.say("/replay")
    assert "changed" not in capsys.readouterr().err
    configure(**with_key("another"))
    await you.say("/replay")
    assert "The secret @key has changed since." in capsys.readouterr().err


async def test_an_error_that_quotes_the_secret_shows_its_name(you, backend):
    backend.script = lambda request: [Failed(f"Bad key {SECRET}, or {SECRET!r}.")]
    assert await you.refusal("Hello") == "Bad key @key, or '@key'."
