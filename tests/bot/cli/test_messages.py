"""The catalogues against the source, and the command line in Chinese."""

import ast
import re
import sys
import tomllib
from types import SimpleNamespace

import polib
import pytest

from samplecord.bot.cli.lab import sweep
from samplecord.bot.cli.messages import marking_calls, placeholders, problems, updated_catalog
from samplecord.config.language import ENGLISH, LANGUAGES, speaking
from samplecord.config.template import config_template
from support.command_line import run

TRANSLATED = [language for language in LANGUAGES if language != ENGLISH]


@pytest.mark.parametrize("language", TRANSLATED)
def test_each_message_has_a_translation_with_the_same_placeholders(language):
    found = list(problems(updated_catalog(language)))
    assert not found, "Run `make messages`, and mend the catalogue."


@pytest.mark.parametrize(
    ("entry", "problem"),
    [
        ({"msgstr": "{count:,} 个"}, None),
        ({"msgstr": ""}, "No translation"),
        ({"msgstr": "{count:,} 个", "flags": ["fuzzy"]}, "No translation"),
        ({"msgstr": "几个"}, "Other placeholders"),
        ({"msgstr": "{number:,} 个"}, "Other placeholders"),
        ({"msgstr": "{count:d} 个"}, "Other placeholders"),
        ({"msgstr": "{count:, 个"}, "Other placeholders"),
        ({"msgid_plural": "{count:,} cats", "msgstr_plural": {0: ""}}, "No translation"),
        ({"msgid_plural": "{count:,} cats", "msgstr_plural": {0: "猫"}}, "Other placeholders"),
    ],
)
def test_the_check_finds_each_kind_of_bad_entry(entry, problem):
    catalog = polib.POFile()
    catalog.append(polib.POEntry(msgid="{count:,} cat", **entry))
    assert list(problems(catalog)) == ([f"{problem}: {{count:,}} cat"] if problem else [])


def test_each_call_has_a_whole_message_and_a_value_for_each_placeholder():
    for place, call in marking_calls():
        where, name, message = f"{place}:{call.lineno}", call.func.id, call.args[0]
        assert not isinstance(message, ast.JoinedStr | ast.BinOp), where
        if not isinstance(message, ast.Constant):
            assert name == "tr", where
        elif name != "marked" and all(keyword.arg for keyword in call.keywords):
            given = {keyword.arg for keyword in call.keywords}
            if name == "trn":
                given, message = given | {"count"}, call.args[1]
            wanted = {field for field, _, _ in placeholders(message.value)}
            assert {field for field in wanted if field.isidentifier()} <= given, where


@pytest.mark.slow
def test_nothing_is_translated_while_it_is_imported(tmp_path):
    script = (
        "from samplecord.config.language import messages\n"
        "messages.translations = lambda language: language == 'en' and english or 1 / 0\n"
        "import gettext; english = gettext.NullTranslations()\n"
        "from samplecord.config.language import set_language; set_language('zh-CN')\n"
        "import samplecord.bot.cli.messages, samplecord.bot.app.assembly\n"
        "import samplecord.bot.cli.doctor, samplecord.bot.cli.lab.evaluation\n"
    )
    assert run(tmp_path, "-c", script, program=(sys.executable,)).stderr == ""


@pytest.mark.parametrize(
    ("variables", "is_chinese"),
    [
        ({"LANGUAGE": "", "LC_ALL": "zh_CN.UTF-8", "PYTHONUTF8": "1"}, True),
        ({"SAMPLECORD_LANGUAGE": "zh-CN"}, True),
        ({"LANGUAGE": "zh_CN:en", "SAMPLECORD_LANGUAGE": "en"}, False),
    ],
)
def test_help_follows_the_shell(tmp_path, variables, is_chinese):
    shown = run(tmp_path, "try", "--help", **variables).stdout
    assert ("默认随机" in shown, "Else random" in shown) == (is_chinese, not is_chinese)


def test_the_config_chooses_the_language_of_errors(tmp_path):
    (tmp_path / "samplecord.toml").write_text('language = "zh_cn"')
    assert "里没有数据库" in run(tmp_path, "backup").stderr


@pytest.mark.slow
def test_the_worker_says_in_chinese_why_a_model_does_not_load(tmp_path):
    (tmp_path / "page.gguf").write_text("<html>")
    ran = run(tmp_path, "try", "--prompt=Hi", "--model=page.gguf", SAMPLECORD_LANGUAGE="zh-CN")
    assert "page.gguf 不是 GGUF 文件，而是一个网页。" in ran.stderr


def test_the_template_in_chinese_has_the_same_keys():
    def keys(template):
        return tomllib.loads(re.sub(r"(?m)^# (\w+ = |\[)", r"\1", template))

    with speaking("zh-CN"):
        chinese = config_template()
    assert "# 默认的采样流水线。" in chinese
    assert keys(chinese) == keys(config_template())


@pytest.mark.filterwarnings("error:Glyph")
def test_the_sweeps_plot_has_a_font_for_its_chinese(tmp_path):
    plan = SimpleNamespace(parameter="temperature.value", prompts=["Hi"], seeds=[1])
    means = {"0.5": SimpleNamespace(log_probability=-1.0, diversity=0.5)}
    with speaking("zh-CN"):
        sweep._save_plot(plan, means, tmp_path / "sweep.png")
    assert (tmp_path / "sweep.png").read_bytes().startswith(b"\x89PNG")
