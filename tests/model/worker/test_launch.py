"""The worker that is launched while the bot still imports its libraries."""

import psutil
import pytest

from samplecord.model.worker import launch

pytestmark = pytest.mark.slow


def children():
    return {child.pid for child in psutil.Process().children()}


async def test_the_early_worker_is_used_once_and_gets_no_secret_but_the_hub_s(monkeypatch):
    secrets = {"DISCORD_TOKEN", "BIG_KEY", "HF_TOKEN"}
    for name in secrets:
        monkeypatch.setenv(name, "hush")
    await launch.launch_early(secrets)
    running = children()
    first, second = await launch.launch(launch.WORKER), await launch.launch(launch.WORKER)
    try:
        assert first.pid in running and second.pid not in running
        assert secrets & psutil.Process(first.pid).environ().keys() == {"HF_TOKEN"}
    finally:
        await launch.kill(first)
        await launch.kill(second)


async def test_an_early_worker_that_nothing_needed_is_ended():
    before = children()
    await launch.launch_early(())
    (worker,) = children() - before
    await launch.end_early()
    assert worker not in children()
