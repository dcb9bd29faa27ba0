"""Attached pictures, from the local Discord server to the model's request."""

import pytest

from samplecord.config import pictures
from support.pictures import noise, picture, saved
from support.scripted import ScriptedBackend

CAT, DOG = picture(1), picture(2)
CAT_FILE, DOG_FILE = ("cat.png", saved(noise(1))), ("dog.png", saved(noise(2)))


@pytest.fixture
async def seeing(world, stopped_bot):
    world.state.content_intent = True
    await stopped_bot.start(ScriptedBackend(lambda request: "I see.", max_pictures=10))
    return stopped_bot


def last_content(bot):
    return bot.backend.requests[-1].messages[-1].content


async def is_stored(bot, shown):
    return await bot.app.storage.pictures.get(shown.digest) is not None


async def test_each_channel_shows_its_own_picture(world, seeing):
    reply = await world.ask(world.ana, world.general, "What is it?", files=[CAT_FILE])
    assert (last_content(seeing), reply.content) == ((CAT, "What is it?"), "I see.")
    await world.ask(world.ben, world.random, files=[DOG_FILE])
    assert [message.content for message in seeing.backend.requests[-1].messages] == [(DOG,)]


async def test_a_text_only_model_downloads_and_stores_nothing(world, bot):
    reply = await world.ask(world.ana, world.general, "What is it?", files=[CAT_FILE])
    assert "Skipped cat.png: I read only text files." in reply.content
    assert not await is_stored(bot, CAT) and not world.server.requests["download"]


async def test_bad_pictures_are_named_and_the_good_one_is_read(world, seeing, monkeypatch):
    monkeypatch.setattr(pictures, "MAX_PICTURE_BYTES", 2**20)
    files = [("cut.png", CAT_FILE[1][:500]), ("page.png", b"<html>"), ("big.png", bytes(2**21))]
    reply = await world.ask(world.ana, world.general, "Hi", files=[*files, DOG_FILE])
    assert last_content(seeing) == (DOG, "Hi")
    assert "Skipped cut.png. The picture is damaged" in reply.content
    assert "Skipped page.png. The file holds no picture" in reply.content
    assert "Skipped big.png. The picture is over 1 MiB" in reply.content
    assert world.server.requests["download"] == 3


async def test_a_linked_picture_is_not_fetched(world, seeing):
    earlier = await world.say(world.ben, world.random, files=[CAT_FILE])
    link = {"url": f"{world.state.url}/attachments/{earlier.files[0].id}"}
    embed = {"type": "image", "thumbnail": link, "image": link} | link
    reply = await world.ask(world.ana, world.general, link["url"], embeds=[embed])
    assert "Skipped a picture: I read only text and attached pictures." in reply.content
    assert not world.server.requests["download"]


async def test_a_reply_to_a_picture_shows_it(world, seeing):
    posted = await world.say(world.ben, world.general, "My cat", files=[CAT_FILE])
    await world.ask(world.ana, world.general, "Like mine?", reply_to=posted, files=[DOG_FILE])
    assert last_content(seeing) == ("> Ben wrote: ", CAT, "My cat\n\n", DOG, "Like mine?")


async def test_removing_an_attachment_or_its_message_deletes_the_picture(world, seeing):
    message = await world.mention(world.ana, world.general, "Two", files=[CAT_FILE, DOG_FILE])
    del message.files[0]
    await world.edit(message, message.content)
    assert (await is_stored(seeing, CAT), await is_stored(seeing, DOG)) == (False, True)
    await world.delete(message)
    assert not await is_stored(seeing, DOG)


async def test_a_thread_keeps_the_picture_that_it_began_with(world, seeing):
    message = await world.mention(world.ana, world.general, "Look", files=[CAT_FILE])
    thread = world.add_thread(world.ana, world.general, start=message)
    await world.ask(world.ana, thread, "Go on")
    await seeing.app.chat.conversations.reset(f"channel:{world.general.id}")
    await world.ask(world.ana, thread, "And?")
    assert seeing.backend.requests[-1].messages[0].content == (CAT, "Look")
