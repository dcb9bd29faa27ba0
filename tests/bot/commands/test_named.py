"""/file and /secret, and pipelines that name what they save."""

import json
import logging
from pathlib import Path

import pytest

from samplecord.bot.chat.caller import Rank
from samplecord.bot.chat.errors import ChatError
from samplecord.bot.chat.named_values import resolve_from_config
from samplecord.bot.terminal.parsing import may_hold_secret
from samplecord.config.loader import ConfigError, ConfigSources
from samplecord.config.secrets import require_step_secrets, secret_variables, take_keys
from samplecord.config.storage.location import Location
from samplecord.strategies import Registry
from support.scripted import running_app

EXAMPLE = Path(__file__).parents[3] / "examples" / "wordplay" / "samplecord_wordplay.py"
SECRET = "correct horse"


@pytest.fixture(scope="module")
def registry():
    return Registry.discover([EXAMPLE])


async def upload(typist, name, text, encoding="utf-8"):
    Path("upload.txt").write_bytes(text.encode(encoding))
    return await typist.line(f"/file upload upload.txt {name}")


def server(number):
    return Location("discord", f"server:{number}", "100")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
async def test_a_long_list_reaches_the_model_as_its_author_wrote_it(you, backend, encoding):
    phrases = [f"a café numbered {number}" for number in range(8000)]
    Path("My Slop.txt").write_bytes("\r\n".join(phrases).encode(encoding))
    assert "@my-slop, with 8,000 lines" in await you.command("/file upload My Slop.txt")
    await you.command("/pipeline add ban_phrases(@My-Slop)")
    await you.say("Hi")
    assert backend.requests[-1].files == (("my-slop", "\n".join(phrases)),)


async def test_a_replaced_or_deleted_file_is_handed_back(you):
    await upload(you, "@list", "first")
    assert "Replaced" in (await upload(you, "list", "second"))["message"]
    assert "second" in await you.command("/file show list")
    await you.command("/pipeline add choice(@list)")
    await you.command("/file delete list")
    assert [Path(name).read_text() for name in ("list.txt", "list-2.txt")] == ["first", "second"]
    assert "None yet" in await you.command("/file list")
    assert "There is no file called @list" in await you.refusal("Hi")
    assert "There is no file called @list" in await you.command("/pipeline show")
    await you.command("/settemp 1")
    await you.command("/pipeline remove choice")
    await you.say("Hi")


async def test_a_missing_name_is_refused_with_the_nearest_and_the_remedy(you):
    await upload(you, "person", "{}")
    refusal = await you.refusal("/pipeline set json_schema(@persn)")
    assert "Did you mean @person?" in refusal and "/file upload" in refusal
    assert "/secret set person" in await you.refusal("/pipeline add watermark(key=@person)")
    assert "json_schema" not in await you.command("/pipeline show")


async def test_an_at_sign_in_ordinary_text_names_nothing(you):
    await you.command('/pipeline set regex("@here") -> ban_phrases(["@all"]) -> guidance(2, "@me")')
    await you.say("Hi")


@pytest.mark.parametrize(
    ("text", "why"),
    [("x" * (2**20 + 1), "1 MiB"), (" \n", "empty"), ("\x01\x02", "not a text")],
    ids=["large", "empty", "binary"],
)
async def test_an_unusable_file_is_refused(you, text, why):
    assert why in (await upload(you, "bad", text))["error"]


async def test_a_server_keeps_fifty_files(you):
    for number in range(50):
        await upload(you, f"file{number}", "text")
    assert "may keep 50 files" in (await upload(you, "more", "text"))["error"]
    assert "Replaced" in (await upload(you, "file1", "other"))["message"]


async def test_in_a_playground_anyone_may_add_but_only_managers_may_replace(visitor):
    manager, member = visitor(1, Rank.MANAGER), visitor(2)
    assert "Manage Channels" in (await upload(member, "list", "a"))["error"]
    await manager.command("/playground true")
    assert "Saved" in (await upload(member, "list", "a"))["message"]
    assert "only a manager" in (await upload(member, "list", "b"))["error"]
    await member.command("/secret set key")
    await member.refusal("/secret delete key")
    await member.refusal("/file delete list")


async def test_one_servers_names_do_not_reach_another(visitor):
    here, there = visitor(1, Rank.ADMIN), visitor(1, Rank.ADMIN, channel=200, server=901)
    await upload(here, "list", "a")
    await here.command(f"/secret set key {SECRET}")
    for line in ("/file show list", "/pipeline add choice(@list)", "/pipeline add watermark(@key)"):
        assert "There is no" in await there.refusal(line)
        await here.command(line)


async def test_a_secret_reaches_the_model_and_nothing_shows_it(you, backend, caplog):
    caplog.set_level(logging.DEBUG, "samplecord")
    lines = [
        f"/secret set key {SECRET}",
        f"/secret set key {SECRET} again",
        f'/secret set "{SECRET}!"',
        f'/pipeline add watermark("{SECRET}")',
        "/pipeline add watermark(@key)",
        "Hi",
        "/secret list",
        "/file show key",
        "/settings",
        "/context",
        "/export",
        "/preset export",
        "/secret delete key",
    ]
    shown = json.dumps([await you.line(line) for line in lines])
    assert backend.requests[-1].secrets == (("key", SECRET),)
    saved = [path.read_text() for path in Path().glob("*.json")]
    assert len(saved) == 2 and "run /secret delete key first" in shown
    for text in (shown, caplog.text, repr(backend.requests), *saved):
        assert "horse" not in text


@pytest.mark.parametrize(
    ("line", "is_hidden"),
    [
        ("/secret set key x", True),
        (" /Secrets  set key a b", True),
        ("/secert set key x", True),
        ("/secret key x", True),
        ("/secret set key", False),
        ("/secret delete key", False),
        ("/server set seed 1", False),
        ("Tell me a secret now", False),
    ],
)
def test_the_terminal_knows_which_lines_to_keep_out_of_its_history(line, is_hidden):
    assert may_hold_secret(line) == is_hidden


async def test_a_fingerprint_follows_the_value_and_cannot_be_made_from_a_guess(
    tmp_path, backend, registry
):
    async def fingerprint(value):
        async with running_app(tmp_path, backend, registry=registry) as app:
            found = []
            for location in (server(1), server(2)):
                await app.chat.saved.save(location, "secret", "key", value)
                named = await app.chat.named.resolve(location, "watermark(@key)")
                found.append(named.fingerprints["secret @key"])
            return found

    first = await fingerprint("1234")
    assert first[0] != first[1]
    assert await fingerprint("1234") == first != await fingerprint("1235")


async def test_random_secrets_differ(you, backend):
    await you.command("/secret set one")
    await you.command("/secret set two")
    await you.command("/pipeline set watermark(@one) -> watermark(@two)")
    await you.say("Hi")
    (_, first), (_, second) = backend.requests[-1].secrets
    assert first != second and len(first) > 40


async def test_forgetme_takes_the_names_of_a_dm_and_leaves_a_servers(visitor):
    in_dm, in_server = visitor(1, Rank.ADMIN, in_dm=True), visitor(1, Rank.ADMIN)
    for typist in (in_dm, in_server):
        await upload(typist, "list", "a")
        await typist.command(f"/secret set key {SECRET}")
    await in_server.command("/forgetme")
    for line in ("/file list", "/secret list"):
        assert "None yet" in await in_dm.command(line) and "@" in await in_server.command(line)


async def test_the_operator_gives_files_and_secrets_to_every_server(app, you, backend, monkeypatch):
    Path("conf").mkdir()
    Path("conf/slop.txt").write_text("delve", encoding="utf-16")
    Path("conf/bot.toml").write_text('files.Slop = "slop.txt"\nsecrets_env.key = "MARK_KEY"')
    sources = ConfigSources(file=Path("conf/bot.toml"))
    with pytest.raises(ConfigError, match=r"secrets_env\.key is not set"):
        require_step_secrets(sources.load())
    monkeypatch.setenv("MARK_KEY", SECRET)
    config = sources.load()
    take_keys(config)
    assert not sources.load().secret_values and "MARK_KEY" in secret_variables(config)
    assert SECRET not in repr(config) + config.model_dump_json()

    pipeline, catalog = "ban_phrases(@slop) -> watermark(@key)", app.chat.plugins.catalog
    alone = resolve_from_config(config, catalog, pipeline)
    assert (alone.files, alone.secrets) == ((("slop", "delve"),), (("key", SECRET),))
    with pytest.raises(ChatError, match=r"Did you mean @slop\? Add it to the config"):
        resolve_from_config(config, catalog, "grammar(@slap)")

    app.use_config(config)
    await you.command(f"/pipeline set {pipeline}")
    assert "only its operator" in await you.refusal("/file delete slop")
    assert "takes the place of the config's" in (await upload(you, "slop", "own"))["message"]
    await you.say("Hi")
    assert backend.requests[-1].files == (("slop", "own"),)
    assert backend.requests[-1].secrets == alone.secrets


@pytest.mark.parametrize("text", [f'secrets_env = "{SECRET}"', f'secrets_env.key = "{SECRET}"'])
def test_a_secret_that_is_written_in_the_config_is_refused_unquoted(tmp_path, text):
    (tmp_path / "bot.toml").write_text(text)
    with pytest.raises(ConfigError, match="secrets_env") as caught:
        ConfigSources(file=tmp_path / "bot.toml").load()
    assert SECRET not in str(caught.value)


async def test_names_are_completed_where_a_step_takes_them(you):
    await upload(you, "person", "{}")
    await you.command("/secret set key")
    for typed, offered in [
        ("json_schema(@", "json_schema(@person)"),
        ("watermark(key=@k", "watermark(key=@key)"),
    ]:
        found = await you.terminal.complete(f"/pipeline add {typed}")
        assert [completion.text for completion in found] == [offered]
