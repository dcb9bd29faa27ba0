import json
from pathlib import Path

import pytest
import torch
import transformers
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from samplecord.config.text import decode_text
from samplecord.strategies import PipelineError
from samplecord.strategies.pipeline.lint import advise
from samplecord.strategies.presets import BUILT_IN_PRESETS, export_preset, import_preset
from support.models import tiny_model

REMEDIES = {"seed": "/setseed", "stop": "/setstop", "max_tokens": "/setmaxtokens"}
SAMPLES = {
    "sillytavern.json": (
        "SillyTavern",
        'dry(0.6, allowed_length=3, breakers=["\\n", "—"]) -> repetition_penalty(1.07, 2048) '
        "-> min_p(0.04) -> eta(0.0009) -> top_p(0.92) -> temperature(1.25)",
    ),
    "webui.yaml": (
        "text-generation-webui",
        'repetition_penalty(1.12, 1500) -> dry(0.9, breakers=["\\n", "é"]) -> min_p(0.03) '
        "-> top_k(35) -> xtc(0.4) -> temperature(0.65)",
    ),
    "generation_config.json": (
        "generation_config.json",
        "repetition_penalty(1.08) -> temperature(0.55) -> top_k(25) -> top_p(0.85)",
    ),
    "export.json": (
        "samplecord",
        'ban(["désolé"]) -> top_k(7) -> temperature(1.5) -> mirostat(4)',
    ),
}


def sample(name):
    return (Path(__file__).with_name("samples") / name).read_text(encoding="utf-8")


def respelt(change):
    """The same settings, with each key and value passed through `change`."""

    def save(text):
        settings = dict(change(*pair) for pair in yaml.safe_load(text).items())
        return (json.dumps if text.startswith("{") else yaml.dump)(settings).encode()

    return save


WAYS_TO_SAVE = {
    "clean": str.encode,
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16 without a mark": lambda text: text.encode("utf-16-be"),
    "windows": lambda text: text.replace("\n", "\r\n").encode("cp1252"),
    "from a chat": lambda text: f"```json\n// Mine\n{text}```".replace(": ", ":\xa0").encode(),
    "upper case": respelt(lambda key, value: (key.upper(), value)),
    "quoted numbers": respelt(lambda k, v: (k, str(v) if isinstance(v, int | float) else v)),
    "decimal commas": respelt(
        lambda k, v: (k, str(v).replace(".", ",") if type(v) is float else v)
    ),
    "nulls": respelt(lambda key, value: (key, None if value in (0, "") else value)),
}


@pytest.mark.parametrize("way", WAYS_TO_SAVE)
@pytest.mark.parametrize("name", SAMPLES)
def test_each_format_as_people_save_it(registry, name, way):
    imported = import_preset(decode_text(WAYS_TO_SAVE[way](sample(name))), registry)
    program, expected = SAMPLES[name]
    assert (imported.program, imported.pipeline) == (program, registry.parse(expected))
    assert not imported.notes


@pytest.mark.parametrize("name", BUILT_IN_PRESETS)
def test_built_in_presets_survive_export_and_draw_no_advice(registry, name):
    imported = import_preset(export_preset(name, BUILT_IN_PRESETS[name]), registry)
    assert (imported.name, imported.pipeline) == (name, registry.parse(BUILT_IN_PRESETS[name]))
    assert not advise(imported.pipeline)


THREE = {"temp": 0.5, "top_k": 9, "rep_pen": 1.2}
KOBOLD_ORDER = [6, 0, 1, 3, 4, 2, 5]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        (THREE, "repetition_penalty(1.2) -> temperature(0.5) -> top_k(9)"),
        ({"preset": THREE, "instruct": {}}, "repetition_penalty(1.2)->temperature(0.5)->top_k(9)"),
        (
            THREE | {"sampler_order": [5, 2, 0, 6], "min_p": 0.1, "top_p": 0.8},
            "temperature(0.5) -> top_p(0.8) -> min_p(0.1) -> top_k(9) -> repetition_penalty(1.2)",
        ),
        (
            THREE | {"samplers": ["top_k", "penalties", "temperature"], "sampler_order": [5, 6, 0]},
            "top_k(9) -> repetition_penalty(1.2) -> temperature(0.5)",
        ),
        (
            THREE | {"sampler_priority": "temperature, repetition_penalty"},
            "top_k(9) -> temperature(0.5) -> repetition_penalty(1.2)",
        ),
        (
            THREE | {"dynatemp": True, "min_temp": 0.2, "max_temp": 2, "sampler_order": [6, 0, 5]},
            "repetition_penalty(1.2) -> top_k(9) -> dynamic_temperature(0.2, 2)",
        ),
        (THREE | {"temp": 0, "top_p": 0}, "repetition_penalty(1.2) -> greedy"),
        (THREE | {"do_sample": False}, "repetition_penalty(1.2) -> greedy"),
        ({"temp": 1, "top_k": -1, "adaptive_target": -0.01, "nsigma": -1}, "multinomial"),
        ({"temp": 1, "epsilon_cutoff": 3, "typical": 0.2}, "typical(0.2) -> epsilon(0.0003)"),
        ({"temp": 1, "mirostat_mode": 2, "mirostat_tau": 8}, "mirostat(8)"),
        ({"adaptive_target": 0.4, "min_p": 0.05}, "min_p(0.05) -> adaptive_p(0.4)"),
        (
            {"smoothing_factor": 0.3, "temperature": 2, "tfs": 0.9, "temperature_last": True},
            "tail_free(0.9) -> temperature(2) -> smoothing(0.3)",
        ),
        (
            {
                "temp": 1,
                "banned_tokens": '"shivers down"\n[7, 8]',
                "logit_bias": [{"text": "cat", "value": -3}, {"text": "{dog}", "value": 2}],
            },
            'ban_phrases(["shivers down"])'
            ' -> logit_bias({"#7": -1000, "#8": -1000, " cat": -3, "dog": 2})',
        ),
        ({"eos_token_id": 2}, "greedy"),
        ({"top_p": 0.5, "temperature_last": True, "samplers": ["top_p"]}, "top_p(0.5)"),
        (
            {"temp": 1.5, "min_p": 0.05, "xtc_probability": 0.5, "sampler_order": KOBOLD_ORDER},
            "min_p(0.05) -> temperature(1.5) -> xtc(0.5)",
        ),
        (
            {"temperature": 1, "dynatemp_range": 0.5, "smoothing_factor": 0.2, "top_k": 9}
            | {"dry_multiplier": 1, "nsigma": 2, "sampler_order": KOBOLD_ORDER},
            "dry(1) -> top_k(9) -> dynamic_temperature(0.5, 1.5) -> smoothing(0.2) "
            "-> top_n_sigma(2)",
        ),
    ],
)
def test_orders_units_and_switches(registry, settings, expected):
    assert import_preset(json.dumps(settings), registry).pipeline == registry.parse(expected)


@pytest.mark.parametrize(
    "settings",
    [
        {"temperature": 0.6, "top_p": 0.9},
        {"temperature": 1.7, "top_k": 300, "min_p": 0.2, "repetition_penalty": 1.4},
        {"top_k": 0, "typical_p": 0.5, "eta_cutoff": 0.0005, "no_repeat_ngram_size": 1},
    ],
)
@pytest.mark.slow
def test_a_generation_config_gives_the_distribution_that_transformers_draws_from(
    registry, tokenizer, settings
):
    config = transformers.GenerationConfig(do_sample=True, max_new_tokens=1, **settings)
    model, prompt = tiny_model(tokenizer), torch.arange(100, 900)[None]
    outputs = {"output_scores": True, "output_logits": True, "return_dict_in_generate": True}
    made = model.generate(prompt, do_sample=True, max_new_tokens=1, **settings, **outputs)
    sampler = import_preset(config.to_json_string(), registry).pipeline.start(prompt[0], seed=0)
    torch.testing.assert_close(
        sampler.probabilities(made.logits[0][0]), made.scores[0][0].softmax(0)
    )


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ('{"temp": 1, "num_beam_groups": 2}', ["num_beam_groups"]),
        ('{"temp": 1, "grammar_string": "root ::= x", "encoder_rep_pen": 1.2}', ["grammar", "enc"]),
        ('{"temp": 1, "mirostat_mode": 1, "genamt": 300}', ["mirostat_mode 1", "/setmaxtokens"]),
        ("penalty_alpha: 0.3\ntop_k: 4", ["penalty_alpha"]),
        ("temperature: 0.5\ntop_kk: 4", ["top_kk"]),
        ('{"eos_token_id": 2, "bad_words_ids": [[4], [5, 6]]}', ["[5, 6]", "tokenizer"]),
    ],
)
def test_an_active_setting_without_a_step_is_named(registry, text, named):
    notes = " ".join(import_preset(text, registry, REMEDIES).notes)
    assert [name for name in named if name in notes] == named


def test_a_setting_that_is_not_a_step_gets_only_the_remedy_that_the_caller_gives(registry):
    text = json.dumps({"temp": 1, "seed": 4, "stopping_strings": ["x"]})
    assert import_preset(text, registry).notes[0].endswith(": seed, stopping_strings.")
    (note,) = import_preset(text, registry, REMEDIES).notes
    assert note.endswith(": seed (use /setseed), stopping_strings (use /setstop).")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("top_k: 010", "top_k(10)"),
        ("top_k: !!int 010\ntop_p: ~", "top_k(10)"),
        ("top_k: 4\ntop_k: 4\nname: {{char}}", "top_k(4)"),
        ("temp: 1\nbanned_tokens: [no, 1.50]", 'ban(["no", "1.50"])'),
        ("a: &a {top_k: 3, top_p: 0.5}\n<<: *a\ntop_k: 4", "top_k(4) -> top_p(0.5)"),
        ("a: &a {top_k: 3}\nb: &b {top_k: 5}\n<<: [*a, *b]", "top_k(3)"),
    ],
)
def test_yaml_values_stay_text_and_merge_keys_apply(registry, text, expected):
    assert import_preset(text, registry).pipeline == registry.parse(expected)


def test_a_chat_completion_preset_gives_its_sampling_values_and_no_list_of_providers(registry):
    settings = {"chat_completion_source": "custom", "custom_model": "x", "prompts": [{"a": 1}]}
    settings |= {"temperature": 0.9, "presence_penalty": 0.2, "openai_max_tokens": 300}
    imported = import_preset(json.dumps(settings), registry, REMEDIES)
    assert imported.program == "SillyTavern"
    assert imported.pipeline == registry.parse("presence_penalty(0.2) -> temperature(0.9)")
    assert "/setmaxtokens" in imported.notes[1] and "custom_model" not in str(imported.notes)


def test_a_chat_preset_of_megabytes_gives_its_values(registry):
    prompts = [{"name": str(n), "content": "Stay in character. " * 500} for n in range(300)]
    text = json.dumps({"temperature": 0.9, "prompts": prompts, "prompt_order": []})
    assert import_preset(text, registry).pipeline == registry.parse("temperature(0.9)")


def test_a_note_points_to_a_step_that_exists(registry):
    text = '{"eos_token_id": 2, "presence_penalty": 1.5, "dry_multiplier": 1}'
    assert import_preset(text, registry).notes == [
        "Not imported: presence_penalty (use the step presence_penalty), "
        "dry_multiplier (use the step dry)."
    ]


@pytest.mark.parametrize(
    ("document", "name"),
    [
        ({"name": "Mine", "operation": {"fields": []}}, "LM Studio"),
        ({"inference_params": {"temp": 0.8}}, "LM Studio"),
        ({"presetVersion": 3, "parameters": {"temperature": 1}}, "NovelAI"),
        ({"temperature": 1.3, "tail_free_sampling": 0.9, "order": [2, 3]}, "NovelAI"),
        ({"model_param": "a.gguf", "contextsize": 4096}, "kcpps"),
        ({"spec": "chara_card_v2", "data": {"name": "Ana"}}, "character card"),
        ({"entries": {"0": {"key": ["a"]}}}, "lorebook"),
        ({"input_sequence": "### Instruction:"}, "instruct template"),
        ({"architectures": ["LlamaForCausalLM"], "eos_token_id": 2}, "a model's config.json"),
        ({"temp": 0.7, "topP": 0.9}, "Agnai"),
    ],
)
def test_another_format_is_refused_by_its_name(registry, document, name):
    with pytest.raises(PipelineError, match=f"This is .*{name}.*, which is not imported"):
        import_preset(json.dumps(document), registry)


def test_a_ban_list_too_long_for_a_pipeline_is_cut_and_counted(registry):
    phrases = [f"a tired phrase number {n}" for n in range(900)]
    imported = import_preset(json.dumps(THREE | {"banned_tokens": "\n".join(phrases)}), registry)
    kept = imported.pipeline.steps[0].phrases
    assert kept == phrases[: len(kept)] and len(kept) > 100
    assert f"{900 - len(kept)} of the 900" in imported.notes[0]
    assert "top_k(9)" in str(imported.pipeline)


BILLION_LAUGHS = "a0: &a0 [x]\n" + "".join(
    f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}, *a{n - 1}]\n" for n in range(1, 20)
)
# Few enough aliases, but each one doubles a long list.
DOUBLING = f"a0: &a0 {[1] * 500}\n" + "".join(
    f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 10)
)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (" \n", "is empty"),
        ("[1, 2]", "must be JSON or YAML"),
        ('{"colour": "green"}', "no sampling settings"),
        ('{"temp": 0.7,\n "top_k": 4', "not valid JSON.*line 2"),
        ("top_k: 4\n\ttop_p: 1", "not valid YAML.*line 2"),
        ("temperature: hot", "temperature must be a number, not hot"),
        ('{"temp": NaN}', "temp must be a number"),
        ("top_k: 2.5", "top_k must be a whole number"),
        ("top_p: 90", "top_p: p must be a number from 0 to 1"),
        ("top_k: 4\nTop_K: 5", "top_k twice"),
        ("do_sample: maybe", "do_sample must be true or false"),
        ("dry_multiplier: 1\ndry_sequence_breakers: a b", "dry_sequence_breakers"),
        ('{"pipeline": "top_kk(3)"}', "Did you mean top_k"),
        ('{"pipeline": "greedy", "version": 2}', "newer samplecord"),
        ("top_k: !!python/name:math.pi ''", "tag .* is not allowed"),
        ("a: &a [*a]", "20 levels"),
        ("top_k: 4\ntop_k: 5", "top_k twice"),
        ("top_k: !mine 4", "tag !mine is not allowed"),
        pytest.param(DOUBLING, "too many values", id="few aliases"),
        pytest.param(DOUBLING + "? *a9\n: 1", "too many values", id="aliases in a key"),
        pytest.param(BILLION_LAUGHS, "aliases", id="aliases"),
        pytest.param("[" * 100_000, "20 levels", id="deep JSON"),
        pytest.param("a: " + "[" * 100_000, "nest", id="deep YAML"),
        pytest.param("top_k: 4" + " " * 300_000, "256 KiB", id="large"),
        pytest.param('{"top_k": 4}' + " " * 2**23, "8 MiB", id="large JSON"),
    ],
)
def test_a_bad_file_gets_a_message_that_names_the_cause(registry, text, cause):
    with pytest.raises(PipelineError, match=cause):
        import_preset(text, registry)


KEYS = sorted({key for name in SAMPLES for key in yaml.safe_load(sample(name))})
KEYS += ["suppress_tokens", "bad_words_ids", "sequence_bias", "preset", "options", "modelfile"]
KEYS += ["repeat_penalty", "repeat_last_n", "n_predict", "dynatemp_range", "mirostat"]
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner),
    max_leaves=4,
)


@settings(max_examples=100)
@given(st.dictionaries(st.sampled_from(KEYS), VALUES, max_size=4), st.booleans())
@pytest.mark.slow
def test_any_values_give_a_storable_pipeline_or_a_clear_error(registry, values, as_json):
    try:
        imported = import_preset((json.dumps if as_json else yaml.dump)(values), registry)
    except PipelineError as error:
        assert "\n" not in str(error)
    else:
        assert registry.parse(str(imported.pipeline)) == imported.pipeline
