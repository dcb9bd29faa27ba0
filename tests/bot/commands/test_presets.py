"""Imported presets whose values do not fit in a pipeline's text."""

import json
import re
from pathlib import Path

import pytest

from samplecord.model.errors import RequestError

SCHEMA = {"properties": {"a": {"items": {"properties": {"b": {"const": 1}}}}}}


@pytest.fixture(autouse=True)
def _preset_file(app):
    Path("deep.json").write_text(json.dumps({"temp": 2, "json_schema": SCHEMA}))


async def test_a_deep_schema_is_saved_as_a_file_and_reaches_the_model(you, backend):
    answer = await you.command("/preset import deep.json")
    name = re.search(r"saved as the file @(schema-\w+)", answer)[1]
    await you.say("Hi")
    assert backend.requests[-1].pipeline.startswith(f'json_schema("@{name}")')
    assert json.loads(dict(backend.requests[-1].files)[name]) == SCHEMA


async def test_a_refused_import_leaves_no_file(you, backend, monkeypatch):
    async def refuse(*arguments, **keywords):
        raise RequestError("Not on this model.")

    await you.say("Hi")
    monkeypatch.setattr(backend, "check", refuse)
    assert "Not on this model" in await you.refusal("/preset import deep.json")
    assert "schema-" not in await you.command("/file list")
