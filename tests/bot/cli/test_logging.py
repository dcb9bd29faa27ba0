import sys

import pytest

from support.command_line import run

TOKEN = "MTIz.abc-def.secret_part"
# What a careless library or plugin might log.
LOG_SECRETS = """
import logging, os
from samplecord.bot.cli.flags import prepare
from samplecord.config.loader import ConfigSources

prepare(ConfigSources())
token = os.environ["DISCORD_TOKEN"]
logging.getLogger("discord.gateway").debug("A message's text")
logging.getLogger("discord.http").warning("429 at /webhooks/12/interaction_secret/messages")
logging.getLogger("samplecord.bot").debug("Bot %s", token, exc_info=ValueError(token, "hf_secret"))
"""


@pytest.mark.slow
def test_no_token_reaches_the_log_even_in_a_traceback(tmp_path):
    (tmp_path / ".env").write_text("SAMPLECORD_LOG_LEVEL=debug")
    program = [sys.executable, "-c", LOG_SECRETS]
    logged = run(tmp_path, program=program, DISCORD_TOKEN=TOKEN, HF_TOKEN="hf_secret").stderr
    assert logged.count("[hidden]") == 4
    assert "secret" not in logged and "message's text" not in logged
