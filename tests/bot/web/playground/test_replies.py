"""Replies from the real model, with the terminal and /explain as the oracle."""

import pytest

from support.scripted import Borrowed, running_app
from support.terminal import Typist

QUESTION = "Tell me about a cat."
STATEFUL = "dry(0.8, allowed_length=1) -> temperature(1.2) -> xtc(0.5) -> mirostat(4.0)"
RECIPE = {
    "messages": [{"role": "user", "text": QUESTION}],
    "pipeline": "temperature(0.8) -> top_k(20) -> multinomial",
    "seed": "7",
    "max_tokens": 10,
}


@pytest.fixture
async def app(tmp_path, worker, registry):
    async with running_app(tmp_path, Borrowed(worker), registry=registry, max_tokens=10) as app:
        yield app


class Reply:
    """A stream's events, put together as the page does."""

    def __init__(self, recipe, events):
        self.recipe, self.events, self.end = recipe, events, events[-1]
        assert self.end.get("type") == "finished", self.end
        self.tokens = list(
            {e["token"]["index"]: e["token"] for e in events if "token" in e}.values()
        )
        self.ids = [token["id"] for token in self.tokens]
        self.text = "".join(event["text"] for event in events if event["type"] == "text")

    def trying(self, **changes):
        return self.recipe | {"token_ids": self.ids, "route": self.end["route"]} | changes


async def write(client, **changes):
    return Reply(RECIPE | changes, await client.events("/playground/reply", RECIPE | changes))


@pytest.mark.parametrize("pipeline", [STATEFUL, 'ban_phrases(["cat"]) -> top_k(5)'])
async def test_the_tokens_are_the_terminals_and_the_figures_those_of_explain(app, client, pipeline):
    you = Typist(app)
    await you.command(f"/pipeline set {pipeline}")
    await you.command("/setseed 7")
    said = await you.line(QUESTION)
    reply = await write(client, pipeline=pipeline)
    assert (reply.ids, reply.text) == (said["token_ids"], said["text"])
    for token in reply.tokens:
        explained = await you.explained(token["index"])
        assert [(row["label"], row["figures"]) for row in token["rows"]] == explained


async def test_other_steps_on_kept_logits_foretell_what_the_model_then_writes(client):
    reply, other = await write(client), await write(client, pipeline=STATEFUL)
    change = await client.json("/playground/first-change", reply.trying(pipeline=STATEFUL))
    index = change["token"]["index"]
    assert reply.ids[:index] == other.ids[:index] and reply.ids[index] != other.ids[index]

    redrawn = await client.json("/playground/redraw", reply.trying(pipeline=STATEFUL, index=index))
    drawn = [
        next((row["id"], row["figures"]) for row in token["rows"] if row["mark"] == "drawn")
        for token in (redrawn["token"], change["token"], other.tokens[index])
    ]
    assert drawn[0] == drawn[1] == drawn[2]
    assert (await client.json("/playground/first-change", reply.trying()))["token"] is None


async def test_a_branch_is_the_one_that_the_terminal_makes(app, client):
    you = Typist(app)
    await you.command(f"/pipeline set {RECIPE['pipeline']}")
    await you.command("/setseed 7")
    await you.say(QUESTION)
    branched = await you.line("/branch 3 4")
    reply = await write(client)
    choice = {"prefix": reply.ids[:2], "candidate": reply.tokens[2]["rows"][3]["id"]}
    branch = await write(client, **choice, route=reply.end["route"], max_tokens=7)
    assert branch.ids == branched["token_ids"]


async def test_typed_text_in_pieces_of_characters_is_shown_whole(client):
    reply = await write(client, messages=[], prompt="She said", typed=" 猫!", max_tokens=1)
    typed = reply.tokens[:-1]
    assert reply.text.startswith(" 猫!") and "".join(token["piece"] for token in typed) == " 猫!"
    assert all(token["decision"].startswith("You chose") for token in typed)
    completing = next(token for token in typed if "猫" in token["piece"])
    asked = reply.trying(index=completing["index"], pending=completing["pending"])
    assert "猫" in (await client.json("/playground/redraw", asked))["token"]["label"]


async def test_a_beams_tokens_are_kept_and_not_drawn(client):
    reply = await write(client, pipeline="beam_search(2)", max_tokens=3)
    assert all(token["decision"].startswith("The step beam_search kept") for token in reply.tokens)
    assert "Replies that lost" in reply.end["summary"]["sections"][0]["title"]


async def test_a_failing_step_ends_the_stream_with_its_name(client):
    recipe = RECIPE | {"pipeline": 'misbehave("raise")'}
    *_, last = await client.events("/playground/reply", recipe)
    assert "misbehave" in last["error"]["message"] and last["error"]["code"] == "step_failed"
