"""Reads the settings that go beyond one token: phrase bans, guidance, grammars, beams, length."""

import json
from collections.abc import Iterable
from typing import Any

from ...config.language import tr
from ..steps.grammars import Grammar, JsonSchema
from ..steps.guidance import Guidance
from ..steps.lengths import MinLength
from ..steps.phrases import LONGEST_PHRASE, BanPhrases
from ..steps.populations import BeamSearch
from .assembly import Wish
from .document import is_yaml_map
from .translation import Translation


def add_phrases(result: Translation, others: Iterable[str] = ()) -> None:
    """Add the file's banned_strings, and `others` from its banned_tokens."""
    written = result.settings.raw("banned_strings") or []
    listed = written if isinstance(written, list) else _listed(str(written))
    phrases = list(dict.fromkeys(str(phrase) for phrase in [*others, *listed] if phrase))
    short = [phrase for phrase in phrases if len(phrase) <= LONGEST_PHRASE]
    if too_long := len(phrases) - len(short):
        result.left_out.append(
            tr(
                "{too_long} banned phrases of over {limit} characters",
                too_long=too_long,
                limit=LONGEST_PHRASE,
            )
        )
    if short:
        key = "banned_strings" if listed else "banned_tokens"
        result.wishes.append(Wish(key, BanPhrases, {"phrases": short}))


def add_guidance(result: Translation) -> None:
    scale = result.settings.number("guidance_scale", "cfg_scale", default=1)
    negative = result.settings.raw("negative_prompt", "cfg_negative_prompt") or ""
    if scale not in (0, 1):
        values = {"scale": scale, "negative": str(negative)}
        result.wishes.append(Wish("guidance_scale", Guidance, values))


def add_language(result: Translation) -> None:
    """Add the file's grammar, or else its JSON schema. Ollama calls that `format`."""
    settings = result.settings
    grammar = settings.raw("grammar_string", "grammar")
    schema = _decoded(settings.raw("json_schema", "format") or None)
    # SillyTavern saves an empty schema where there is none.
    if settings.raw("json_schema") == {} and settings.flag("json_schema_allow_empty"):
        schema = "{}"
    if grammar:
        result.wishes.append(Wish("grammar", Grammar, {"text": str(grammar)}))
    if not schema:
        return
    if grammar:
        result.left_out.append(tr("json_schema (the grammar is used)"))
    elif is_yaml_map(schema):
        # Its numbers and booleans have been read as text.
        result.left_out.append(
            tr("json_schema (write it as strict JSON, or in YAML as quoted JSON)")
        )
    else:
        result.wishes.append(Wish("json_schema", JsonSchema, {"schema": schema}))


def add_min_length(result: Translation, *keys: str) -> None:
    if (tokens := result.settings.whole(*keys)) > 0:
        result.wishes.append(Wish(tr("the minimum length"), MinLength, {"tokens": tokens}))


def add_beams(result: Translation) -> None:
    """Call it last, since beams cannot run beside a ban on phrases."""
    settings = result.settings
    width = settings.whole("num_beams")
    if width <= 1:
        return
    values = {"width": width, "length_penalty": settings.number("length_penalty", default=1)}
    notes = []
    if "greedy" not in result.steps:
        notes.append(
            tr("beam_search draws nothing, so the steps that only shape a draw are left out.")
        )
    if str(settings.raw("early_stopping")).lower() in ("true", "never"):
        notes.append(tr("beam_search ends as with early_stopping false, whatever the file says."))
    result.wishes.append(Wish("num_beams", BeamSearch, values, notes))


def _listed(text: str) -> list[Any]:
    """The entries of a JSON list in a string, or else its lines."""
    value = _from_json(text)
    if isinstance(value, list):
        return value
    return [line.strip().removeprefix('"').removesuffix('"') for line in text.splitlines()]


def _decoded(schema: Any) -> Any:
    """The schema as a map, if it is JSON in a string or Ollama's word for any JSON object."""
    if schema == "json":
        return {"type": "object"}
    value = _from_json(schema) if isinstance(schema, str) else None
    return value if isinstance(value, dict) else schema


def _from_json(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None
