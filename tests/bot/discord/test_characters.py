"""Cards in Discord: attachments in and out, the greeting, the form, and text that could ping."""

import json

import pytest

from support.cards import card, png
from support.discord_server import Permission


@pytest.fixture
async def bot(world, stopped_bot):
    world.guild.members[world.bot][0].permissions = Permission.MANAGE_WEBHOOKS
    world.state.content_intent = True
    await stopped_bot.start()
    return stopped_bot


async def imported(world, document):
    file = ("card.png", png(chara=document))
    return await world.slash(world.ana, world.general, "character import", file=file)


async def test_the_character_greets_under_its_name_and_can_be_answered(world, bot):
    await imported(world, card(alternate_greetings=["Another greeting."]))
    answer, greeting = world.general.from_bot
    assert answer.content == "Imported Mira, and saved it as mira."
    assert (greeting.author.name, greeting.buttons) == ("Mira", ["◀", "1/2", "▶"])
    assert greeting.avatar and greeting.content.startswith("Shut the door, Ana.")
    await world.press(world.ana, greeting, "▶")
    assert greeting.content == "Another greeting."

    await world.say(world.ben, world.general, "Hello", reply_to=greeting)
    texts = [message.text for message in bot.backend.requests[-1].messages]
    assert texts == ["Another greeting.", "Hello"]
    assert world.general.from_bot[-1].author.name == "Mira"


async def test_a_greeting_that_nobody_answered_gives_way_to_the_next(world, bot):
    await imported(world, card())
    await imported(world, card(name="Tom", first_mes="Hm."))
    names = [message.author.name for message in world.general.from_bot]
    assert "Tom" in names and "Mira" not in names


async def test_the_form_edits_the_character_that_it_was_opened_for(world, bot):
    await imported(world, card(name="灯塔守护人米拉和她的那只独眼灰猫"))
    field = "post_history_instructions"
    form = await world.slash(world.ana, world.general, "character edit", field=field)
    await world.slash(world.ana, world.general, "character off")
    await world.submit(form, "Two\nlines")
    name = "灯塔守护人米拉和她的那只独眼灰猫"
    export = await world.slash(
        world.ana, world.general, "character export", name=name, format="json"
    )
    (file,) = export.files
    assert json.loads(file.data)["data"][field] == "Two\nlines"


async def test_an_entry_is_edited_in_a_form(world, bot):
    await world.slash(world.ana, world.general, "lore add", name="sea", keys="eel", text="Old.")
    form = await world.slash(world.ana, world.general, "lore edit", name="sea", entry="1")
    await world.submit(form, "New.")
    shown = await world.slash(world.ben, world.general, "lore show", name="sea")
    assert "1. [eel] New." in shown.text


async def test_a_cards_text_pings_nobody(world, bot):
    ping = f"@everyone <@{world.ben.id}> <@&{world.guild.id}>"
    await imported(world, card(name=ping, description=ping, first_mes=ping))
    await world.slash(world.ana, world.general, "character show")
    await world.slash(world.ana, world.general, "character list")
    assert len(world.general.from_bot) == 4
    assert not any(message.pinged for message in world.general.from_bot)


async def test_a_greeting_stays_once_a_group_has_talked_on(world, bot):
    await imported(world, card())
    greeting = world.general.from_bot[-1]
    await world.slash(world.ana, world.general, "group", value=True)
    await world.say(world.ben, world.general, "I shut it.")
    await imported(world, card(name="Tom", first_mes="Hm."))
    await world.say(world.ben, world.general, "Tom?")
    assert not greeting.deleted and bot.prompt == [greeting.content, "I shut it.", "Hm.", "Tom?"]


async def test_a_new_version_says_so_if_another_character_wrote_it(world, bot):
    await imported(world, card())
    await world.mention(world.ben, world.general, "Hello")
    reply = world.general.from_bot[-1]
    await world.press(world.ben, reply, "Regenerate")
    assert "Written as" not in reply.content
    await imported(world, card(name="Tom"))
    await world.press(world.ben, reply, "Regenerate")
    assert reply.author.name == "Mira" and "Written as Tom" in reply.content


async def test_a_forgotten_reply_is_quoted_without_its_buttons(world, bot):
    bot.backend.script = lambda request: "Tea."
    await imported(world, card(first_mes=""))
    await world.mention(world.ben, world.general, "Hello")
    reply = world.general.from_bot[-1]
    await world.slash(world.ana, world.general, "reset", confirm=True)
    await world.say(world.ben, world.general, "Really?", reply_to=reply)
    assert bot.prompt == ["> Mira wrote: Tea.\n\nReally?"]
