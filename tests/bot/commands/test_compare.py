"""/compare on a remote server, which gives only text. test_replay.py has it on the real model."""

import pytest

from samplecord.bot.app.assembly import open_app
from samplecord.config.loader import ConfigSources
from support.chat_server import chat_server, saying
from support.replies import TRICK_STEPS
from support.terminal import Typist


@pytest.fixture
async def server():
    async with chat_server() as server:
        yield server


@pytest.fixture
async def you(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = f'[models.big]\nmodel = "big"\nurl = "{server.url}"'
    (tmp_path / "samplecord.toml").write_text(f'model = "big"\ndata_dir = "data"\n{table}')
    config = ConfigSources({"plugins": [TRICK_STEPS]}).load()
    async with open_app(ConfigSources(), config, "terminal") as app:
        yield Typist(app)


@pytest.mark.parametrize(
    "values",
    [
        "temperature=0.3,1,1.7",
        "temperature = 0.3, 1, 1.7",
        "ｔｅｍｐｅｒａｔｕｒｅ＝０．３，１、１。７",
        "1.value=0.3:1.7:0.7",
    ],
)
async def test_one_parameter_is_varied_and_the_rest_stay(you, server, values):
    replies = ["如果你想去，就去。", "如果你不想，\n就算了。", "如果你想去，就去。"]
    server.script = list(map(saying, replies))
    await you.command("/pipeline set temperature(0.5) -> top_p(0.6)")
    text = await you.command(f"/compare {values} 去吗？")
    assert [body["temperature"] for body in server.bodies] == [0.3, 1, 1.7]
    assert len({(body["seed"], body["top_p"]) for body in server.bodies}) == 1
    assert all(body["messages"][-1]["content"] == "去吗？" for body in server.bodies)
    assert all(f"\n{reply}\n" in text for reply in replies)
    assert "B parts from A after “如果你”. C is the same as A." in text
    assert "A: temperature=0.3" in text and "log-probability" not in text
    assert "temperature(1.7) -> top_p(0.6)" in await you.command("/adopt ｃ")


async def test_it_says_why_the_values_can_change_nothing(you, server):
    server.script = [saying("Hi")] * 4
    assert "top_k is left out" in await you.command("/compare top_k=1,5 Hello")
    await you.command("/settemp 0")
    assert "Greedy is on" in await you.command("/compare temperature=1,2 Hello")


async def test_full_width_bars_part_pipelines(you, server):
    server.script = [saying("One"), saying("")]
    text = await you.command("／compare ｐｒｅｃｉｓｅ ｜ top_p（０．５） Hello")
    assert [body["top_p"] for body in server.bodies] == [0.8, 0.5]
    assert "A: precise" in text and "reply was empty" in text


@pytest.mark.parametrize(
    ("values", "problem"),
    [
        ("temperature=1", "two to four values"),
        ("temperature=1,1", "two to four values"),
        ("temperature=1,2,3,4,5", "4 values"),
        ("temperature=1,,2", "4 values"),
        ("temperature=1,hot", "must be a number"),
        ("temp=1,2", "Did you mean temperature?"),
        ("top_k.size=1,2", "It takes k"),
        ("multinomial=1,2", "no parameter to vary"),
        ("temperature=1 | greedy", "Write temperature(1)."),
    ],
)
async def test_bad_values_are_refused_before_any_reply(you, server, values, problem):
    assert problem in await you.refusal(f"/compare {values} Hello")
    assert not server.bodies
