"""The generated docs are fresh. If one of these fails, run `make docs`."""

from pathlib import Path

import pytest

from samplecord.bot.cli.reference import PAGES, refreshed

DOCS = Path(__file__).parents[3] / "docs"


@pytest.mark.parametrize("name", PAGES)
def test_the_tables_of_commands_and_keys(name):
    page = (DOCS / name).read_text(encoding="utf-8")
    assert "<!-- make docs: " in page and page == refreshed(page), "Run make docs."
