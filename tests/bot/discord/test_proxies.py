"""Messages that PluralKit or Tupperbox replace, bridges, and loops between bots."""

import json

import pytest

from samplecord.bot.discord import bridges, proxies
from support.discord_server.entities import User

PLURALKIT = User("PluralKit", is_bot=True, id=466378653216014359)
TUPPERBOX = User("Tupperbox", is_bot=True, id=431544605209788416)


@pytest.fixture(autouse=True)
def patient(world, monkeypatch):
    """Each wait ends with the event that it waits for, however slow the machine is."""
    monkeypatch.setattr(proxies, "HOLD_SECONDS", 60)


async def proxy(world, user, text, name="Kit", by=PLURALKIT, copy=None, embeds=(), **options):
    """Write a message with a proxy's tag, and replace it. Returns the copy."""
    original = await world.say(user, world.general, f"k: {text}", wait=False, **options)
    text = text if copy is None else copy
    files = options.get("files", ())
    posted = await world.relay(
        by, world.general, name, text, files=files, embeds=embeds, wait=False
    )
    await world.delete(original)
    return posted


async def known_proxy_user(world, user):
    await proxy(world, user, f"{world.bot.mention} First")
    await world.slash(world.ana, world.general, "reset")


def new_since(world, message):
    return [later for later in world.general.from_bot if later.id > message.id]


@pytest.mark.parametrize("intent", [False, True])
@pytest.mark.parametrize("by", [PLURALKIT, TUPPERBOX])
async def test_each_proxied_message_gets_one_answer(world, stopped_bot, by, intent):
    world.state.content_intent, bot = intent, stopped_bot
    bot.backend.script = lambda request: "Hello."
    await bot.start()
    await proxy(world, world.ben, f"{world.bot.mention} One", by=by)
    second = await proxy(world, world.ben, f"{world.bot.mention} Two", "Fox", by)
    assert [message.content for message in world.general.from_bot] == ["Hello."] * 2
    assert len(world.replies_to(second)) == 1 and bot.prompt == ["One", "Hello.", "Two"]
    one, _, two = bot.backend.requests[-1].messages
    assert (one.speaker, two.speaker) == ("Kit", "Fox") and one.author != two.author


async def test_a_slow_proxy_gets_no_second_answer(world, bot):
    original = await world.mention(world.ben, world.general, "Hi")
    copy = await world.relay(PLURALKIT, world.general, "Kit", original.content)
    await world.delete(original)
    assert len(world.general.from_bot) == 1
    turn = await bot.app.storage.turns.by_message(f"channel:{world.general.id}", copy.id)
    assert (turn.speaker, turn.author) == ("Kit", f"user:{world.ben.id}")


async def test_the_deletion_may_come_before_the_copy(world, bot, gate, monkeypatch):
    monkeypatch.setattr(proxies, "COPY_SECONDS", 60)
    original = await world.mention(world.ben, world.general, "Hi", wait=False)
    message = await bot.first_message(world.general)
    await world.delete(original, wait=False)
    await world.relay(TUPPERBOX, world.general, "Kit", original.content, wait=False)
    gate.set()
    await bot.settle()
    assert world.general.from_bot == [message] and message.content == "Before after"


async def test_a_proxy_users_own_message_is_answered_after_the_wait(world, bot, monkeypatch):
    await known_proxy_user(world, world.ben)
    monkeypatch.setattr(proxies, "HOLD_SECONDS", 0.01)
    await world.ask(world.ben, world.general, "As myself")
    assert bot.prompt[-1] == "As myself"


@pytest.mark.parametrize("intent", [False, True])
@pytest.mark.parametrize("by", [PLURALKIT, TUPPERBOX])
async def test_a_proxied_reply_is_read_without_the_proxys_quote(world, stopped_bot, by, intent):
    world.state.content_intent, bot = intent, stopped_bot
    await bot.start()
    await proxy(world, world.ben, f"{world.bot.mention} Hi")
    (answer,) = world.general.from_bot
    ways = {
        PLURALKIT: {"embeds": [{"type": "rich", "description": f"[Reply to:]({answer.link})"}]},
        TUPPERBOX: {"copy": f"> [Reply to]({answer.link}) @Sampler\n> Something\nWhy?"},
    }
    copy = await proxy(world, world.ben, "Why?", by=by, reply_to=answer, **ways[by])
    # Without the intent the copy is blank, and the original's text is all that there is.
    assert len(world.replies_to(copy)) == 1 and bot.prompt[-1] == ("Why?" if intent else "k: Why?")


async def test_edits_deletions_and_forgetme_reach_a_proxied_message(world, reading_bot):
    bot, ask = reading_bot, f"{world.bot.mention} "
    edited = await proxy(world, world.ben, ask + "Typo", files=[("a.txt", b"Notes")])
    deleted = await proxy(world, world.ben, ask + "Regret")
    await world.edit(edited, ask + "Mended")
    await world.delete(deleted)
    export = json.loads((await world.slash(world.ben, world.general, "export")).files[0].data)
    (entry,) = [entry for entry in export if entry["role"] == "user"]
    assert (entry["speaker"], entry["text"], len(entry["attachments"])) == ("Kit", "Mended", 1)
    await world.slash(world.ben, world.general, "forgetme")
    assert b"Mended" not in bot.stored_bytes


async def test_one_message_for_two_names_gets_one_answer(world, reading_bot):
    await known_proxy_user(world, world.ben)
    lines = [f"{world.bot.mention} Open up", "Please"]
    original = await world.say(world.ben, world.general, "k: {}\nf: {}".format(*lines), wait=False)
    for name, line in zip(("Kit", "Fox"), lines, strict=True):
        await world.relay(TUPPERBOX, world.general, name, line, wait=False)
    await world.delete(original)
    assert len(new_since(world, original)) == 1 and reading_bot.prompt[-1] == "Open up\nPlease"


@pytest.mark.parametrize("by_role", [False, True])
async def test_a_proxy_gets_nobody_past_a_block(world, reading_bot, by_role):
    world.guild.members[world.cho].append(muted := world.add_role("Muted"))
    target = muted if by_role else world.cho
    await world.slash(world.ana, world.general, "access block", target=target.mention)
    await world.slash(world.ana, world.general, "group", value=True)
    for _ in range(2):
        await proxy(world, world.cho, f"{world.bot.mention} Let me in", "Ben")
    await world.relay(PLURALKIT, world.general, "Ben", f"{world.bot.mention} Let me in")
    assert not reading_bot.backend.requests and b"Let me in" not in reading_bot.stored_bytes


async def test_a_blocked_persons_copy_does_not_pass_for_someone_elses(world, reading_bot):
    await known_proxy_user(world, world.ben)
    await world.slash(world.ana, world.general, "access block", target=world.cho.mention)
    text = f"{world.bot.mention} The same"
    blocked = await world.say(world.cho, world.general, f"c: {text}", wait=False)
    allowed = await world.say(world.ben, world.general, f"k: {text}", wait=False)
    await world.relay(PLURALKIT, world.general, "Intruder", text, wait=False)
    await world.delete(allowed)
    await world.delete(blocked)
    assert b"Intruder" not in reading_bot.stored_bytes


async def test_a_refusal_is_not_repeated_for_the_copy(world, stopped_bot):
    await stopped_bot.start(requests_per_minute=1)
    await world.ask(world.ben, world.general, "Hi")
    await proxy(world, world.ben, f"{world.bot.mention} Again")
    assert ["limit" in message.content for message in world.general.from_bot] == [False, True]


async def test_in_group_mode_only_the_copy_is_kept(world, reading_bot):
    await world.slash(world.ana, world.general, "group", value=True)
    await proxy(world, world.ben, "I open the door")
    original = await world.say(world.cho, world.general, "((I follow))", wait=False)
    await world.relay(TUPPERBOX, world.general, "Fox", "I follow", wait=False)
    await world.delete(original)
    await world.ask(world.ana, world.general, "And then?")
    said = [(m.speaker, m.text) for m in reading_bot.backend.requests[-1].messages]
    assert said == [("Kit", "I open the door"), ("Fox", "I follow"), ("Ana", "And then?")]


@pytest.fixture
async def bridge(world, reading_bot):
    bridge = world.add_member("Bridge", is_bot=True)
    shown = await world.slash(world.ana, world.general, "access bridge", target=bridge.mention)
    assert f"Bridges: {bridge.mention}" in shown.text
    return bridge


async def test_only_a_named_bridge_is_answered(world, reading_bot, bridge):
    hello, other = f"{world.bot.mention} Hi", world.add_member("Other", is_bot=True)
    await world.say(other, world.general, hello)
    await world.relay(other, world.general, "Dana", hello)
    await world.relay(world.ana, world.general, "Dana", hello)
    assert not reading_bot.backend.requests
    await world.ask(bridge, world.general, "Hi")
    assert world.replies_to(await world.relay(bridge, world.general, "Dana", hello))
    assert reading_bot.backend.requests[-1].messages[-1].speaker == "Dana"
    for command in ("access block", "access clear"):
        await world.slash(world.ana, world.general, command, target=bridge.mention)
        assert not world.replies_to(await world.relay(bridge, world.general, "Dana", hello))


async def test_a_webhook_that_no_bot_owns_is_named_by_its_id(world, reading_bot):
    webhook = world.add_webhook(world.general, world.ana)
    await world.slash(world.ana, world.general, "access bridge", target=str(webhook.id))
    message = await world.relay(world.ana, world.general, "Dana", f"{world.bot.mention} Hi")
    assert world.replies_to(message)


async def test_neither_a_proxy_nor_the_bot_itself_becomes_a_bridge(world, reading_bot):
    for target in (PLURALKIT, world.bot):
        await world.slash(world.ana, world.general, "access bridge", target=str(target.id))
    await world.slash(world.ana, world.general, "listen", value=True)
    await world.relay(PLURALKIT, world.general, "Kit", "Hi")
    await world.relay(world.bot, world.general, "Mira", "Hi")
    assert not reading_bot.backend.requests


@pytest.mark.parametrize("text", ["And you?", ""])
async def test_two_bots_do_not_loop(world, reading_bot, bridge, text, monkeypatch):
    """The other bot answers all that it gets, refusals too, and however slowly."""
    monkeypatch.setattr(bridges, "QUIET_SECONDS", 0)
    answers = []
    while replies := world.replies_to(await world.mention(bridge, world.general, text)):
        answers += replies
        assert len(answers) <= bridges.MOST_IN_A_ROW
    assert "in a row" in answers[-1].content and "in a row" not in answers[-2].content
    await world.ask(bridge, world.general, "A person behind the bridge writes again")


async def test_a_person_ends_the_pause(world, reading_bot, bridge, monkeypatch):
    monkeypatch.setattr(bridges, "MOST_IN_A_ROW", 1)
    sent = [await world.mention(bridge, world.general, "Hi") for _ in range(3)]
    assert [len(world.replies_to(message)) for message in sent] == [1, 0, 0]
    await world.say(world.ben, world.general, "Hello all")
    await world.ask(bridge, world.general, "Hi")
