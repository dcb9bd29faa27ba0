import asyncio
import re
import signal
import socket

import pytest
from aiohttp.test_utils import unused_port

from samplecord.bot.web.server import Address, listen
from samplecord.config.loader import ConfigError, ConfigSources
from support.chat_server import HANG, chat_server, delta, saying
from support.discord_process import bot_process
from support.web import WebClient, read_events

CHAT = "/v1/chat/completions"
HELLO = {"messages": [{"role": "user", "content": "Hello"}]}


def test_a_port_in_use_is_one_clear_line():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(ConfigError, match=f"127.0.0.1:{port} .*in use.* --port"):
            listen("127.0.0.1", port)


def test_only_a_made_up_key_is_shown():
    assert "http://here/#key=abc\n" in Address("http://here", "abc", True).announcement()
    assert "abc" not in Address("http://here", "abc", False).announcement()


@pytest.mark.parametrize(
    ("line", "remedy"),
    [
        ('api_key = "abc"', "belongs in .env"),
        ('web_allowed_hosts = ["http://bot.example"]', "no scheme or port"),
        ('web_allowed_origins = ["localhost:3000"]', "http://localhost:3000"),
    ],
)
def test_a_mistake_in_the_config_says_what_to_write(tmp_path, monkeypatch, line, remedy):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "samplecord.toml").write_text(line)
    with pytest.raises(ConfigError, match=remedy):
        ConfigSources().load()


@pytest.mark.slow
async def test_inside_the_discord_bot_the_web_shares_its_model_and_queue(world, tmp_path):
    async with chat_server() as model:
        (tmp_path / "samplecord.toml").write_text(
            f'model = "big"\nweb_port = {unused_port()}\nshutdown_seconds = 0\n'
            f'[models.big]\nmodel = "big"\nurl = "{model.url}"\nparallel_replies = 1\n'
        )
        model.script = [[delta(content="For the web"), HANG], saying("For Discord")]
        async with bot_process(world, tmp_path) as bot:
            await bot.until(lambda: world.gateway.is_connected)
            client = WebClient(*re.search(r"(http://\S+)/#key=(\S+)", bot.output).groups())
            stream = await client.post(CHAT, json=HELLO | {"stream": True})
            events = read_events(stream)
            _, first = await anext(events), await anext(events)
            assert first["choices"][0]["delta"]["content"] == "For the web"

            # The web has the model's one place, until its client goes away.
            question = await world.mention(world.ben, world.general, "Hi", wait=False)
            (reply,) = await bot.until(lambda: world.replies_to(question))
            assert "in line" in reply.content and len(model.bodies) == 1
            stream.close()
            await asyncio.wait_for(model.hung_up.wait(), 60)
            await bot.until(lambda: "For Discord" in reply.content)

            answer = await client.json(CHAT, HELLO)
            assert answer["choices"][0]["message"]["content"] == "Hello"
            assert "top_k is left out" in " ".join(answer["limitations"])
            assert answer["usage"]["completion_tokens"] == 77
            refused = await client.json("/v1/completions", {"prompt": "Hi"}, status=400)
            assert "local or Ray model" in refused["error"]["message"]
            await client.aclose()
            bot.process.send_signal(signal.SIGTERM)
            assert await bot.process.wait() == 0
    assert bot.output.count(client.key) == 1 and "Traceback" not in bot.output
