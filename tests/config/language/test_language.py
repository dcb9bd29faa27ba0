import asyncio

import pytest

from samplecord.config.language import choose_language, listed, sentences, speaking, tr, trn


@pytest.mark.parametrize(
    ("setting", "locales", "language"),
    [
        ("auto", [], "en"),
        ("auto", ["zh-CN"], "zh-CN"),
        ("auto", ["zh_CN.UTF-8"], "zh-CN"),
        ("auto", ["zh-Hans-HK"], "zh-CN"),
        ("auto", ["fr", " zh;q=0.9", "en;q=0.8"], "zh-CN"),
        ("auto", ["en-GB", "zh-CN"], "en"),
        ("auto", ["zh-TW"], "en"),
        ("auto", ["C.UTF-8", "", "*"], "en"),
        ("en", ["zh-CN"], "en"),
        ("zh-CN", ["en-US"], "zh-CN"),
    ],
)
def test_the_config_chooses_or_else_the_first_known_locale(setting, locales, language):
    assert choose_language(setting, *locales) == language


async def test_requests_at_the_same_time_each_keep_their_language():
    async def answer():
        await asyncio.sleep(0)
        return listed("ab")

    with speaking("zh-CN"):
        chinese = asyncio.create_task(answer())
    assert await asyncio.gather(chinese, answer()) == ["a、b", "a, b"]


@pytest.mark.parametrize("text", ["", "A plugin's own {text}"])
def test_text_that_no_catalogue_has_stays_as_it_is(text):
    with speaking("zh-CN"):
        assert tr(text) == text


def test_a_value_is_not_read_as_a_template():
    assert tr("Not {name}.", name="{name.__class__}") == "Not {name.__class__}."


def test_the_count_chooses_the_form():
    forms = [trn("{count} cat", "{count:,} cats", count) for count in (0, 1, 2000)]
    assert forms == ["0 cats", "1 cat", "2,000 cats"]


def test_sentences_are_spaced_as_their_script_is():
    assert sentences("One.", "", "Two.") == "One. Two."
    assert sentences("一。", "二。") == "一。二。"
