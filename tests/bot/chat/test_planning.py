"""What a reply is asked with, and that it is asked the same again."""

import dataclasses

import pytest

from samplecord.config.storage.turn import Turn
from samplecord.model.events import Reasoning, Started
from samplecord.model.prompt.marks import Marks
from samplecord.model.prompt.template import PromptBuilder
from support.models import family_tokenizer
from support.scripted import ScriptedBackend
from support.storage import link_messages

TEMPLATE = "{{ strftime_now('%F') }}{% for m in messages %}|{{ m.content }}{% endfor %}"
ESSAY = "Cats sleep a lot. " * 20 + "The end."


class PromptingBackend(ScriptedBackend):
    """Builds real prompts, with a token for each character, and answers from the script."""

    def __init__(self):
        super().__init__(lambda request: "Yes", context_tokens=600)
        self.builder = PromptBuilder(family_tokenizer(TEMPLATE), 600, {}, Marks())
        self.prompts = []

    async def generate(self, request, stop):
        self.prompts.append(prompt := self.builder.build(request))
        started = Started(prompt.ids, prompt.start, request.max_tokens, prompt.whole_quotes)
        async for event in super().generate(request, stop):
            yield started if isinstance(event, Started) else event


@pytest.fixture
def backend():
    return PromptingBackend()


async def last_reply(app, you):
    return await app.storage.turns.last_reply(you.terminal._caller.location.conversation)


async def reply_to_an_essay(app, you, backend, text, between=()):
    await you.command("/setmaxtokens 100")
    backend.script = lambda request: ESSAY
    await you.say("word " * 60)
    essay = await last_reply(app, you)
    await link_messages(app, essay.id, [7])
    backend.script = lambda request: "Yes"
    for line in between:
        await you.say(line)
    question = Turn(role="user", author=essay.author, speaker="You", text=text)
    caller = await app.chat.gate.admit(you.terminal._caller)
    quote = dataclasses.replace(essay, message_ids=(7,))
    reply = await app.chat.replies.answer(caller, question, quote)
    await reply.done.wait()
    return reply


@pytest.mark.parametrize("between", [[], ["Thanks"]])
async def test_a_reply_to_a_trimmed_message_quotes_all_of_it(app, you, backend, between):
    await reply_to_an_essay(app, you, backend, "Summarise this", between)
    first = backend.prompts[-1]
    assert first.start > 1 and first.text.endswith(f"wrote: {ESSAY}\n\nSummarise this")
    await you.say("/replay")
    assert backend.prompts[-1].ids == first.ids


async def test_a_quote_that_cannot_fit_is_named_in_a_note(app, you, backend):
    reply = await reply_to_an_essay(app, you, backend, "Summarise this. " * 20, ["Thanks"])
    first = backend.prompts[-1]
    assert reply.notes == ["The quoted message is too long for the model to see all of it."]
    await you.say("/replay")
    assert backend.prompts[-1].ids == first.ids


async def test_a_record_without_the_newer_fields_keeps_its_short_quote_and_date(app, you, backend):
    turn = (await reply_to_an_essay(app, you, backend, "Summarise this")).turn
    record = dataclasses.replace(turn.record, whole_quotes=False, asked_at="")
    await app.storage.turns.finish(dataclasses.replace(turn, record=record))
    await you.say("/replay")
    assert backend.prompts[-1].text == f"{turn.record.asked_at[:10]}|Summarise this"


@pytest.mark.parametrize("again", ["/replay", "/continue"])
async def test_a_reply_keeps_its_date_and_thinking(app, you, backend, again):
    backend.script = lambda request: "one two three"
    await you.command("/setmaxtokens 2")
    await you.command("/setthinking off")
    await you.say("Hi")
    turn = await last_reply(app, you)
    assert turn.record.asked_at == backend.requests[0].asked_at != ""
    record = dataclasses.replace(turn.record, asked_at="2024-02-29T23:59:00+00:00")
    await app.storage.turns.finish(dataclasses.replace(turn, record=record))
    await you.command("/setthinking on")
    await you.say(again)
    assert (backend.prompts[-1].text, backend.requests[-1].thinking) == ("2024-02-29|Hi", False)


async def test_thinking_comes_from_the_channel_then_the_server_then_the_config(
    you, backend, configure
):
    await you.say("Hi")
    configure(thinking=False)
    await you.say("Hi")
    for line in ("/server set thinking on", "/setthinking off", "/unset thinking"):
        await you.command(line)
        await you.say("Hi")
    assert [asked.thinking for asked in backend.requests] == [None, False, True, False, True]
    assert "on, off or default" in await you.refusal("/setthinking hard")


async def test_commands_say_what_a_setting_will_not_do(you, backend):
    assert await you.command("/setthinking on") == "Set thinking to on."
    backend.info = dataclasses.replace(backend.info, thinking_choices=(False,))
    assert "no switch" in await you.command("/setthinking on")
    assert "no switch" not in await you.command("/setthinking off")
    assert "whole conversation again" in await you.command("/setsystem It is {time}.")
    assert "whole conversation again" not in await you.command("/setsystem It is {date}.")


async def test_a_reply_that_only_reasoned_says_what_to_do(you, backend, capsys):
    backend.script = lambda request: [Reasoning("Hm")]
    await you.say("Hi")
    assert "/setthinking off" in capsys.readouterr().err
