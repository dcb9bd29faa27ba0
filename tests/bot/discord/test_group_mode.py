"""Group mode in Discord: what is kept, what is answered, and every way to delete it."""

import json
import time

import pytest


@pytest.fixture
async def group(world, reading_bot):
    reading_bot.backend.script = lambda request: "Hello."
    notice = await world.slash(world.ana, world.general, "group", value=True)
    assert not notice.private and "I keep the messages" in notice.text
    return reading_bot


async def test_it_answers_a_mention_a_reply_or_its_name_and_knows_the_talk(world, group):
    door = await world.say(world.ben, world.general, "A door", files=[("map.txt", b"North")])
    await world.say(world.cho, world.general, "((Sampler is slow))")
    await world.mention(world.cho, world.general, "// a test")
    await world.say(world.cho, world.general, "A wall ((brb))")
    await world.say(world.cho, world.general, "I knock", reply_to=door)
    await world.say(world.ben, world.random, "Sampler, elsewhere")
    assert not group.backend.requests
    answer = await world.ask(world.ana, world.general, "Well?")
    assert group.prompt == [
        "[Attached file map.txt]\nNorth\n\nA door",
        "A wall",
        "> Ben wrote: A door\n\nI knock",
        "Well?",
    ]
    assert world.replies_to(await world.say(world.ben, world.general, "Thanks, sampler!"))
    assert world.replies_to(await world.say(world.ben, world.general, "Why?", reply_to=answer))
    assert not any(text in group.stored_bytes for text in (b"is slow", b"brb", b"elsewhere"))


async def test_threads_follow_their_channel(world, group):
    thread = world.add_thread(world.ben, world.general)
    await world.say(world.ben, thread, "Aside")
    await world.ask(world.cho, thread, "Well?")
    assert group.prompt == ["Aside", "Well?"]


async def test_edits_and_deletions_reach_what_is_kept(world, group):
    first, second, third = [await world.say(world.ben, world.general, text) for text in "ABC"]
    await world.edit(first, "Mended ((typo))")
    await world.edit(second, "((Never mind))")
    await world.delete(third)
    await world.ask(world.cho, world.general, "Well?")
    assert group.prompt == ["Mended", "Well?"]


@pytest.mark.parametrize("way", ["forgetme", "reset", "retention", "channel"])
async def test_export_and_deletion_cover_what_is_kept(world, group, way):
    await world.say(world.ben, world.general, "A secret plan")
    export = await world.slash(world.ben, world.general, "export")
    assert [entry["text"] for entry in json.loads(export.files[0].data)] == ["A secret plan"]
    if way == "forgetme":
        await world.slash(world.ben, world.general, "forgetme")
    elif way == "reset":
        await group.app.chat.conversations.reset(f"channel:{world.general.id}")
    elif way == "retention":
        await group.app.chat.conversations.delete_older_than(time.time() + 1)
    else:
        await world.delete_channel(world.general)
    assert b"A secret plan" not in group.stored_bytes


async def test_nothing_is_kept_of_the_blocked_of_bots_or_once_it_is_off(world, group):
    await world.slash(world.ana, world.general, "access block", target=world.cho.mention)
    await world.say(world.cho, world.general, "Unwanted")
    await world.say(world.add_member("Dice", is_bot=True), world.general, "Unwanted, Sampler")
    await world.slash(world.ana, world.general, "group", value=False)
    await world.say(world.ben, world.general, "Unwanted, Sampler")
    assert b"Unwanted" not in group.stored_bytes and not group.backend.requests


async def test_a_flood_is_cut_off_in_silence_and_costs_no_requests(world, group):
    await group.start(requests_per_minute=1)
    for number in range(8):
        await world.say(world.ben, world.general, str(number))
    await world.ask(world.ben, world.general, "Well?")
    assert group.prompt == [*"012345", "Well?"] and len(world.general.from_bot) == 2


async def test_the_notice_names_the_retention_period(world, group):
    await group.start(retention_days=30)
    assert "30 days" in (await world.slash(world.ana, world.random, "group")).text


async def test_it_needs_the_content_intent(world, group):
    world.state.content_intent = False
    await group.start()
    refusal = await world.slash(world.ana, world.random, "group", value=True)
    assert "Message Content Intent" in refusal.text
    await world.say(world.ben, world.general, "Hidden, Sampler")
    await world.ask(world.ben, world.general, "Well?")
    assert group.prompt == ["Well?"]


async def test_nothing_out_of_character_comes_in_by_a_quote_a_thread_or_an_edit(world, group):
    aside = await world.say(world.ben, world.general, "((hush))", files=[("a.txt", b"hush")])
    edited = await world.say(world.ben, world.general, "A map", files=[("b.txt", b"hush")])
    await world.edit(edited, "((A map))")
    answer = await world.ask(world.cho, world.general, "Well?", reply_to=aside)
    assert (group.prompt, answer.content) == (["Well?"], "Hello.")
    await world.ask(world.cho, world.add_thread(world.ben, world.general, start=aside), "And?")
    assert group.prompt[-1] == "And?" and b"hush" not in group.stored_bytes


async def test_a_long_file_does_not_push_the_talk_out_of_the_context(world, group):
    await world.say(world.ben, world.general, "The key is under the mat")
    files = [("log.txt", b"word " * 15_000), ("map.txt", b"North")]
    await world.say(world.ben, world.general, "Look", files=files)
    await world.say(world.ben, world.general, "", files=files[:1])
    await world.ask(world.cho, world.general, "Well?")
    assert group.prompt == [
        "The key is under the mat",
        "[Attached file map.txt]\nNorth\n\nLook",
        "Well?",
    ]
