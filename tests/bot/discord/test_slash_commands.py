"""Slash commands as Discord carries them: options, autocomplete, the modal and files."""

import asyncio
import json

import pytest

from samplecord.bot.commands.table import COMMANDS
from samplecord.bot.discord import interactions
from support.discord_server import Fault, until
from support.discord_server.entities import AUTOCOMPLETE, COMMAND


async def test_the_registration_follows_the_command_table(world, bot):
    registered = {}
    for command in world.state.commands:
        assert (command["contexts"], command["integration_types"]) == ([0, 1], [0])
        assert command["default_member_permissions"] is None
        if command["type"] == 1:
            members = [option for option in command["options"] if option["type"] == 1]
            named = {f"{command['name']} {member['name']}": member for member in members}
            registered |= named or {command["name"]: command}
    assert registered.keys() == COMMANDS.keys()
    types = {"text": 3, "flag": 5, "file": 11}
    for name, command in COMMANDS.items():
        assert registered[name]["description"] == command.summary
        for sent, option in zip(registered[name]["options"], command.options, strict=True):
            assert (sent["name"], sent["description"]) == (option.name, option.description)
            assert (sent["type"], sent["required"]) == (types[option.kind], option.required)
            assert sent.get("autocomplete", False) == bool(option.complete)
    menus = [menu["name"] for menu in world.state.commands if menu["type"] == 3]
    assert menus == ["Edit", "Explain"]


@pytest.mark.parametrize(
    ("data", "answer"),
    [
        ({"name": "settemperature"}, "There is no command /settemperature"),
        ({"name": "server"}, "/server takes one of"),
        ({"name": "pipeline", "options": [{"type": 1, "name": "gone"}]}, "/pipeline takes one of"),
        ({"name": "settemp", "options": [{"type": 3, "name": "old", "value": "1"}]}, "VALUE"),
        ({"name": "Reset", "type": 3, "target_id": "1"}, "There is no command /Reset"),
    ],
)
async def test_a_command_of_an_older_registration_gets_a_clear_answer(world, bot, data, answer):
    sent = await world.send_interaction(COMMAND, world.ana, world.general, data)
    assert sent.private and answer in sent.text


async def test_autocomplete_for_a_command_that_is_gone_offers_nothing(world, bot):
    data = {"name": "gone", "options": [{"type": 3, "name": "a", "value": "", "focused": True}]}
    sent = await world.send_interaction(AUTOCOMPLETE, world.ana, world.general, data)
    assert sent.acknowledged_after is not None and sent.choices == []


async def test_choices_that_come_too_late_are_only_a_warning(world, bot, caplog):
    world.faults.add("respond", Fault(404, 10062))
    data = {
        "name": "help",
        "options": [{"type": 3, "name": "command", "value": "", "focused": True}],
    }
    await world.send_interaction(AUTOCOMPLETE, world.ana, world.general, data)
    assert "refused the answer to an autocomplete" in caplog.text and not world.errors


async def test_an_answer_that_discord_refuses_is_only_a_warning(world, bot, caplog):
    world.faults.add("respond", Fault(404, 10062))
    await world.slash(world.ana, world.general, "help")
    assert "refused the answer to an event" in caplog.text and not world.errors


async def test_shutdown_waits_for_a_commands_answer(world, bot):
    world.faults.add("respond", Fault(429, retry_after=0.2))
    asked = await world.slash(world.ana, world.general, "help", wait=False)
    await until(lambda: world.server.requests["respond"])
    assert not asked.messages
    await bot.stop()
    assert "/help COMMAND" in asked.text


async def test_settemp_answers_with_the_pipeline_and_changes_one_channel(world, bot):
    answer = await world.slash(world.ana, world.general, "settemp", value="0,4")
    assert '```\ntemperature(0.4) -> repetition_penalty(1.1, scope="reply") -> ' in answer.text
    assert not answer.private
    for channel, step in [(world.general, "temperature(0.4)"), (world.random, "temperature(0.7)")]:
        await world.ask(world.ben, channel, "Hello")
        assert bot.backend.requests[-1].pipeline.startswith(step)


async def test_a_flag_option_can_be_true_and_false(world, bot):
    on = await world.slash(world.ana, world.general, "setgreedy", value=True)
    off = await world.slash(world.ana, world.general, "setgreedy", value=False)
    assert "-> greedy" in on.text and "-> multinomial" in off.text


async def test_a_refusal_is_private_and_its_text_stays_text(world, bot):
    answer = await world.slash(world.ana, world.general, "preset use", name="**a** [b](c) <@1>")
    assert answer.private and r"\*\*a\*\* [b\](c) \<@1>" in answer.text


@pytest.mark.slow
async def test_every_command_without_options_gets_an_answer_that_discord_accepts(world, bot):
    world.guild.members[world.owner].append(world.moderators)
    await world.ask(world.owner, world.general, "Hello")
    names = []
    for command in (entry for entry in world.state.commands if entry["type"] == 1):
        members = [option for option in command["options"] if option["type"] == 1]
        for member in members or [command]:
            if not any(option["required"] for option in member["options"]):
                names.append(f"{command['name']} {member['name']}" if members else command["name"])
    assert {"help", "strategies", "context", "pipeline show", "export"} <= set(names)
    for name in names:
        answer = await world.slash(world.owner, world.general, name)
        assert answer.text or answer.modal, name


async def test_a_long_system_prompt_fits(world, bot):
    system = "😀 Be `kind`. ```" * 350
    await world.slash(world.ana, world.general, "setsystem", value=system)
    (shown,) = (await world.slash(world.ben, world.general, "settings")).messages
    assert "Be `kind`." in shown.content and shown.content.count("```") == 2
    await world.ask(world.ben, world.general, "x " * 900)
    (whole,) = (await world.slash(world.ben, world.general, "context")).files
    assert system in whole.data.decode()


async def test_a_command_is_answered_while_the_model_is_busy(world, stopped_bot, gate):
    world.gateway.heartbeat_seconds = 0.05
    await stopped_bot.start()
    await world.mention(world.ben, world.general, "Hello", wait=False)
    (reply,) = await until(lambda: world.general.from_bot)
    beats = world.gateway.counts["heartbeat"]
    answer = await world.slash(world.ana, world.general, "settemp", value="0.2", wait=False)
    await until(lambda: "temperature(0.2)" in answer.text)
    await until(lambda: world.gateway.counts["heartbeat"] > beats + 1)
    assert reply.content == "Before"


async def test_a_slow_command_is_deferred_and_keeps_its_visibility(world, bot, monkeypatch):
    monkeypatch.setattr(interactions, "_DEFER_SECONDS", 0.01)
    gate, settings = asyncio.Event(), bot.app.storage.settings.resolve

    async def slow_settings(*arguments):
        await gate.wait()
        return await settings(*arguments)

    bot.app.storage.settings.resolve = slow_settings
    asked = [
        await world.slash(world.ana, world.general, name, wait=False, **options)
        for name, options in [
            ("settings", {}),
            ("export", {}),
            ("pipeline edit", {}),
            ("ask", {"prompt": "Hi"}),
        ]
    ]
    await until(lambda: all(interaction.deferred for interaction in asked))
    gate.set()
    await world.settle()
    shown, export, edit, reply = asked
    assert "pipeline:" in shown.text and not shown.private
    assert export.files and export.private
    assert "/pipeline set" in edit.text and reply.text == "You said: Hi"


async def test_a_change_is_confirmed_in_the_channel_if_the_interaction_has_expired(world, bot):
    world.faults.add("respond", Fault(404, 10062), times=3)
    await world.slash(world.ana, world.general, "settemp", value="0.2")
    await world.slash(world.ana, world.general, "context")
    await world.slash(world.ben, world.general, "ask", prompt="Hi")
    confirmation, reply = world.general.from_bot
    assert "temperature(0.2)" in confirmation.content and reply.content == "You said: Hi"


async def test_autocomplete_offers_steps_parameters_and_positions(world, bot):
    async def offered(command, option, **typed):
        return await world.complete(world.ana, world.general, command, option, **typed)

    assert 20 < len(await offered("pipeline add", "step")) <= 25
    assert (await offered("pipeline add", "step", step="min"))[0].startswith("min_p(")
    assert await offered("pipeline add", "position") == ["1", "2", "3", "4", "5"]
    assert await offered("pipeline remove", "step", step="top") == ["top_k", "top_p"]
    assert "window" in await offered("pipeline param", "name", step="repetition_penalty")
    assert await offered("pipeline param", "name", step="nonsense") == []
    assert await offered("preset use", "name", name="mini") == ["minimind"]
    assert await offered("pipeline set", "text", text="top_k(5) -> " * 20) == []


async def test_autocomplete_fits_a_step_that_is_long_in_emoji(world, bot):
    added = await world.slash(
        world.ana,
        world.general,
        "pipeline set",
        text=f'dry(0.8, breakers=["{"😀" * 20}", "{"😎" * 20}", "{"🙂" * 20}"])',
    )
    assert not added.private, added.text
    assert await world.complete(world.ana, world.general, "pipeline remove", "step") == [
        "dry",
        "multinomial",
    ]


async def test_a_plugins_step_is_completed_and_explained(world, stopped_bot, registry):
    await stopped_bot.start(registry=registry)
    name = registry.plugins[-1].steps[0].name
    assert name in await world.complete(world.ben, world.general, "strategies", "name", name=name)
    explained = await world.slash(world.ben, world.general, "strategies", name=name)
    assert "From the plugin" in explained.text


async def test_pipeline_edit_opens_a_modal_that_outlasts_a_restart(world, bot):
    await world.slash(world.ana, world.general, "pipeline set", text="top_k(3)")
    opened = await world.slash(world.ana, world.general, "pipeline edit")
    assert opened.inputs[0]["value"] == "top_k(3) -> multinomial"
    await bot.start()
    refused = await world.submit(opened, "top_kk(4)")
    assert refused.private and "top_k" in refused.text
    changed = await world.submit(opened, "min_p(0.1)\n-> greedy")
    assert "min_p(0.1) -> greedy" in changed.text


async def test_a_preset_goes_out_and_comes_in_as_an_attachment(world, bot):
    await world.slash(world.ana, world.general, "pipeline set", text="top_p(0.5) -> top_k(7)")
    (file,) = (await world.slash(world.ben, world.general, "preset export")).files
    resaved = file.data.decode().replace("\n", "\r\n").encode("utf-16")
    imported = await world.slash(world.ana, world.random, "preset import", file=("a.txt", resaved))
    await world.ask(world.ben, world.random, "Hello")
    assert file.name == "pipeline.json" and "Imported a.txt" in imported.text
    assert bot.backend.requests[-1].pipeline == "top_p(0.5) -> top_k(7) -> multinomial"


async def test_a_preset_that_is_too_large_or_gone_is_refused(world, bot):
    large = await world.slash(
        world.ana, world.general, "preset import", file=("a", bytes(2**23 + 1))
    )
    assert "too large" in large.text and not world.server.requests["download"]
    world.faults.add("download", 404)
    gone = await world.slash(world.ana, world.general, "preset import", file=("a", b"{}"))
    assert "could not be downloaded" in gone.text


async def test_export_and_forgetme_are_private_and_cover_only_the_caller(world, bot):
    await world.ask(world.ben, world.general, "Marmalade")
    await world.ask(world.cho, world.general, "Porridge")
    export = await world.slash(world.ben, world.random, "export")
    texts = [entry["text"] for entry in json.loads(export.files[0].data)]
    assert export.private and texts == ["Marmalade", "You said: Marmalade"]
    assert (await world.slash(world.ben, world.random, "forgetme")).private
    assert b"Marmalade" not in bot.stored_bytes and b"Porridge" in bot.stored_bytes
