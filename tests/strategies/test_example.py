"""The example package's steps, and the listings in the guide."""

import asyncio
import collections
import math
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from samplecord.config.options import ModelOptions
from samplecord.model.worker.supervisor import LocalBackend
from samplecord.strategies import Registry
from samplecord.strategies.pipeline import editing
from samplecord.strategies.pipeline.lint import advise
from support.models import SMOL

EXAMPLE = Path(__file__).parents[2] / "examples" / "wordplay"
CODE = EXAMPLE / "samplecord_wordplay.py"
GUIDE = EXAMPLE.parents[1] / "docs" / "plugins.md"


@pytest.fixture(scope="module")
def wordplay():
    return Registry.discover([CODE])


def babble(wordplay, vocabulary, text):
    """Eighty tokens from random logits, with some past the tokenizer's last id."""
    sampler = wordplay.parse(text).start(seed=1, vocabulary=vocabulary)
    logits = torch.randn(len(vocabulary) + 5000, generator=torch.Generator().manual_seed(0))
    assert sampler.probabilities(logits)[min(vocabulary.end_ids)] > 0
    return vocabulary.decode([sampler.sample(logits) for _ in range(80)])


@pytest.mark.parametrize(
    ("text", "kept"), [("cliff", 4), ("cliff(3)", 2), ("top_k(1) -> cliff", 1)]
)
def test_cliff(wordplay, text, kept):
    logits = torch.tensor([5, 4.5, 2, 1.9, -3])
    probabilities = wordplay.parse(text).start().probabilities(logits)
    assert probabilities.nonzero().flatten().tolist() == list(range(kept))


@pytest.mark.slow
def test_lipogram(wordplay, vocabulary):
    assert set("eEtT") <= set(babble(wordplay, vocabulary, "multinomial"))
    assert set("eEtT").isdisjoint(babble(wordplay, vocabulary, 'lipogram("eT")'))


@pytest.mark.slow
def test_acrostic(wordplay, vocabulary):
    text = babble(wordplay, vocabulary, 'acrostic("Cat")')
    words = re.findall(r"[^\W\d_]+", text)
    initials = "".join(word[0] for word in words).lower()
    assert len(words) > 9 and initials == ("cat" * 80)[: len(words)], text


def test_the_word_games_go_first_and_are_told_to_stay_before_a_cut(wordplay):
    added = editing.add(
        wordplay.parse("temperature(2) -> cliff"), *wordplay.build_steps("lipogram")
    )
    assert added.steps[0].name == "lipogram"
    assert "acrostic comes after cliff" in advise(wordplay.parse('cliff -> acrostic("s")'))[0]


def test_best_of_two_takes_the_rarer_token_only_when_both_draws_do(wordplay):
    sampler, logits = wordplay.parse("best_of(2)").start(seed=1), torch.tensor([0.4, 0.6]).log()
    counts = collections.Counter(sampler.sample(logits) for _ in range(1500))
    assert counts[0] / 1500 == pytest.approx(0.4**2, abs=0.03)


@pytest.mark.slow
def test_the_guides_listings_run(tmp_path, monkeypatch):
    listings = re.findall(r"```python\n(.*?)```", GUIDE.read_text(encoding="utf-8"), re.DOTALL)
    cutoff, facts, metric, use, wrapped = listings
    monkeypatch.chdir(tmp_path)
    (tmp_path / "cutoff.py").write_text(
        facts.replace("class Cutoff(Step)", cutoff + "class Cutoff(Cutoff)")
    )
    (tmp_path / "wrapped.py").write_text(wrapped)
    (tmp_path / "metric.py").write_text(metric)
    exec(use, {})
    registry = Registry.discover(folder=tmp_path)
    assert {"cutoff", "hf_top_k", "hf_suppress"} <= set(registry.steps)
    assert [metric.name for metric in registry.metrics] == ["apologies"]
    assert "ban comes after cutoff" in advise(registry.parse('cutoff -> ban(["a"])'))[0]


@pytest.mark.slow
async def test_installed_it_changes_the_real_models_replies_in_one_channel(
    tmp_path, monkeypatch, world, stopped_bot
):
    # From a copy, to leave no build files in the project.
    source, site = shutil.copytree(EXAMPLE, tmp_path / "source"), tmp_path / "site"
    offline = ["--no-index", "--no-build-isolation", "--disable-pip-version-check"]
    pip = [sys.executable, "-m", "pip", "install", *offline, "--target", site, source]
    await asyncio.to_thread(subprocess.run, pip, check=True)
    monkeypatch.syspath_prepend(site)
    monkeypatch.setenv("PYTHONPATH", str(site))
    registry = Registry.discover()
    backend = LocalBackend(ModelOptions(model=SMOL), registry.sources)
    await stopped_bot.start(backend, registry=registry, pipeline="greedy", max_tokens=16)

    explained = await world.slash(world.ana, world.general, "strategies", name="lipogram")
    assert "From the plugin wordplay" in explained.text
    await world.slash(world.ana, world.general, "pipeline add", step="lipogram")
    for channel in (world.general, world.random):
        await world.ask(world.ben, channel, "Describe the sea.")
    without_e, plain = (
        channel.from_bot[-1].content.partition("\n-#")[0]
        for channel in (world.general, world.random)
    )
    assert len(without_e) > 20 and "e" not in without_e.lower() and "e" in plain


@pytest.mark.parametrize("pipeline", ["watermark(@key)", "top_k(200) -> watermark(@key)"])
def test_the_watermark_is_found_with_its_key_alone(wordplay, pipeline):
    detect = runpy.run_path(str(CODE))["watermark_z"]

    def write(text):
        sampler = wordplay.parse(text).start(seed=1, secrets={"key": "right"})
        return [sampler.sample(torch.linspace(0, 1, 1000)) for _ in range(201)]

    marked, unmarked = write(pipeline), write("multinomial")
    # A delta of 2 makes e² / (e² + 3) of the 200 scored tokens green.
    expected = (200 * math.e**2 / (math.e**2 + 3) - 50) / math.sqrt(37.5)
    assert detect(marked, "right") == pytest.approx(expected, abs=3)
    assert abs(detect(marked, "wrong")) < 3 and abs(detect(unmarked, "right")) < 3
    assert detect([], "right") == 0
    assert all(detect([7, token] * 100, "right") < 4 for token in range(50))
