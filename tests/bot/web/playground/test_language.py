"""The page's catalogue, and which language a request gets."""

import json
import re

import polib
import pytest

from samplecord.bot.web.playground.page import DOMAIN, HTML_MESSAGE, STATIC
from samplecord.config.language import ENGLISH, LANGUAGES, catalog
from samplecord.config.language.catalogs import catalog_path

STRING = r'"(?:[^"\\\n]|\\.)*"'
MESSAGE = re.compile(rf"\btr(?:Nodes)?\(\s*({STRING})")
SCRIPTS = "\n".join(
    re.sub(r"/\*\*.*?\*/|(?<!:)//[^\n]*", "", file.read_text(encoding="utf-8"), flags=re.DOTALL)
    for file in STATIC.rglob("*.js")
)
PAGE = (STATIC / "index.html").read_text(encoding="utf-8")
# The model reads these.
EXAMPLES = {"Why is the sky blue?", "Write a short poem about rain.", "Once upon a time"}


def placeholders(text):
    return sorted(re.findall(r"\{[^}]*\}", text))


@pytest.mark.parametrize("language", sorted(set(LANGUAGES) - {ENGLISH}))
def test_each_message_has_a_translation_with_the_same_placeholders(language):
    messages = {json.loads(text) for text in MESSAGE.findall(SCRIPTS)}
    messages |= {" ".join(text.split()) for text in HTML_MESSAGE.findall(PAGE)}
    translated = catalog(language, DOMAIN)
    assert messages == set(translated)
    assert len(polib.pofile(str(catalog_path(language, DOMAIN)))) == len(messages)
    for message, translation in translated.items():
        assert placeholders(translation) == placeholders(message), message


def test_no_words_of_the_page_go_past_the_catalogue():
    scripts = MESSAGE.sub("", SCRIPTS)
    # Only `tr` itself hands on a message that is no literal.
    assert re.findall(r"\btr(?:Nodes)?\((\w*)", scripts) == ["message", "message"]
    phrases = re.findall(r'["`]([A-Z][a-z]*,? [a-z][^"`\n]*)["`]', scripts)
    assert set(phrases) == EXAMPLES
    page = HTML_MESSAGE.sub("", PAGE)
    assert not re.search(r'(aria-label|placeholder|title|alt)="[^"]', page)
    assert re.sub(r"<[^>]*>", " ", page).split() == ["samplecord"]


@pytest.mark.parametrize(
    ("setting", "header", "language"),
    [
        ("auto", "", "en"),
        ("auto", "zh-CN,zh;q=0.9,en;q=0.8", "zh-CN"),
        ("en", "zh-CN", "en"),
        ("zh-CN", "en-US,en;q=0.9", "zh-CN"),
    ],
)
async def test_the_config_or_else_the_browser_chooses_the_language(
    client, configure, setting, header, language
):
    configure(language=setting)

    async def fetch(path):
        async with client.get(path, headers={"Accept-Language": header}) as response:
            return await response.text()

    page, script = await fetch("/"), await fetch("/static/catalog.js")
    assert f'<html lang="{language}">' in page and "{{" not in page
    is_chinese = language == "zh-CN"
    assert ("添加步骤" in page) == is_chinese == ("Add a step" not in page)
    assert ("Write a message" in script) == is_chinese
    refusal = json.loads(await fetch("/playground/channels"))["error"]["message"]
    assert refusal.isascii() != is_chinese
    assert json.loads(await fetch("/v1/models/none"))["error"]["message"].isascii()


@pytest.mark.parametrize("language", LANGUAGES)
async def test_a_mistake_has_its_position_only_in_text_that_was_typed(client, configure, language):
    configure(language=language)
    messages = []
    for is_typed in (True, False):
        body = {"text": "min_p(0.1) -> top_p(7)", "is_typed": is_typed}
        refusal = await client.json("/playground/pipeline", body, status=400)
        messages.append(refusal["error"]["message"])
    typed, composed = messages
    assert composed.startswith("top_p") and composed.isascii() == (language == ENGLISH)
    assert "15" in typed.removesuffix(composed) and "15" not in composed
