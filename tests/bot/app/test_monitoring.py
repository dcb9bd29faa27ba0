import asyncio
import os
import signal
import socket

import aiohttp
import pytest
from prometheus_client.parser import text_string_to_metric_families

from samplecord.bot.app.assembly import open_app
from samplecord.bot.app.monitoring import serve_monitoring
from samplecord.config.loader import ConfigError, ConfigSources
from samplecord.config.schema import Config
from samplecord.model.events import Failed
from support.replies import eventually
from support.scripted import ScriptedBackend, running_app
from support.terminal import Typist


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


async def get(port, path):
    url = f"http://127.0.0.1:{port}{path}"
    async with aiohttp.ClientSession() as session, session.get(url) as response:
        return response.status, await response.text()


async def scrape(port):
    families = text_string_to_metric_families((await get(port, "/metrics"))[1])
    samples = (sample for family in families for sample in family.samples)
    return {sample.name.removeprefix("samplecord_"): sample.value for sample in samples}


async def test_the_queue_and_failures_are_counted(tmp_path, port):
    gate = asyncio.Event()
    backend = ScriptedBackend(lambda request: [gate, Failed("No.")])
    async with (
        running_app(tmp_path, backend, metrics_port=port) as app,
        serve_monitoring(app),
    ):
        asking = asyncio.gather(*(Typist(app).refusal("hi") for _ in range(3)))
        await eventually(lambda: app.generator.queue.waiting == 2)
        during = await scrape(port)
        assert (during["queue_depth"], during["replies_running"]) == (2, 1)
        assert "queue: 2 waiting, 1 running" in await Typist(app).command("/status")
        gate.set()
        await asking
        after = await scrape(port)
        assert (after["queue_depth"], after["failures_total"]) == (0, 3)


async def test_going_on_with_a_reply_is_no_first_token(tmp_path, port):
    async with (
        running_app(tmp_path, metrics_port=port, max_tokens=1) as app,
        serve_monitoring(app),
    ):
        for line in ("hi", "/continue"):
            await Typist(app).say(line)
        counted = await scrape(port)
    assert counted["time_to_first_token_seconds_count"] == 1
    assert counted["generated_tokens_total"] == 2


async def test_a_real_worker_shows_its_speed_cache_and_restarts(tmp_path, tiny_folder, port):
    config = Config(model=tiny_folder, data_dir=tmp_path, metrics_port=port, max_tokens=40)
    async with open_app(ConfigSources(), config, "terminal") as app:
        assert (await get(port, "/health"))[0] == 503
        app.is_connected = lambda: True
        assert (await get(port, "/health"))[0] == 200
        lines = [await Typist(app).line(text) for text in ("one", "two")]
        counted = await scrape(port)
        assert counted["generated_tokens_total"] == sum(len(one["token_ids"]) for one in lines)
        assert counted["cached_tokens_total"] == lines[1]["cached_tokens"] > 0
        assert counted["time_to_first_token_seconds_count"] == 2
        assert counted["tokens_per_second"] > 0

        backend = app.generator.models.loaded(app.generator.models.default)
        os.kill(backend.worker_pid, signal.SIGKILL)
        await eventually(lambda: "restarts: 1" in "\n".join(app.generator.metrics.summary()))
        status, body = await get(port, "/health")
        assert (status, '"model": false' in body) == (503, True)


async def test_a_port_in_use_is_explained(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        async with running_app(tmp_path, metrics_port=taken.getsockname()[1]) as app:
            with pytest.raises(ConfigError, match="Change metrics_port"):
                async with serve_monitoring(app):
                    pass
