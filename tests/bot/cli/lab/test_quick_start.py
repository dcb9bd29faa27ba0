"""The Chinese quick start shows what its commands print."""

import re
import shlex
from pathlib import Path

import pytest

from samplecord.bot.cli.lab.trial import run_trial
from samplecord.config.language import speaking
from samplecord.config.schema import Config

PAGE = (Path(__file__).parents[4] / "docs/zh-CN/README.md").read_text(encoding="utf-8")
EXAMPLES = re.findall(r"```console\n\$ samplecord try (.*?)\n(.*?)```", PAGE, re.DOTALL)


@pytest.mark.parametrize("number", range(4))
async def test_an_example_prints_what_the_page_shows(number, registry, capsys):
    command, shown = EXAMPLES[number]
    pipeline, *words = shlex.split(command)
    flags = dict(zip(words[::2], words[1::2], strict=True))
    prompt, logits, seed = flags.get("--prompt", ""), flags["--logits"], int(flags["--seed"])
    with speaking("zh-CN"):
        await run_trial(Config(), registry, pipeline, prompt, logits, seed, None, None, None)
    assert capsys.readouterr().out.split() == shown.split()
