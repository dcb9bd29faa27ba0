"""Quotes, attachments, edits and deletions: what the model is given."""

import codecs

import pytest

from support.discord_server import payloads, until

TEXT = "Café “menu”\nsecond line"


async def test_a_reply_brings_the_quoted_message_in(world, reading_bot):
    quoted = await world.say(world.cho, world.general, "The sky is green")
    await world.ask(world.ben, world.general, "True?", reply_to=quoted)
    assert reading_bot.prompt == ["> Cho wrote: The sky is green\n\nTrue?"]


async def test_a_reply_to_an_older_answer_quotes_it(world, bot):
    old = await world.ask(world.ben, world.general, "One")
    await world.ask(world.ben, world.general, "Two")
    await world.say(world.ben, world.general, "Why?", reply_to=old)
    assert bot.prompt[-1] == "> Sampler wrote: You said: One\n\nWhy?"


async def test_a_quote_that_discord_hides_is_reported_with_the_cause(world, bot):
    quoted = await world.say(world.cho, world.general, "The sky is green")
    reply = await world.ask(world.ben, world.general, "True?", reply_to=quoted)
    assert bot.prompt == ["True?"]
    assert "message that you replied to" in reply.content and "Content Intent" in reply.content


def forwarding(**parts):
    empty = {"type": 0, "content": "", "embeds": [], "attachments": []}
    times = {"timestamp": "2025-01-01T00:00:00+00:00", "edited_timestamp": None}
    return {"message_snapshots": [{"message": empty | times | parts}]}


EMBED = {
    "author": {"name": "Weather"},
    "title": "Oslo",
    "description": "Snow <:flake:1>",
    "fields": [{"name": "Wind", "value": "3 m/s"}],
    "footer": {"text": "At noon"},
}
EMBED_TEXT = "[Embed] Weather\nOslo\nSnow :flake:\nWind: 3 m/s\nAt noon"
POLL = {
    "question": {"text": "Lunch?"},
    "answers": [
        {"answer_id": number, "poll_media": {"text": text}}
        for number, text in enumerate(["Soup", "Pie"])
    ],
    "expiry": "2030-01-01T00:00:00+00:00",
    "allow_multiselect": False,
    "layout_type": 1,
}
SECTION = {
    "type": 9,
    "components": [{"type": 10, "content": "Build failed"}],
    "accessory": {"type": 2, "style": 1, "custom_id": "a", "label": "Retry"},
}
MENU = {
    "type": 3,
    "custom_id": "b",
    "placeholder": "Logs",
    "options": [{"label": "Linux", "value": "l", "description": "2 errors"}],
}
PICTURE = {"url": "attachment://a.png"}
GALLERY = {"type": 12, "items": [{"media": PICTURE, "description": "A chart"}]}
CONTAINER = {"type": 17, "components": [SECTION, {"type": 1, "components": [MENU]}]}
VOICE = {"id": "1", "filename": "voice-message.ogg", "size": 9, "url": "", "proxy_url": ""}
VOICE |= {"content_type": "audio/ogg", "duration_secs": 1.0, "waveform": "AAAA"}
STICKER = {"id": "1", "name": "wave", "format_type": 1}
# The payload, the text that the model gets, and the note that people get.
SHOWN = {
    "embed": ({"embeds": [EMBED]}, EMBED_TEXT, ""),
    "embedded picture": ({"embeds": [EMBED | {"image": PICTURE}]}, EMBED_TEXT, "Skipped a picture"),
    "poll": ({"poll": POLL}, "[Poll] Lunch?\n- Soup\n- Pie", ""),
    "components": (
        {"components": [CONTAINER]},
        "Build failed\n[Button] Retry\n[Menu] Logs\n- Linux: 2 errors",
        "",
    ),
    "gallery": ({"components": [GALLERY]}, "A chart", "Skipped a picture"),
    "forwarded embed": (forwarding(embeds=[EMBED]), EMBED_TEXT, ""),
    "forwarded sticker": (forwarding(sticker_items=[STICKER]), "", "Skipped a sticker"),
    "voice": ({"attachments": [VOICE]}, "", "Skipped a voice message"),
}


@pytest.mark.parametrize("where", ["itself", "replied to", "first in a thread"])
@pytest.mark.parametrize("kind", SHOWN)
async def test_what_people_see_is_read_or_named_in_a_note(world, reading_bot, kind, where):
    payload, text, note = SHOWN[kind]
    reading_bot.backend.script = lambda request: "Noted."
    if where == "itself":
        reply = await world.ask(world.ben, world.general, "Well?", **payload)
    else:
        shown = await world.say(world.add_member("Other", is_bot=True), world.general, **payload)
        if where == "replied to":
            reply = await world.ask(world.ben, world.general, "Well?", reply_to=shown)
        else:
            thread = world.add_thread(world.ben, world.general, start=shown)
            reply = await world.ask(world.ben, thread, "Well?")
    assert text in "\n".join(reading_bot.prompt).replace("\n> ", "\n")
    assert note in reply.content if note else reply.content == "Noted."


async def test_a_forwarded_file_is_read_and_outlasts_an_update(world, bot):
    bot.backend.script = lambda request: "Noted."
    original = await world.say(world.cho, world.general, files=[("a.txt", b"Minutes")])
    file = payloads.attachment(world.state, original.files[0])
    forward = await world.say(world.ben, world.dm(world.ben), **forwarding(attachments=[file]))
    await world.edit(forward, "")
    await world.say(world.ben, world.dm(world.ben), "Next")
    assert bot.prompt == ["[Attached file a.txt]\nMinutes", "Noted.", "Next"]


async def test_a_link_preview_that_comes_late_joins_the_context(world, bot):
    message = await world.mention(world.ben, world.general, "See this")
    message.embeds = [{"type": "article", "title": "Snow in Oslo"}]
    world.state.tell(world.general, "MESSAGE_UPDATE", payloads.message_event(world.state, message))
    await world.ask(world.ben, world.general, "Next")
    assert bot.prompt[0] == "See this\n[Embed] Snow in Oslo"


async def test_a_reply_to_a_stored_message_names_what_was_skipped_in_it(world, reading_bot):
    first = await world.mention(world.ben, world.general, "Look", files=[("cat.png", b"\x89PNG")])
    reply = await world.ask(world.cho, world.general, "What is on it?", reply_to=first)
    assert "Skipped cat.png" in reply.content


async def test_a_thread_may_begin_with_a_file_alone(world, reading_bot):
    start = await world.say(world.cho, world.general, files=[("a.txt", b"Minutes")])
    await world.ask(world.ben, world.add_thread(world.ben, world.general, start=start), "Well?")
    assert reading_bot.prompt == ["[Attached file a.txt]\nMinutes", "Well?"]


async def test_the_first_reply_in_a_thread_says_that_its_first_message_is_hidden(world, bot):
    start = await world.say(world.cho, world.general, "An idea")
    thread = world.add_thread(world.ben, world.general, start=start)
    await world.slash(world.ben, thread, "settings")
    first = await world.slash(world.ben, thread, "ask", prompt="Good?")
    assert "first message: that takes the Message Content Intent" in first.text
    assert "first message" not in (await world.ask(world.ben, thread, "Sure?")).content


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("gbk", "今天的会议改到下午三点，请大家准时参加。"),
        ("cp1251", "Встреча переносится на три часа, не опаздывайте."),
    ],
)
async def test_a_file_in_a_national_encoding_is_read(world, bot, encoding, text):
    await world.ask(world.ben, world.general, files=[("a.txt", text.encode(encoding))])
    assert bot.prompt == [f"[Attached file a.txt]\n{text}"]


@pytest.mark.parametrize("how", ["deleted", "hidden by an edit", "emptied", "its quote deleted"])
async def test_a_reply_leaves_the_context_with_its_question(world, bot, how):
    bot.backend.script = lambda request: f"Reply {len(bot.backend.requests)}"
    await world.mention(world.ben, world.general, "One")
    if how == "its quote deleted":
        quoted = await world.slash(world.ben, world.general, "help")
        await world.mention(world.ben, world.general, reply_to=quoted.original)
        await bot.app.chat.conversations.delete_messages([quoted.original.id])
    else:
        second = await world.mention(world.ben, world.general, "Two")
        if how == "deleted":
            await world.delete(second)
        else:
            await world.edit(second, world.bot.mention if how == "emptied" else "No mention")
    await world.ask(world.ben, world.general, "Three")
    assert bot.prompt == ["One", "Reply 1", "Three"]


async def test_a_reply_without_its_question_can_be_quoted_and_begin_a_thread(world, bot):
    long = "word " * 60 + "end"
    bot.backend.script = lambda request: long
    await world.ask(world.ben, world.general, "One")
    question = await world.mention(world.ben, world.general, "Two")
    (reply,) = world.replies_to(question)
    await world.delete(question)
    await world.say(world.ben, world.general, "Why?", reply_to=reply)
    assert bot.prompt == ["One", long, f"> Sampler wrote: {long}\n\nWhy?"]
    await world.ask(world.ben, world.add_thread(world.ben, world.general, start=reply), "Aside")
    assert bot.prompt == ["One", long, long, "Aside"]


async def test_a_replay_reads_what_the_reply_read_and_counts_only_what_is_deleted(world, bot):
    asked = [await world.mention(world.ben, world.general, text) for text in ("A", "B", "C")]
    await world.delete(asked[1])
    replay = await world.slash(world.ben, world.general, "replay")
    assert bot.prompt == ["A", "You said: A", "You said: B", "C"]
    assert "1 has been deleted since" in replay.text
    await world.ask(world.ben, world.general, "D")
    read = bot.prompt
    replay = await world.slash(world.ben, world.general, "replay")
    assert bot.prompt == read and "since" not in replay.text


async def test_a_forwarded_message_is_read(world, bot):
    await world.say(world.ben, world.dm(world.ben), **forwarding(content="Old news"))
    assert bot.prompt == ["Old news"]


async def test_text_files_are_read_in_the_encodings_that_people_save(world, bot):
    windows = TEXT.replace("\n", "\r\n")
    saved = [
        TEXT.encode(),
        TEXT.encode("utf-8-sig"),
        TEXT.replace("\n", "\r").encode(),
        windows.encode("cp1252"),
        windows.encode("utf-16"),
        windows.encode("utf-16-le"),
        codecs.BOM_UTF16_BE + TEXT.encode("utf-16-be"),
        TEXT.encode("utf-32"),
    ]
    await world.ask(world.ben, world.general, "Read", files=[("a.txt", data) for data in saved])
    assert bot.prompt == [f"[Attached file a.txt]\n{TEXT}\n\n" * len(saved) + "Read"]


@pytest.mark.parametrize("name", ["notes", "NOTES.TXT", "app.ts", "APP.TS", "logo.svg", "a.json"])
async def test_a_text_file_is_read_whatever_its_name(world, bot, name):
    await world.ask(world.ben, world.general, files=[(name, b"words")])
    assert bot.prompt == [f"[Attached file {name}]\nwords"]


async def test_everything_that_is_skipped_is_named(world, stopped_bot):
    await stopped_bot.start(attachment_bytes=100)
    world.faults.add("download", 404)
    files = [("gone.txt", b"x"), ("cat.png", b"\x89PNG"), ("tool.bin", bytes(range(32)))]
    files += [
        ("half.txt", b"a" * 60),
        ("rest.txt", b"b" * 60),
        ("ru.txt", "Привет".encode("cp1251")),
    ]
    sticker = {"id": "1", "name": "wave", "format_type": 1}
    reply = await world.ask(world.ben, world.general, "Go", files=files, sticker_items=[sticker])
    assert stopped_bot.prompt == [
        f"[Attached file half.txt]\n{'a' * 60}\n\n[Attached file ru.txt]\nПривет\n\nGo"
    ]
    assert [line for line in reply.content.splitlines() if line.startswith("-# ")] == [
        "-# Skipped gone.txt: it could not be downloaded.",
        "-# Skipped cat.png: I read only text files.",
        "-# Skipped tool.bin: it is not a text file.",
        "-# Skipped rest.txt: I read up to 100 bytes of files a message.",
        "-# Skipped a sticker: I read only text.",
    ]
    assert world.server.requests["download"] == 4


async def test_an_edit_changes_the_context_and_the_file(world, bot):
    bot.backend.script = lambda request: "Noted."
    message = await world.mention(
        world.ben, world.general, "PIN 4711", files=[("a.txt", b"swordfish")]
    )
    message.files.clear()
    await world.edit(message, f"{world.bot.mention} No PIN")
    await world.ask(world.ben, world.general, "Next")
    assert bot.prompt == ["No PIN", "Noted.", "Next"]
    assert b"PIN 4711" not in bot.stored_bytes and b"swordfish" not in bot.stored_bytes


async def test_an_edit_that_discord_hides_takes_the_old_text_out(world, bot):
    bot.backend.script = lambda request: "Noted."
    await world.edit(await world.mention(world.ben, world.general, "Secret"), "No mention now")
    await world.ask(world.ben, world.general, "Next")
    assert "Secret" not in bot.prompt


async def test_deleted_messages_leave_the_context_and_the_file(world, bot):
    bot.backend.script = lambda request: f"CommandResult {len(bot.backend.requests)}"
    asked = [await world.mention(world.ben, world.general, f"Question {n}") for n in (1, 2, 3)]
    slashed = await world.slash(world.ben, world.general, "ask", prompt="Question 4")
    await world.delete(asked[0], *world.replies_to(asked[0]))
    await world.delete(*world.replies_to(asked[1]))
    await world.delete(slashed.original)
    await world.ask(world.ben, world.general, "Next")
    assert bot.prompt == ["Question 2", "Question 3", "CommandResult 3", "Next"]
    for gone in (b"Question 1", b"CommandResult 1", b"CommandResult 2", b"Question 4"):
        assert gone not in bot.stored_bytes


async def test_deleting_the_question_stops_its_reply(world, bot, gate):
    question = await world.mention(world.ben, world.general, "Hello", wait=False)
    (reply,) = await until(lambda: world.general.from_bot)
    await world.delete(question)
    assert "message was deleted" in reply.content and not reply.buttons


async def test_deleting_a_reply_while_it_is_written_ends_it_quietly(world, bot, gate):
    await world.mention(world.ben, world.general, "Hello", wait=False)
    await world.delete(await bot.first_message(world.general))
    assert not world.general.from_bot
