"""A character posts through a webhook where it can, and with a label where not."""

import io

import pytest
from PIL import Image

from samplecord.config.storage.characters import Document
from samplecord.config.storage.location import Location
from support import cards
from support.discord_server import Fault, Permission, until
from support.discord_server.entities import FORUM
from support.discord_server.webhook_routes import MOST_IN_A_CHANNEL

LABELLED = "**Mira**\nHello."


def picture(colour):
    file = io.BytesIO()
    Image.new("RGB", (8, 8), colour).save(file, "PNG")
    return file.getvalue()


async def cast(world, bot, channel, name="Mira", avatar=b""):
    """Give a channel, thread or DM a character."""
    server = f"guild:{channel.guild.id}" if channel.guild else f"dm:user:{channel.owner.id}"
    keys = [f"channel:{each.id}" for each in (channel.parent, channel) if each]
    location = Location(f"discord:{world.bot.id}", server, *keys)
    card = Document(name, b'{"name": "Mira"}', avatar=avatar)
    await bot.app.storage.characters.save(location, "character", str(channel.id), card)
    await bot.app.chat.settings.set(location, character=str(channel.id))


@pytest.fixture
async def bot(world, stopped_bot):
    """It may manage webhooks, and plays Mira in #general."""
    world.guild.members[world.bot][0].permissions = Permission.MANAGE_WEBHOOKS
    stopped_bot.backend.script = lambda request: "Hello."
    await stopped_bot.start()
    await cast(world, stopped_bot, world.general, avatar=picture("red"))
    return stopped_bot


@pytest.fixture
def gate(bot, gate):
    return gate


async def answer(world, channel, text="Hi"):
    """The one message that a mention adds."""
    before = channel.from_bot
    await world.mention(world.ben, channel, text)
    (message,) = [message for message in channel.from_bot if message not in before]
    return message


async def test_it_streams_under_its_name_and_avatar(world, bot, gate):
    await world.mention(world.ben, world.general, "Hi", wait=False)
    message = await bot.first_message(world.general)
    assert (message.author.name, message.avatar) == ("Mira", picture("red"))
    assert (message.content, message.buttons) == ("Before", ["Stop"])
    gate.set()
    await bot.settle()
    assert world.general.from_bot == [message] and message.content == "Before after"
    await world.mention(world.ben, world.general, "More")
    assert bot.prompt == ["Hi", "Before after", "More"]
    assert len(world.general.webhooks) == 1 and world.server.requests["modify_webhook"] == 1


async def test_a_channel_with_no_character_gets_no_webhook(world, bot):
    assert (await world.ask(world.ben, world.random, "Hi")).content == "Hello."
    assert not world.random.webhooks


async def test_buttons_and_commands_change_it_in_place_after_a_restart(world, bot):
    message = await answer(world, world.general)
    await bot.start()
    bot.backend.script = lambda request: "word " * 600
    await world.press(world.ben, message, "Regenerate")
    first, second = world.general.from_bot
    assert first is message and second.author.name == "Mira" and "Regenerate" in second.buttons
    bot.backend.script = lambda request: "Short."
    await world.slash(world.ben, world.general, "regenerate")
    assert world.general.from_bot == [message] and message.content == "Short."
    assert len(world.general.webhooks) == 1
    assert world.general.webhooks[0].token.encode() not in bot.stored_bytes


async def test_it_pings_nobody(world, bot, gate):
    text = f"@everyone {world.ana.mention} {world.moderators.mention}"
    bot.backend.script = lambda request: [text, gate, text]
    await world.slash(world.ben, world.general, "ask", prompt="Hi", wait=False)
    (message,) = await until(lambda: [m for m in world.general.from_bot if m.webhook])
    gate.set()
    await bot.settle()
    assert len(message.versions) > 1 and not message.pinged


async def test_ask_leaves_only_the_characters_message_which_names_the_asker(world, bot):
    await world.slash(world.ben, world.general, "ask", prompt="Hi")
    (message,) = world.general.from_bot
    assert message.author.name == "Mira"
    await world.press(world.ben, message, "Regenerate")
    assert message.content == f"-# ↳ {world.ben.mention}\nHello."
    await answer(world, world.general, "More")
    assert bot.prompt == ["Hi", "Hello.", "More"]


async def test_it_links_to_its_question_if_others_have_written_since(world, bot, gate):
    bot.backend.script = lambda request: [gate, "Hello."]
    question = await world.mention(world.ben, world.general, "Hi", wait=False)
    other = await world.say(world.cho, world.general, "Unrelated", wait=False)
    await until(
        lambda: bot.discord.client.get_channel(world.general.id).last_message_id == other.id
    )
    gate.set()
    await bot.settle()
    assert world.general.from_bot[0].content == f"-# ↳ {question.link}\nHello."


async def test_a_reply_to_it_is_answered_and_deleting_it_deletes_the_turn(world, bot):
    world.state.content_intent = True
    await bot.start()
    first = await answer(world, world.general)
    await world.say(world.ben, world.general, "Why?", reply_to=first)
    assert bot.prompt == ["Hi", "Hello.", "Why?"] and len(world.general.from_bot) == 2
    await world.delete(first)
    assert not await bot.app.storage.turns.by_message(f"channel:{world.general.id}", first.id)


async def test_without_the_intent_a_reply_to_it_is_told_to_mention_the_bot(world, bot):
    first = await answer(world, world.general)
    question = await world.say(world.ben, world.general, "Why?", reply_to=first)
    assert "Mention me in it" in world.replies_to(question)[0].content
    await world.mention(world.ben, world.general, "Why?", reply_to=first)
    assert bot.prompt == ["Hi", "Hello.", "Why?"]


@pytest.mark.parametrize("in_forum", [False, True])
async def test_threads_share_a_webhook_and_each_character_has_its_own_avatar(world, bot, in_forum):
    home = world.add_channel("tales", type=FORUM) if in_forum else world.general
    threads = {name: world.add_thread(world.ben, home) for name in ("blue", "green", "")}
    for colour, thread in threads.items():
        await cast(world, bot, thread, f"Sir {colour}x", (colour and picture(colour)) or b"")
    for _ in range(2):
        for thread in threads.values():
            await world.mention(world.ben, thread, "Hi", wait=False)
        await bot.settle()
    for colour, thread in threads.items():
        shown = [(message.author.name, message.avatar) for message in thread.from_bot]
        assert shown == [(f"Sir {colour}x", picture(colour) if colour else None)] * 2
    assert len(home.webhooks) == 1


async def test_in_an_archived_thread_it_is_posted_anew(world, bot, gate):
    thread = world.add_thread(world.ben, world.general)
    await world.mention(world.ben, thread, "Hi", wait=False)
    first = await bot.first_message(thread)
    world.state.set_archived(thread, True)
    gate.set()
    await bot.settle()
    (message,) = thread.from_bot
    assert first.deleted and message.webhook and message.content.endswith("Before after")


async def test_a_dm_gets_a_label(world, bot):
    await cast(world, bot, world.dm(world.ben))
    assert (await answer(world, world.dm(world.ben))).content == LABELLED


async def test_without_the_permission_it_gets_a_label_and_keeps_it(world, bot):
    world.overwrite(world.general, world.bot, deny=Permission.MANAGE_WEBHOOKS)
    message = await world.ask(world.ben, world.general, "Hi")
    assert message.content == LABELLED and not world.server.requests["list_webhooks"]
    world.overwrite(world.general, world.bot)
    await world.press(world.ben, message, "Regenerate")
    assert world.general.from_bot == [message] and message.content == LABELLED
    assert (await answer(world, world.general, "More")).webhook
    assert bot.prompt == ["Hi", "Hello.", "More"]


async def test_it_does_not_speak_where_the_bot_may_not(world, bot):
    await answer(world, world.general)
    world.overwrite(world.general, world.bot, deny=Permission.SEND)
    await world.mention(world.ben, world.general, "Hi")
    assert len(world.general.from_bot) == 1


async def test_a_full_channel_gets_labels_and_nobody_elses_webhook_is_used(world, bot):
    for _ in range(MOST_IN_A_CHANNEL):
        world.add_webhook(world.general, world.ana)
    assert [(await answer(world, world.general)).content for _ in range(2)] == [LABELLED] * 2
    assert world.server.requests["create_webhook"] == 1


@pytest.mark.parametrize("name", ["Clyde", "Discord Dan", "everyone", "a```b"])
async def test_a_reserved_name_gets_a_label(world, bot, name):
    await cast(world, bot, world.general, name)
    message = await world.ask(world.ben, world.general, "Hi")
    assert message.content.replace("\\", "") == f"**{name}**\nHello."


@pytest.mark.parametrize("route", ["execute_webhook", "modify_webhook"])
async def test_a_name_or_avatar_that_discord_refuses_gets_a_label(world, bot, route):
    world.faults.add(route, Fault(400, 50035))
    assert (await answer(world, world.general)).content == LABELLED


async def test_a_long_name_is_shortened(world, bot):
    await cast(world, bot, world.general, "😀" * 80)
    assert (await answer(world, world.general)).author.name == "😀" * 39 + "…"


async def test_a_reply_whose_webhook_is_deleted_ends_with_a_label(world, bot, gate):
    await world.mention(world.ben, world.general, "Hi", wait=False)
    await bot.first_message(world.general)
    world.delete_webhook(world.general.webhooks[0])
    gate.set()
    await bot.settle()
    last = world.general.from_bot[-1]
    assert last.content == "**Mira**\nBefore after" and "Regenerate" in last.buttons
    bot.discord._outbox._webhooks._paused.expire(float("inf"))
    assert (await answer(world, world.general)).avatar == picture("red")
    assert bot.prompt == ["Hi", "Before after", "Hi"]


async def test_a_webhook_that_is_moved_leaves_nothing_in_the_other_channel(world, bot):
    await answer(world, world.general)
    world.general.webhooks[0].channel = world.random
    assert (await answer(world, world.general)).content == LABELLED
    assert not world.random.messages


@pytest.mark.parametrize(
    ("route", "status"), [("create_webhook", 503), ("execute_webhook", 0), ("execute_webhook", 500)]
)
async def test_a_lost_answer_posts_nothing_twice(world, bot, route, status):
    world.faults.add(route, Fault(status, late=True))
    assert (await answer(world, world.general)).content == "Hello."
    assert len(world.general.webhooks) == 1 and world.faults.injected


async def test_after_a_crash_it_is_marked_as_interrupted_in_place(world, bot, gate):
    await world.mention(world.ben, world.general, "Hi", wait=False)
    message = await bot.first_message(world.general)
    await bot.crash()
    await bot.start()
    await bot.settle()
    assert world.general.from_bot == [message] and message.buttons == ["Regenerate"]
    assert message.content == "Before\n-# Interrupted by a restart."


async def test_a_crash_just_after_posting_posts_nothing_twice(world, bot):
    world.faults.add("execute_webhook", Fault(503, late=True))
    world.faults.add("history", 503, times=10_000)
    await world.mention(world.ben, world.general, "Hi", wait=False)
    await until(lambda: world.server.requests["history"])
    await bot.crash()
    world.faults.clear()
    await bot.start()
    await bot.settle()
    (message,) = world.general.from_bot
    assert "Regenerate" in message.buttons


async def test_a_characters_message_follows_an_edit_a_page_turn_and_an_undo(world, bot):
    await world.mention(world.ben, world.general, "Hi")
    (reply,) = world.general.from_bot
    await world.slash(world.ben, world.general, "edit", text="Mine")
    assert reply.content == "Mine\n-# Edited by a person." and reply.author.name == "Mira"
    await bot.start()
    await world.press(world.ben, reply, "◀")
    assert world.general.from_bot == [reply] and reply.content == "Hello."
    await world.slash(world.ben, world.general, "undo")
    assert reply.deleted and not world.general.from_bot


async def test_an_imported_card_greets_and_is_edited_paged_and_undone_as_itself(world, bot):
    file = ("mira.png", cards.png(chara=cards.card(name="Mira", first_mes="Welcome, @everyone.")))
    await world.slash(world.ana, world.random, "character import", file=file)
    greeting = world.random.from_bot[-1]
    assert (greeting.author.name, greeting.content) == ("Mira", "Welcome, @everyone.")
    assert greeting.avatar and not greeting.pinged
    message = await answer(world, world.random)
    await world.slash(world.ben, world.random, "edit", text="Good day.")
    assert message.content.startswith("Good day.")
    await world.press(world.ben, message, "◀")
    assert message.content == "Hello."
    await world.slash(world.ben, world.random, "undo")
    assert [each for each in world.random.from_bot if each.webhook] == [greeting]
