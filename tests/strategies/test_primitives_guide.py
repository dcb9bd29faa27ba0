"""The listings of docs/primitives.md, run as they stand on the page."""

import re
from pathlib import Path

import pytest

from samplecord.strategies import PipelineError, Registry, Vocabulary, simulate
from support.toy_search import random_model

PAGE = Path(__file__).parents[2] / "docs" / "primitives.md"
*PLUGINS, TEST = re.findall(r"```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)
NAMES = ["one_sentence", "fresh_words", "second_opinion", "knockout"]
WORDS = Vocabulary(["<end>", "So", " a", " b", " c", " d", "b", " ", ".", "! a"], end_ids=[0])
MODEL = random_model(len(WORDS), scale=1)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guide")
    for name, listing in zip(NAMES, PLUGINS, strict=True):
        (folder / f"{name}.py").write_text(listing, encoding="utf-8")
    return folder


@pytest.fixture(scope="module")
def guide(folder):
    registry = Registry.discover(folder=folder)
    assert not registry.failures
    return registry


def replies(guide, text, **options):
    return [simulate(guide.parse(text), MODEL, WORDS, seed=seed, **options) for seed in range(10)]


def test_the_constraint_gives_one_sentence_even_behind_a_cut(guide):
    for reply in replies(guide, 'top_k(3) -> one_sentence("So a")', max_tokens=200):
        assert re.fullmatch(r"So a[^.!]*\.", reply.text) and reply.is_valid
    assert not replies(guide, 'one_sentence("So a")', max_tokens=2)[0].is_valid


def test_the_rewinder_repeats_no_word(guide):
    written = replies(guide, "min_length(6) -> fresh_words(1)", max_tokens=200)
    assert any(reply.taken_back for reply in written)
    for reply in written:
        words = re.findall(r"\w+", reply.text)
        assert len(words) == len(set(words))


def test_the_companion_keeps_what_the_other_context_would_consider(guide):
    def other(reply):
        return [9.0 if text in (" a", " b") else 0.0 for text in WORDS.texts]

    written = replies(guide, "second_opinion(@child)", companion=other, files={"child": "Hi."})
    assert {word for reply in written for word in reply.text.split()} == {"a", "b"}


def test_the_population_gains_variety_from_its_choice_and_from_its_rounds(guide):
    def variety(text):
        written = replies(guide, f"min_length(8) -> {text}", max_tokens=8)
        return sum(len(set(reply.text.lower().split())) for reply in written)

    assert variety("knockout(every=2)") > variety("knockout(every=100)") > variety("multinomial")
    with pytest.raises(PipelineError, match="token by token"):
        guide.parse("fresh_words -> knockout")


def test_the_listing_of_a_test_passes(folder, monkeypatch):
    monkeypatch.chdir(folder)
    exec(TEST, {})
