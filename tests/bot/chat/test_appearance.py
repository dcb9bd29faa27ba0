"""A character's name and avatar, from the channel's settings to a reply that is recovered."""

from samplecord.config.storage.appearance import Appearance
from samplecord.config.storage.characters import Document
from samplecord.config.storage.location import Location

GENERAL = Location("terminal", "terminal-server", "terminal:general")


async def test_a_reply_keeps_the_appearance_of_the_channels_character(app, you):
    card = Document("Mira Vale", b'{"name": "Mira Vale"}', nickname="Mira", avatar=b"picture")
    await app.storage.characters.save(GENERAL, "character", "mira", card)
    await app.chat.settings.set(GENERAL, character="mira")
    appearance = (await app.chat.settings.resolve(GENERAL)).appearance
    assert appearance.names == ("Mira Vale", "Mira")
    assert await app.chat.characters.avatar(appearance.avatar) == b"picture"

    await you.say("Hello")
    await app.storage.characters.delete(GENERAL, "character", "mira")
    reply = await app.chat.conversations.last_reply(GENERAL.conversation)
    assert (reply.speaker, reply.appearance) == ("Mira Vale", appearance)
    assert await app.chat.characters.avatar(appearance.avatar) is None
    assert (await app.chat.settings.resolve(GENERAL)).character == ""


async def test_a_persona_appears_under_its_name(app, you):
    await you.command("/persona save pirate Say arr.")
    await app.chat.settings.set(GENERAL, character="pirate")
    assert (await app.chat.settings.resolve(GENERAL)).appearance == Appearance("pirate")
