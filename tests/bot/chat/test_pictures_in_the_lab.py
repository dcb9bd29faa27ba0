"""The lab on a reply to a picture, with a tiny random vision model in a real worker."""

from pathlib import Path

import pytest

from samplecord.config.options import ModelOptions
from samplecord.model.worker.supervisor import LocalBackend
from support.pictures import noise, save_tiny_vision_model, saved
from support.scripted import Borrowed

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
async def seeing(tmp_path_factory, registry):
    folder = tmp_path_factory.mktemp("vision")
    save_tiny_vision_model(folder)
    backend = LocalBackend(ModelOptions(model=str(folder), device="cpu"), registry.sources)
    await backend.start()
    yield backend
    await backend.close()


@pytest.fixture
def backend(seeing):
    return Borrowed(seeing)


async def ask_about(you, seed):
    Path("shown.png").write_bytes(saved(noise(seed)))
    for line in (f"/channel {seed}", "/setmaxtokens 8", "/setseed 1", "/attach shown.png"):
        await you.command(line)
    return await you.line("What is it?")


async def test_each_channels_reply_is_explained_and_replayed_with_its_own_picture(you, capsys):
    count = len((await ask_about(you, 1))["token_ids"])
    first = await you.explained(0)
    await ask_about(you, 2)
    assert await you.explained(0) != first
    await you.command("/channel 1")
    await you.say("And now?")
    assert "<image>What is it?" in await you.command("/context")
    await you.line("/replay #2")
    assert f"the same {count} tokens." in capsys.readouterr().err


async def test_a_comparison_has_the_last_picture_or_the_attached_one(you, seeing, monkeypatch):
    await ask_about(you, 1)
    asked, generate = [], seeing.generate
    monkeypatch.setattr(
        seeing, "generate", lambda *given: asked.append(given[0]) or generate(*given)
    )
    await you.command("/compare greedy | top_k(5)")
    Path("other.png").write_bytes(saved(noise(2)))
    await you.command("/attach other.png")
    await you.command("/compare greedy | top_k(5) And this?")
    shown = [request.messages[0].pictures[0].open().tobytes() for request in asked]
    assert shown == [noise(seed).tobytes() for seed in (1, 1, 2, 2)]
