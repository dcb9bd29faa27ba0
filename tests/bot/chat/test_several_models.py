import asyncio

import pytest

from samplecord.bot.app.monitoring import _workers_are_up
from samplecord.config.loader import ConfigError, ConfigSources
from samplecord.model.errors import ModelError
from support.replies import eventually
from support.scripted import ScriptedBackend, running_app
from support.terminal import Typist


def named(name, **options):
    return ScriptedBackend(lambda request: f"I am {name}", name=name, **options)


async def test_a_channel_chooses_its_model_and_the_conversation_goes_on(tmp_path):
    models = {"one": named("one"), "Two": named("two")}
    async with running_app(tmp_path, models) as app:
        typist = Typist(app)
        assert await typist.say("first") == "I am one"
        assert "starts with the next message" in await typist.command("/model two")
        assert not models["Two"].is_running
        assert await typist.say("second") == "I am two"
        texts = [message.text for message in models["Two"].requests[0].messages]
        assert texts == ["first", "I am one", "second"]
        assert "* Two" in await typist.command("/model")
        assert [one.text for one in await typist.terminal.complete("/model tw")] == ["Two"]
        await typist.command("/channel other")
        assert await typist.say("hello") == "I am one"
        await typist.command("/channel general")
        await typist.command("/model default")
        assert await typist.say("third") == "I am one"


async def test_only_a_name_from_the_config_is_taken(tmp_path):
    async with running_app(tmp_path, {"small": named("small")}) as app:
        assert "Did you mean small" in await Typist(app).refusal("/model smal")
        assert "no model called" in await Typist(app).refusal("/model someone/big-model")


async def test_a_saved_model_that_left_the_config_is_named_and_kept(tmp_path):
    async with running_app(tmp_path, {"one": named("one"), "two": named("two")}) as app:
        await Typist(app).command("/model two")
    async with running_app(tmp_path, {"one": named("one")}) as app:
        assert "two is no longer in the bot's config" in await Typist(app).refusal("hi")
        assert "two is no longer" in await Typist(app).command("/settings")
    async with running_app(tmp_path, {"one": named("one"), "two": named("two")}) as app:
        assert await Typist(app).say("hi") == "I am two"


async def test_the_least_recently_used_model_makes_room(tmp_path):
    models = {name: named(name) for name in "abc"}
    async with running_app(tmp_path, models, max_loaded_models=2) as app:
        typist = Typist(app)
        for name in "bac":
            await typist.command(f"/model {name}")
            await typist.say("hi")
        assert [one.is_running for one in models.values()] == [True, False, True]


async def test_a_model_finishes_its_reply_before_it_makes_room(tmp_path):
    gate = asyncio.Event()
    models = {"a": ScriptedBackend(lambda request: ["half", gate, " whole"]), "b": named("b")}
    async with running_app(tmp_path, models) as app:
        first, second = Typist(app), Typist(app)
        slow = asyncio.create_task(first.say("hi"))
        await eventually(lambda: models["a"].requests)
        await second.command("/channel other")
        await second.command("/model b")
        waiting = asyncio.create_task(second.say("hi"))
        await eventually(lambda: app.generator.queue.waiting == 1)
        assert not models["b"].is_running
        gate.set()
        assert [await slow, await waiting] == ["half whole", "I am b"]
        assert not models["a"].is_running


async def test_stop_ends_the_wait_for_a_model_and_spares_the_one_at_work(tmp_path):
    gate = asyncio.Event()
    models = {"a": ScriptedBackend(lambda request: ["half", gate, " whole"])}
    models |= {name: named(name) for name in "bc"}
    async with running_app(tmp_path, models) as app:
        typists = {name: Typist(app) for name in "abc"}
        for name, typist in typists.items():
            await typist.command(f"/channel {name}")
            await typist.command(f"/model {name}")
        slow = asyncio.create_task(typists["a"].say("hi"))
        await eventually(lambda: models["a"].requests)
        impatient = asyncio.create_task(typists["b"].refusal("hi"))
        await eventually(lambda: app.chat.replies.active("terminal:b"))
        assert _workers_are_up(app.generator.models)
        app.chat.replies.active("terminal:b")[0].stop()
        assert await asyncio.wait_for(impatient, 30) == "Stopped."
        third = asyncio.create_task(typists["c"].say("hi"))
        await eventually(lambda: app.generator.queue.waiting == 1)
        assert "c: c (local, not started)" in await Typist(app).command("/model")
        assert [one.is_running for one in models.values()] == [True, False, False]
        gate.set()
        assert [await slow, await third] == ["half whole", "I am c"]
        assert [one.is_running for one in models.values()] == [False, False, True]


async def test_a_model_that_does_not_start_fails_that_reply_and_is_tried_again(tmp_path):
    class Flaky(ScriptedBackend):
        tries = 0

        async def start(self):
            self.tries += 1
            if self.tries == 1:
                raise ModelError("There is no model in /secret/folder.")

    async with running_app(tmp_path, {"a": named("a"), "b": Flaky()}) as app:
        typist = Typist(app)
        await typist.command("/model b")
        refusal = await typist.refusal("hi")
        assert "could not be started" in refusal
        assert "secret" not in refusal
        assert "b (local, failed to start)" in await typist.command("/model")
        assert _workers_are_up(app.generator.models)
        assert await typist.say("again") == "You said: again"


async def test_what_a_server_cannot_do_is_named_wherever_it_is_set(tmp_path):
    remote = named("far", has_logits=False, limits=["dry is left out."])
    async with running_app(tmp_path, {"near": named("near"), "far": remote}) as app:
        typist = Typist(app)
        assert "left out" not in await typist.command("/pipeline add dry(0.8)")
        for line in (
            *(
                "/model far",
                "/settings",
                "/settemp 0.5",
                "/pipeline show",
                "/pipeline set dry(0.8)",
            ),
            *("/preset use precise", "/pipeline undo", "/pipeline reset", "/unset pipeline"),
            "/server set pipeline dry(0.8)",
        ):
            assert "On far: dry is left out." in await typist.command(line), line
        await typist.command("/setmaxtokens 2")
        assert await typist.say("hi") == "I am"
        assert "needs a local or Ray model" in await typist.refusal("/continue")
        await typist.say("again")
        assert remote.requests[-1].messages[1].text == "I am"


def load(tmp_path, text):
    (tmp_path / "samplecord.toml").write_text(text)
    return ConfigSources(file=tmp_path / "samplecord.toml").load()


def test_tables_inherit_the_top_level_and_may_be_the_default(tmp_path):
    (tmp_path / "weights").mkdir()
    models = load(
        tmp_path,
        """
        model = "far"
        context_tokens = 999
        [models.near]
        Model = "weights"
        [models.far]
        url = "http://127.0.0.1:1"
        model = "x"
        """,
    ).all_models()
    assert [(name, one.kind) for name, one in models.items()] == [
        ("far", "remote"),
        ("near", "local"),
    ]
    assert (models["near"].context_tokens, models["far"].context_tokens) == (999, 4096)
    assert models["near"].model == str(tmp_path / "weights")


@pytest.mark.parametrize(
    ("table", "problem"),
    [
        ('model = "x"\nkind = "cloud"', "must be one of local, remote, ray"),
        ('model = "x"\nkind = "remote"', "models.m.url is missing"),
        ('model = "x"\ncontxt_tokens = 99', "Did you mean context_tokens"),
        ('model = "x"\nmax_tokens = 99', "max_tokens is inside .models.m."),
        ('device = "cpu"', "with a key model"),
        ('model = "x"\nurl = "http://127.0.0.1:1"\napi_key_env = "sk-secret"', "api_key_env"),
    ],
)
def test_a_bad_table_is_explained(tmp_path, table, problem):
    with pytest.raises(ConfigError, match=problem) as caught:
        load(tmp_path, f"[models.m]\n{table}")
    assert "sk-secret" not in str(caught.value)
