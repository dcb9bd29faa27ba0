import json

import pytest

from samplecord.strategies import PipelineError
from samplecord.strategies.presets.request import from_request

# What SillyTavern sends to text-generation-webui with every sampler off.
NEUTRAL = {
    **dict.fromkeys(["temperature", "top_p", "typical_p", "typical", "tfs", "smoothing_curve"], 1),
    **dict.fromkeys(["repetition_penalty", "rep_pen", "repeat_penalty", "rep_pen_slope"], 1),
    **dict.fromkeys(["num_beams", "length_penalty", "guidance_scale"], 1),
    **dict.fromkeys(["min_p", "top_k", "top_a", "skew", "nsigma", "top_n_sigma", "min_keep"], 0),
    **dict.fromkeys(["frequency_penalty", "presence_penalty", "no_repeat_ngram_size"], 0),
    **dict.fromkeys(["rep_pen_range", "repetition_penalty_range", "repeat_last_n"], 0),
    **dict.fromkeys(["min_length", "min_tokens", "penalty_alpha", "mirostat", "mirostat_mode"], 0),
    **dict.fromkeys(["dry_multiplier", "smoothing_factor", "xtc_probability", "eta_cutoff"], 0),
    **dict.fromkeys(["ban_eos_token", "ignore_eos", "early_stopping", "temperature_last"], False),
    **dict.fromkeys(["do_sample", "skip_special_tokens", "include_reasoning"], True),
    **dict.fromkeys(["custom_token_bans", "negative_prompt", "grammar_string"], ""),
    "encoder_repetition_penalty": 1,
    "dry_sequence_breakers": '["\\n", ":"]',
    "banned_strings": [],
    "sampler_priority": ["repetition_penalty", "dry", "min_p", "temperature", "mirostat"],
    "adaptive_target": -0.01,
    "num_ctx": 8192,
    "api_type": "ooba",
}


@pytest.fixture
def steps(registry):
    return lambda may_draw=True, **fields: from_request(fields, registry, 40, may_draw)


@pytest.mark.parametrize(
    ("fields", "draw"),
    [
        ({}, ""),
        ({"user": "ana", "format": "wav", "cache_prompt": True, "logit_bias": {"7": 1}}, ""),
        ({"temperature": 1}, "multinomial"),
        ({"temperature": 0, "top_p": 0.5}, "greedy"),
        ({"top_p": 0.9, "temperature": 0.5}, "temperature(0.5) -> top_p(0.9) -> multinomial"),
        ({"frequency_penalty": 0.5, "top_k": -1}, "frequency_penalty(0.5) -> multinomial"),
        (
            {"temperature": 0.5, "top_k": 9, "repeat_penalty": 1.1},
            "repetition_penalty(1.1, window=64) -> top_k(9) -> temperature(0.5) -> multinomial",
        ),
        (
            {"temperature": 0.5, "top_k": 9, "min_p": 0.1, "samplers": ["temperature", "top_k"]},
            "temperature(0.5) -> top_k(9) -> multinomial",
        ),
        ({"guidance_scale": 2, "negative_prompt": "Dull"}, 'guidance(2.0, negative="Dull")'),
        ({"num_beams": 3, "top_k": 5}, "beam_search(3)"),
        (NEUTRAL, "multinomial"),
        (
            NEUTRAL
            | {"temperature": 0.8, "min_p": 0.1, "dry_multiplier": 0.7}
            | dict.fromkeys(["repetition_penalty", "rep_pen", "repeat_penalty"], 1.2),
            'repetition_penalty(1.2) -> dry(0.7, breakers=["\\n", ":"]) -> min_p(0.1) '
            "-> temperature(0.8)",
        ),
        (
            NEUTRAL
            | {"dynamic_temperature": True, "dynatemp_low": 0.5, "dynatemp_high": 1.5}
            | {"dynatemp_range": 0.5},
            "dynamic_temperature(0.5, 1.5)",
        ),
    ],
)
def test_the_fields_of_the_draw(steps, registry, fields, draw):
    assert steps(**fields).draw == (draw and str(registry.parse(draw)))


@pytest.mark.parametrize(
    ("fields", "rule"),
    [
        ({"logit_bias": {"7": -100}}, 'logit_bias({"#7": -100.0})'),
        ({"logit_bias": [[7, False], [" a", 2]]}, 'logit_bias({"#7": -1000.0, " a": 2.0})'),
        ({"custom_token_bans": "7, 8"}, 'logit_bias({"#7": -1000.0, "#8": -1000.0})'),
        ({"banned_strings": ["a testament"]}, 'ban_phrases(["a testament"])'),
        ({"grammar_string": 'root ::= "a"'}, 'grammar("root ::= \\"a\\"")'),
        ({"json_schema": {"type": "integer"}}, 'json_schema({"type": "integer"})'),
        ({"min_tokens": 5}, "min_length(5)"),
        ({"ignore_eos": True, "min_tokens": 5}, "min_length(40)"),
    ],
)
def test_a_rule_holds_also_where_the_draw_is_not_the_fields_to_choose(steps, fields, rule):
    requested = steps(may_draw=False, **NEUTRAL | fields)
    assert (requested.rules, requested.draw) == ([rule], "")


def test_a_schema_too_deep_for_a_pipeline_becomes_a_file(steps):
    schema = {"type": "integer"}
    for _ in range(6):
        schema = {"type": "object", "properties": {"inner": schema}}
    requested = steps(json_schema=schema)
    ((name, text),) = requested.files.items()
    assert requested.rules == [f'json_schema("@{name}")'] and json.loads(text) == schema


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"temperature": "warm"}, "temperature must be a number"),
        ({"top_p": 7}, "top_p"),
        ({"mirostat": 1}, "only version 2"),
        ({"penalty_alpha": 0.6}, "penalty_alpha"),
        ({"samplers": ["infill"]}, "the sampler infill"),
        ({"repeat_penalty": 1.1, "top_a": 0.2}, "mixes .* top_a"),
        ({"temperature_last": True, "repeat_penalty": 1.1}, "mixes .* repetition_penalty"),
        ({"grammar": "root ::= ("}, "grammar"),
        ({"grammar": 'root ::= "a"', "json_schema": {"type": "integer"}}, "the grammar is used"),
        ({"banned_strings": ["x" * 5000]}, "banned phrases of over"),
        ({"banned_strings": ["many words"] * 100_000}, "1 MiB"),
        ({"custom_token_bans": list(range(301))}, "300 tokens"),
        ({"logit_bias": 3}, "logit_bias must hold"),
        ({"num_beams": 10**6}, "num_beams"),
    ],
)
def test_what_cannot_be_followed_is_refused_by_name(steps, fields, cause):
    with pytest.raises(PipelineError, match=cause):
        steps(**fields)
