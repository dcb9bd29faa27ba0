"""Remote and Ray models as an operator sets them up, through the real assembly."""

import os
from pathlib import Path

import pytest

from samplecord.bot.app.assembly import open_app
from samplecord.bot.cli.doctor import examine
from samplecord.bot.cli.serve import serve_replicas
from samplecord.config.loader import ConfigError, ConfigSources
from samplecord.config.secrets import take_keys
from samplecord.config.servers import RayOptions
from samplecord.model.ray_serve.environment import confine_ray
from support.chat_server import chat_server, gpt_5, saying
from support.replies import TRICK_STEPS
from support.terminal import Typist


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(tables):
        (tmp_path / "samplecord.toml").write_text(f'model = "big"\ndata_dir = "data"\n{tables}')
        return ConfigSources({"plugins": [TRICK_STEPS]}).load()

    return load


def remote(url="http://127.0.0.1:8080", more='api_key_env = "BIG_KEY"'):
    return f'[models.big]\nmodel = "big"\nurl = "{url}"\n{more}'


async def test_a_conversation_with_a_hosted_model(load, tmp_path):
    (tmp_path / ".env").write_text("BIG_KEY=sk-saved\n")
    async with (
        chat_server() as server,
        open_app(ConfigSources(), load(remote(server.url)), "terminal") as app,
    ):
        typist, server.script = Typist(app), [saying("One"), saying("Two", finish="length")]
        assert await typist.say("Hi") == "One"
        assert "top_k is left out" in await typist.command("/model big")
        assert "slow is left out" in await typist.command("/pipeline set slow -> top_p(0.5)")
        assert "slow is left out" in await typist.command("/settings")
        assert await typist.say("More") == "Two"
        assert [turn["content"] for turn in server.bodies[1]["messages"]] == ["Hi", "One", "More"]
        assert server.bodies[1]["top_p"] == 0.5
        assert server.headers[1]["Authorization"] == "Bearer sk-saved"
        assert "estimate" in await typist.command("/context")
        assert "44% of prompt tokens" in await typist.command("/status")
        for command in ("/continue", "/explain", "/replay"):
            assert "local or Ray model" in await typist.refusal(command)


async def test_a_constraint_that_the_server_cannot_enforce_is_refused_when_set(load, tmp_path):
    (tmp_path / "short.py").write_text(
        "from samplecord.strategies import Constraint, hookimpl\n"
        'class Short(Constraint):\n    "A constraint."\n    name = "short"\n'
        "@hookimpl\ndef sampling_steps():\n    return [Short]\n"
    )
    async with chat_server() as server:
        load(remote(server.url, more=""))
        sources = ConfigSources({"plugins": [tmp_path / "short.py"]})
        async with open_app(sources, sources.load(), "terminal") as app:
            typist = Typist(app)
            for step in ('regex("a+")', "min_length(9)", "short"):
                assert "cannot enforce" in await typist.refusal(f"/pipeline set {step}")
            await typist.command('/pipeline set json_schema({"type": "integer"})')
            server.script = [saying("7")]
            assert await typist.say("Hi") == "7"


async def test_doctor_passes_on_a_model_that_refuses_a_small_limit(load, capsys):
    async with chat_server() as server:
        server.objection = gpt_5
        assert await examine(lambda: load(remote(server.url, more=""))) == 0
    assert "big loads on a remote server (openai) and answers" in capsys.readouterr().out


def test_a_key_leaves_the_environment_that_workers_inherit(load, monkeypatch):
    monkeypatch.setenv("BIG_KEY", ' "Bearer sk-1"\r\n')
    assert take_keys(load(remote())) == {"BIG_KEY": "sk-1"}
    assert "BIG_KEY" not in os.environ


def test_a_damaged_key_is_refused_unquoted(load, monkeypatch):
    monkeypatch.setenv("BIG_KEY", "sk-secret\nsecond line")
    with pytest.raises(ConfigError, match="BIG_KEY holds a space") as caught:
        take_keys(load(remote()))
    assert "sk-secret" not in str(caught.value)


@pytest.mark.parametrize(
    "table",
    [
        remote(more='api_key_env = "sk-secret"'),
        remote(more='api_key = "sk-secret"'),
        remote("http://me:sk-secret@127.0.0.1"),
        remote("http://127.0.0.1/?key=sk-secret"),
    ],
)
def test_a_key_in_the_config_file_is_refused_unquoted(load, table):
    with pytest.raises(ConfigError, match="api_key_env") as caught:
        load(table)
    assert "sk-secret" not in str(caught.value)


def test_serve_says_which_models_it_can_run(load):
    with pytest.raises(ConfigError, match=r'no .* table with kind = "ray"'):
        serve_replicas(load(remote()), None)
    two = "".join(f'[models.{name}]\nkind = "ray"\nmodel = "x"\n' for name in "ab")
    for name in (None, "c"):
        with pytest.raises(ConfigError, match="one of: a, b"):
            serve_replicas(load(two), name)


def test_ray_gets_its_three_guards_and_keeps_the_model_cache(tmp_path, monkeypatch):
    variables = {"HOME": str(tmp_path), "RAY_USAGE_STATS_ENABLED": "1", "DISCORD_TOKEN": "secret"}
    monkeypatch.setattr(os, "environ", variables)
    confine_ray(RayOptions())
    assert (Path.home() / "ray_bootstrap_config.yaml").read_text() == "{}"
    assert Path.home() != tmp_path and "DISCORD_TOKEN" not in variables
    assert variables["RAY_USAGE_STATS_ENABLED"] == "0"
    assert variables["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] == "0"
    assert variables["HF_HOME"] == f"{tmp_path}/.cache/huggingface"
