"""Who may chat and who may change things, for commands, buttons and modals alike."""

import pytest

from support.discord_server import Permission, until
from support.discord_server.entities import CATEGORY

CHANGES = [
    ("settemp", {"value": "1"}),
    ("setsystem", {"value": "Be rude"}),
    ("pipeline set", {"text": "greedy"}),
    ("pipeline edit", {}),
    ("preset use", {"name": "creative"}),
    ("preset import", {"file": ("a.json", b'{"temperature": 1.5}')}),
    ("reset", {}),
]


async def may_tune(world, person, channel):
    answer = await world.slash(person, channel, "settemp", value="1.1")
    assert answer.private == ("Manage Channels" in answer.text)
    return not answer.private


async def may_chat(world, person, channel):
    """By a mention, which gets silence if not, and by /ask, which gets a private refusal."""
    answered = bool(world.replies_to(await world.mention(person, channel, "Hi")))
    asked = await world.slash(person, channel, "ask", prompt="Hi")
    assert answered == (asked.text == "You said: Hi") == (not asked.private)
    return answered


async def test_changes_need_manage_channels(world, bot):
    await world.ask(world.ben, world.general, "Hello")
    before = (await world.slash(world.ben, world.general, "settings")).text
    for name, options in CHANGES:
        refused = await world.slash(world.ben, world.general, name, **options)
        assert refused.private and "Manage Channels" in refused.text
    assert (await world.slash(world.ben, world.general, "settings")).text == before
    assert await world.complete(world.ben, world.general, "pipeline add", "step") == []
    assert b"Hello" in bot.stored_bytes


async def test_a_channels_overwrite_counts_there_and_in_its_threads_only(world, bot):
    world.overwrite(world.general, world.ben, grant=Permission.MANAGE_CHANNELS)
    assert await may_tune(world, world.ben, world.general)
    assert await may_tune(world, world.ben, world.add_thread(world.cho, world.general))
    assert not await may_tune(world, world.ben, world.random)
    refused = await world.slash(world.ben, world.general, "server set", setting="seed", value="1")
    assert "Manage Server" in refused.text


async def test_people_tune_their_own_dms(world, bot):
    assert await may_tune(world, world.ben, world.dm(world.ben))


async def test_named_roles_may_tune(world, stopped_bot):
    tuners, helpers = world.add_role("Tuners"), world.add_role("Helpers")
    await stopped_bot.start(access={"manager_roles": ["tuners"]})
    tuner, helper = world.add_member("Tom", tuners), world.add_member("Hal", helpers)
    assert await may_tune(world, tuner, world.general)
    assert not await may_tune(world, helper, world.general)
    await world.slash(world.ana, world.general, "access manager", target=helpers.mention)
    assert await may_tune(world, helper, world.general)


async def test_a_playground_is_open_to_all_and_a_modal_is_checked_when_sent(world, bot):
    await world.slash(world.ana, world.general, "playground", value=True)
    assert await may_tune(world, world.ben, world.general)
    assert not await may_tune(world, world.ben, world.random)
    assert (await world.slash(world.ben, world.general, "playground", value=False)).private
    opened = await world.slash(world.ben, world.general, "pipeline edit")
    await world.slash(world.ana, world.general, "playground", value=False)
    assert "Manage Channels" in (await world.submit(opened, "greedy")).text
    assert "greedy" not in (await world.slash(world.ben, world.general, "pipeline show")).text


async def test_buttons_are_for_the_asker_and_for_managers(world, bot, gate):
    await world.mention(world.ben, world.general, "Hello", wait=False)
    (reply,) = await until(lambda: world.general.from_bot)
    refused = await world.press(world.cho, reply, "Stop", wait=False)
    assert "Only the person who asked" in await until(lambda: refused.text)
    await world.press(world.ana, reply, "Stop")
    for label in ("Regenerate", "Continue"):
        refused = await world.press(world.cho, reply, label)
        assert refused.private and "Only the person who asked" in refused.text
    await world.slash(world.ana, world.general, "access block", target=world.ben.mention)
    assert "not allowed" in (await world.press(world.ben, reply, "Regenerate")).text
    assert len(bot.backend.requests) == 1


async def test_only_the_owner_reloads_plugins(world, bot):
    assert "owner" in (await world.slash(world.ana, world.general, "plugins reload")).text
    assert "Reloaded" in (await world.slash(world.owner, world.general, "plugins reload")).text


@pytest.mark.parametrize("kind", ["allow", "block"])
async def test_the_operators_lists_of_people_and_roles_hold_in_dms_too(world, stopped_bot, kind):
    lists = {f"{kind}_users": [world.ben.id], f"{kind}_roles": ["Moderators"]}
    await stopped_bot.start(access=lists)
    for person, listed in [(world.ana, True), (world.ben, True), (world.cho, False)]:
        for channel in (world.dm(person), world.general):
            assert await may_chat(world, person, channel) == (listed == (kind == "allow"))


async def test_a_channel_list_covers_categories_and_threads(world, stopped_bot):
    category = world.add_channel("Bots", type=CATEGORY)
    inside, barred = (world.add_channel(name, category=category) for name in ("in", "barred"))
    await stopped_bot.start(access={"allow_channels": [category.id], "block_channels": [barred.id]})
    for channel, allowed in [(inside, True), (barred, False), (world.general, False)]:
        assert await may_chat(world, world.ben, channel) == allowed
        assert await may_chat(world, world.ben, world.add_thread(world.ben, channel)) == allowed


async def test_dms_can_be_turned_off(world, stopped_bot):
    await stopped_bot.start(access={"dms": False})
    assert "direct messages" in (await world.ask(world.ben, world.dm(world.ben), "Hi")).content
    assert not stopped_bot.backend.requests


async def test_a_servers_rules_stay_in_that_server_and_lock_nobody_out_of_their_data(world, bot):
    other = world.add_guild("Other")
    other.members[world.ben] = []
    for target in (world.ben, world.random):
        await world.slash(world.ana, world.general, "access block", target=target.mention)
    assert not await may_chat(world, world.ben, world.general)
    assert not await may_chat(world, world.cho, world.random)
    assert await may_chat(world, world.ben, world.add_channel("general", other))
    assert (await world.slash(world.ben, world.general, "export")).files
    await world.slash(world.ana, world.random, "access clear", target=world.random.mention)
    assert await may_chat(world, world.cho, world.random)


async def test_requests_a_minute_count_mentions_commands_and_buttons_alike(world, stopped_bot):
    await stopped_bot.start(requests_per_minute=3)
    reply = await world.ask(world.ben, world.general, "One")
    await world.slash(world.ben, world.general, "ask", prompt="Two")
    await world.press(world.ben, reply, "Regenerate")
    assert "limit of 3 requests" in (await world.ask(world.ben, world.random, "Four")).content
    assert await may_chat(world, world.cho, world.general)
