"""The settings of Ollama and llama.cpp, in the forms that model cards publish."""

import json

import pytest

from samplecord.strategies import PipelineError
from samplecord.strategies.presets import import_preset

OPTIONS = {"temperature": 0.6, "top_k": 40, "repeat_penalty": 1.1, "repeat_last_n": 64}
MODELFILE = '''# A comment
FROM ./model.gguf
TEMPLATE """{{ .System }}
PARAMETER temperature 2
"""
SYSTEM "Don't pass --temp 3.
parameter top_k 1"
PARAMETER stop "<|im_start|>"
PARAMETER stop "<|im_end|>"
parameter temperature 0.6  # Calm
PARAMETER num_ctx 8192
'''
SHOWN = """  Model
    architecture        qwen3
    parameters          8.2B

  Parameters
    stop              "<|im_end|>"
    temperature       0.6

  License
    Apache License
"""


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(OPTIONS),
        json.dumps({"model": "a", "messages": [], "options": {"temperature": 0.6}}),
        json.dumps({"stop": ["<|im_end|>"], "temperature": 0.6}),
        json.dumps({"modelfile": MODELFILE, "details": {}}),
        MODELFILE,
        MODELFILE.replace("\n", "\r\n"),
        f"```dockerfile\n{MODELFILE}```",
        SHOWN,
        'stop                           "a"\nstop   "b"\ntemperature                    0.6\n',
    ],
    ids=range(9),
)
def test_each_of_ollamas_forms_gets_its_defaults_and_order(registry, text):
    imported = import_preset(text, registry)
    expected = "repetition_penalty(1.1, window=64) -> top_k(40) -> top_p(0.9) -> temperature(0.6)"
    assert (imported.program, imported.pipeline) == ("Ollama", registry.parse(expected))
    assert "Ollama's defaults apply" in imported.notes[0] and "top_p 0.9" in imported.notes[0]


def test_what_a_modelfile_has_besides_steps_is_named(registry):
    notes = import_preset(MODELFILE, registry, {"stop": "/setstop", "system": "/setsystem"}).notes
    assert notes[1] == "Not imported: stop (use /setstop), template, system (use /setsystem)."


@pytest.mark.parametrize(
    "text",
    [
        "--temp 0.6 --min-p 0.01",
        "--temp=0.6\n--min_p='0.01'",
        "./llama-cli \\\n  -m a.gguf -ot '.ffn=CPU' -n -1 \\ \n  --temp 0.6\\\n  --min-p 0.01\n",
        "llama-server.exe -m C:\\models\\a.gguf ^\r\n --temp 0.6 ^\r\n --min-p 0.01",
        '```bash\n# --top-k 1\nllama-cli -p "Why --top-k 2?" --temp 0.6 --min-p 0.01 # Calm\n```',
        "We'd use `--temp 0.6`, and it's best with —min-p 0.01.",
        '{"temperature": 0.6, "min_p": 0.01, "n_predict": -1}',
        '{"default_generation_settings": {"params": {"temperature": 0.6, "min_p": 0.01, '
        '"n_keep": 0}}}',
    ],
    ids=range(8),
)
def test_each_of_llama_cpps_forms_gets_its_defaults_and_order(registry, text):
    imported = import_preset(text, registry)
    expected = "top_k(40) -> top_p(0.95) -> min_p(0.01) -> temperature(0.6)"
    assert (imported.program, imported.pipeline) == ("llama.cpp", registry.parse(expected))
    assert "defaults apply: top_k 40, top_p 0.95, the order" in imported.notes[0]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('--temp 0.6 --samplers "temperature;top_k"', "temperature(0.6) -> top_k(40)"),
        ("--sampler-seq tm", "temperature(0.8) -> min_p(0.05)"),
        ("--samplers temp --dynatemp-range 1", "dynamic_temperature(0, 1.8)"),
        ("--temp 0 --repeat-penalty 1.2 --repeat-last-n -1", "repetition_penalty(1.2) -> greedy"),
        ("--temp 0 --repeat-penalty 1.2 --repeat-last-n 0", "greedy"),
        (
            "--temp 0 --presence-penalty 1",
            'presence_penalty(1, window=64, scope="context")->greedy',
        ),
        ("--mirostat 2 --mirostat-ent 4 --mirostat-lr 0.2", "temperature(0.8) -> mirostat(4, 0.2)"),
        ("--samplers adaptive_p;min_p --adaptive-target 0.5", "min_p(0.05) -> adaptive_p(0.5)"),
        (
            "--samplers dry --dry-multiplier 0.5 --dry-sequence-breaker '\\n' "
            "--dry-sequence-breaker '#'",
            'dry(0.5, breakers=["\\n", "#"])',
        ),
        ("--temp 0 -l 7+1 --logit-bias 8-inf", 'logit_bias({"#7": 1, "#8": -1000}) -> greedy'),
        (
            '{"samplers": ["xtc", "top_k"], "xtc_probability": 0.5, "logit_bias": [[7, false]]}',
            'logit_bias({"#7": -1000}) -> xtc(0.5) -> top_k(40)',
        ),
    ],
)
def test_orders_windows_and_pickers(registry, text, expected):
    assert import_preset(text, registry).pipeline == registry.parse(expected)


def test_flags_that_do_not_act_are_named(registry):
    text = '--temp 0.6 --min-p 0.01 --samplers "top_k;temperature" --grammar-file a --seed 3'
    imported = import_preset(text, registry, {"seed": "/setseed"})
    assert imported.pipeline == registry.parse("top_k(40) -> temperature(0.6)")
    assert imported.notes[0].endswith("its list of samplers leaves them out: min_p.")
    assert imported.notes[2] == "Not imported: --grammar-file, seed (use /setseed)."


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("--temp --top-k 4", "--temp has no value"),
        ("--temp warm", "temperature must be a number"),
        ("llama-cli --temp 0.6\nllama-cli --temp 0.7", "temperature twice"),
        ("llama-server -m a.gguf -c 4096", "no sampling flag"),
        ("python -m mlx_lm.generate --temp 0.6", "flags of mlx_lm"),
        ("FROM llama3\nSYSTEM Be brief", "Modelfile .* no sampling settings"),
        ("FROM llama3\nPARAMETER temperature", "a name and a value"),
    ],
)
def test_bad_settings_get_a_message_that_names_the_cause(registry, text, cause):
    with pytest.raises(PipelineError, match=cause):
        import_preset(text, registry)
