"""The config file, the environment, .env and flags."""

import json
import os
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from samplecord.config.loader import ConfigError, ConfigSources
from samplecord.config.schema import Config
from samplecord.config.template import config_template

TOKEN = "MTIz.abc-def.secret_part"
CLEAN = """\
system = "Sois brève"
max_tokens = 64
stop = ["END"]

[access]
block_users = [12]
dms = false
"""


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith(("SAMPLECORD_", "DISCORD_"))]:
        monkeypatch.delenv(name)


def load(toml="", dotenv="", **flags):
    for name, content in {"samplecord.toml": toml, ".env": dotenv}.items():
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return ConfigSources(flags).load()


def test_the_defaults_need_no_file():
    config = ConfigSources().load()
    assert config.model == "HuggingFaceTB/SmolLM2-360M-Instruct"
    assert (config.max_tokens, config.context_tokens, config.discord_token) == (512, 4096, None)


def test_flags_beat_the_environment_then_dotenv_then_the_file(monkeypatch):
    toml, dotenv = 'model = "file"\nmax_tokens = 9', "SAMPLECORD_MODEL=dotenv"
    assert [load(toml).model, load(toml, dotenv).model] == ["file", "dotenv"]
    monkeypatch.setenv("SAMPLECORD_MODEL", "environment")
    assert load(toml, dotenv).model == "environment"
    flagged = load(toml, dotenv, model="flag")
    assert (flagged.model, flagged.max_tokens) == ("flag", 9)


def test_lists_and_tables_in_the_environment_are_json(monkeypatch):
    monkeypatch.setenv("SAMPLECORD_ACCESS", '{"owners": [5]}')
    monkeypatch.setenv("SAMPLECORD_SYSTEM", "{bot} is your name")
    config = load(dotenv='SAMPLECORD_STOP=["a", "b"]')
    assert (config.access.owners, config.stop) == ((5,), ("a", "b"))
    assert config.system == "{bot} is your name"


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace(" = ", "\xa0=\xa0"),
        CLEAN.replace("\n", "\r\n").encode("cp1252"),
        CLEAN.replace("max_tokens", "Max-Tokens").replace("[access]", "[Access]"),
        CLEAN.replace("64", '"64"').replace("12", '"12"').replace("false", '"no"'),
        CLEAN.replace('["END"]', '"END"').replace("[12]", "12"),
    ],
)
def test_a_file_as_people_save_it(saved):
    config = load(saved)
    assert (config.system, config.max_tokens, config.stop) == ("Sois brève", 64, ("END",))
    assert (config.access.block_users, config.access.dms) == ((12,), False)


def test_paths_in_a_file_are_relative_to_it(tmp_path):
    folder = tmp_path / "etc"
    (folder / "steps").mkdir(parents=True)
    (folder / "bot.toml").write_text('plugins_dir = "steps"\ndata_dir = "data"\nmodel = "steps"')
    config = ConfigSources({"plugins": [Path("my.py")]}, Path("etc/bot.toml")).load()
    assert (config.plugins_dir, config.data_dir) == (folder / "steps", folder / "data")
    assert (config.model, config.plugins) == (str(folder / "steps"), (tmp_path / "my.py",))


@pytest.mark.parametrize(
    "dotenv",
    [
        f"DISCORD_TOKEN={TOKEN}",
        f'export DISCORD_TOKEN = "{TOKEN}"  # Mine\r\n',
        f"discord_token=Bot {TOKEN} ",
        f"DISCORD_TOKEN=<{TOKEN}>".encode("utf-16"),
    ],
)
def test_the_token_as_people_paste_it_and_never_shown(dotenv):
    config = load(dotenv=dotenv)
    assert config.discord_token.get_secret_value() == TOKEN
    assert TOKEN not in f"{config} {config!r} {config.model_dump_json()}"


@pytest.mark.parametrize(
    ("toml", "dotenv", "message"),
    [
        ("max_token = 5", "", "Did you mean max_tokens"),
        ("temperature = 0.7", "", "temperature is set in the pipeline"),
        ("colour = 1", "", "no key called 'colour'. See docs/configuration.md"),
        ("max_tokens = 0", "", "In samplecord.toml: max_tokens cannot be 0"),
        ("max_tokens = true", "", "max_tokens cannot be 'true'"),
        ("step_timeout = nan", "", "step_timeout cannot be nan"),
        ('device = "gpu"', "", "It must be auto, cpu, mps, cuda or cuda:N"),
        ('plugins_dir = "nowhere"', "", "plugins_dir cannot be .*nowhere.* directory"),
        ("model = some/name", "", "not valid TOML.*line 1.*quotes"),
        ("max_tokens = 1\nMAX_TOKENS = 2", "", "max_tokens is set twice"),
        ("[access]\nmax_tokens = 1", "", r"max_tokens is inside \[access\]"),
        ("[access]\nowner = 1", "", "Did you mean owners"),
        ("dms = false", "", r"dms belongs in the \[access\] table"),
        ('[access]\nowners = ["ana"]', "", "access.owners cannot be 'ana'"),
        ("[access]\nowners = true", "", "access.owners cannot be"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "", "not a text file"),
        pytest.param("#" * 2**21, "", "over 1 MiB", id="large"),
        (f'discord_token = "{TOKEN}"', "", "belongs in .env"),
        ("", f"\n{TOKEN}", "Line 2 of .env"),
        ("", f"DISCORD_TOKEN={TOKEN} {TOKEN}", "holds a space"),
        ("", "SAMPLECORD_MAX_TOKENS=lots", "In .env: max_tokens cannot be 'lots'"),
        ("", "SAMPLECORD_MODLE=x", "Did you mean SAMPLECORD_MODEL"),
        ("", "SAMPLECORD_STOP=[END", "not valid JSON"),
    ],
)
def test_a_mistake_gets_one_line_without_the_token(toml, dotenv, message):
    with pytest.raises(ConfigError, match=message) as caught:
        load(toml, dotenv)
    assert "\n" not in str(caught.value) and TOKEN not in str(caught.value)


def test_a_bad_value_names_its_layer(monkeypatch):
    monkeypatch.setenv("SAMPLECORD_THREADS", "-1")
    with pytest.raises(ConfigError, match="In the environment: threads cannot be '-1'"):
        load("threads = 1", "SAMPLECORD_THREADS=2")
    with pytest.raises(ConfigError, match="In the command line: threads cannot be -2"):
        load(threads=-2)


def test_a_higher_layer_replaces_a_table_whole():
    access = load("[access]\ndms = false", 'SAMPLECORD_ACCESS={"owners": [5]}').access
    assert (access.owners, access.dms) == ((5,), True)


def test_a_named_file_must_exist():
    with pytest.raises(ConfigError, match=r"other\.toml cannot be read"):
        ConfigSources(file=Path("other.toml")).load()


@pytest.mark.slow
@settings(max_examples=150)
@given(
    st.sampled_from([*Config.model_fields, "access.owners", "models.a", "models.a.model"]),
    st.recursive(st.booleans() | st.integers() | st.text(max_size=5), st.lists, max_leaves=3),
)
def test_any_value_gives_a_config_or_one_line(key, value):
    try:
        assert isinstance(load(f"{key} = {json.dumps(value)}"), Config)
    except ConfigError as error:
        assert "\n" not in str(error)


def test_the_template_shows_the_defaults():
    Path("plugins").mkdir()
    keys = config_template().partition("# More models")[0]
    written = load(re.sub(r"(?m)^# (\w+ = )", r"\1", keys))
    examples = {"plugins_dir", "data_dir"}
    assert written.model_dump(exclude=examples) == load().model_dump(exclude=examples)
    assert set(Config.model_fields) - written.model_fields_set == {"models"}
