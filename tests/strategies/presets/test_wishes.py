"""Imported phrase bans, guidance, grammars, beams and lengths."""

import json

import pytest

from samplecord.strategies import Registry
from samplecord.strategies.presets import export_preset, from_generation_config, import_preset

YES = 'root ::= "yes"'
DEEP = {"type": "object", "properties": {"a": {"items": {"properties": {"b": {"const": 1}}}}}}
PHRASES = [f"a tired phrase number {n}" for n in range(900)]
LONG_GRAMMAR = "root ::= " + " | ".join(map(json.dumps, PHRASES))


def imported(registry, settings, **options):
    text = settings if isinstance(settings, str) else json.dumps(settings)
    return import_preset(text, registry, **options)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        (
            {"temp": 1, "banned_tokens": '" no "\ncat\neyes sparkl', "banned_strings": ["狐"]},
            'ban_phrases([" no ", "eyes sparkl", "狐"]) -> ban(["cat"])',
        ),
        ({"temp": 1, "banned_strings": '["a", "b"]'}, 'ban_phrases(["a", "b"])'),
        (
            {"temp": 0, "rep_pen": 1.1, "guidance_scale": 1.5, "negative_prompt": "Be dull"},
            'guidance(1.5, negative="Be dull") -> repetition_penalty(1.1) -> greedy',
        ),
        ({"temp": 1, "negative_prompt": "Unused", "json_schema": {}}, "multinomial"),
        ({"temp": 1, "json_schema": {}, "json_schema_allow_empty": True}, 'json_schema("{}")'),
        ({"temp": 1, "grammar_string": YES, "min_length": 2}, f"grammar('{YES}') -> min_length(2)"),
        ("""top_k: 3\njson_schema: '{"enum": [1]}'""", 'json_schema({"enum": [1]}) -> top_k(3)'),
        (
            {"num_beams": 4, "length_penalty": 2, "min_new_tokens": 5, "repetition_penalty": 1.2},
            "min_length(5) -> repetition_penalty(1.2) -> beam_search(4, length_penalty=2)",
        ),
    ],
)
def test_a_setting_becomes_its_step_with_no_note(registry, settings, expected):
    result = imported(registry, settings)
    assert (result.pipeline, result.notes) == (registry.parse(expected), [])


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        (f"llama-cli --temp 0 --grammar '{YES}'", f"grammar('{YES}')"),
        (r'llama-cli -j "{\"type\": \"integer\"}"', 'json_schema({"type": "integer"})'),
        ("--cfg-scale 2 --cfg-negative-prompt 'Be dull.'", 'guidance(2, negative="Be dull.")'),
        ({"n_predict": -1, "mirostat": 2, "grammar": YES}, f"grammar('{YES}')"),
        ({"format": "json", "options": {"top_k": 3}}, 'json_schema({"type": "object"})'),
        ({"format": {"enum": [1]}, "options": {"top_k": 3}}, 'json_schema({"enum": [1]})'),
    ],
)
def test_llama_cpp_and_ollama_give_theirs(registry, settings, expected):
    assert imported(registry, settings).pipeline.steps[0] == registry.parse(expected).steps[0]


@pytest.mark.parametrize(
    ("settings", "absent", "told"),
    [
        ({"temp": 1, "grammar_string": "root ::= ("}, "grammar", "not valid GBNF"),
        ({"temp": 1, "grammar": YES, "json_schema": DEEP}, "json_schema", "grammar is used"),
        ({"temp": 1, "json_schema": DEEP}, "json_schema", "too deep"),
        ({"temp": 1, "grammar": LONG_GRAMMAR}, "grammar", "/file"),
        ("top_k: 3\njson_schema: {enum: [1]}", "json_schema", "quoted JSON"),
        ("""--temp 1 --grammar 'root ::= "`"'""", "grammar", "backtick"),
        ({"temp": 1, "num_beams": 2, "banned_strings": ["a"]}, "beam_search", "beside banned"),
        ({"temp": 1, "num_beams": 999}, "beam_search", "from 1 to 256"),
        ({"temp": 0.5, "num_beams": 2}, "temperature", "draws nothing"),
        ({"num_beams": 2, "early_stopping": True}, "greedy", "early_stopping false"),
        ({"eos_token_id": 2, "min_length": 9}, "min_length", "counts the prompt"),
        ({"temp": 1, "guidance_scale": 2, "negative_prompt": "x" * 7000}, "guidance", "not fit"),
        ({"temp": 1, "banned_strings": ["x" * 201]}, "ban_phrases", "over 200 characters"),
    ],
)
def test_what_does_not_carry_over_is_told(registry, settings, absent, told):
    result = imported(registry, settings)
    assert absent not in [step.name for step in result.pipeline.steps] and not result.files
    assert told in " ".join(result.notes)


@pytest.mark.parametrize(
    ("key", "value"),
    [("banned_strings", PHRASES), ("json_schema", DEEP), ("grammar", LONG_GRAMMAR)],
    ids=["phrases", "schema", "grammar"],
)
def test_a_long_value_becomes_a_file(registry, key, value):
    result = imported(registry, {"temp": 1, key: value}, may_save=True)
    ((name, text),) = result.files.items()
    assert f'("@{name}")' in str(result.pipeline) and not result.notes
    assert value == (text if key == "grammar" else json.loads(text))


def test_a_models_own_config_gives_no_step_that_could_be_refused(registry):
    config = {"num_beams": 64, "guidance_scale": 3, "min_new_tokens": 5}
    result = from_generation_config(config, registry)
    assert str(result.pipeline) == "greedy" and "use the step beam_search" in result.notes[0]


def test_a_plugins_step_of_the_same_name_is_not_given_the_setting(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from samplecord.strategies import Step, hookimpl\n"
        'class Mine(Step):\n    "Mine."\n    name = "min_length"\n'
        "    def apply(self, candidates, context):\n        return candidates\n"
        "@hookimpl\ndef sampling_steps():\n    return [Mine]\n"
    )
    result = imported(Registry.discover([tmp_path / "mine.py"]), {"temp": 1, "min_length": 5})
    assert str(result.pipeline) == "multinomial" and "a plugin has replaced" in result.notes[0]


def test_an_export_says_that_a_named_file_is_not_in_it(registry):
    pipeline = 'choice("@pets") -> ban(["@everyone"]) -> greedy'
    text = export_preset("pets", pipeline)
    assert json.loads(text)["note"].endswith("not in the preset file: @pets.")
    assert json.loads(text)["version"] == 1
    assert str(import_preset(text, registry).pipeline) == pipeline
    assert "note" not in json.loads(export_preset("plain", "greedy"))
