"""What each kind of server is sent for a pipeline, and what people are told about it."""

import random

import pytest
import torch

from samplecord.config.schema import DEFAULT_PIPELINE
from samplecord.model.remote.dialects import DIALECTS
from samplecord.model.remote.translation import BuiltInSteps, Translation
from samplecord.strategies.pipeline.pipeline import Pipeline
from samplecord.strategies.steps import BUILT_IN_STEPS

EXAMPLES = {
    "temperature": [0, 0.5, 1, 1.7, 3],
    "top_k": [0, 1, 3, 12],
    "top_p": [0, 0.6, 1],
    "min_p": [0.2, 1],
    "typical": [0, 0.6],
    "top_n_sigma": [1],
    "repetition_penalty": ["1.8, spare_special=false", "1.8, window=3, spare_special=false"],
    "frequency_penalty": [1, '1, scope="context", spare_special=false'],
    "presence_penalty": [1.5, '1.5, scope="context", spare_special=false'],
    "logit_bias": ['{"#3": 2}'],
    "dynamic_temperature": ["0.3, 1.5", "0, 0"],
    "top_a": [0.5],
}


def translate(dialect, text, omitted=()) -> Translation:
    return DIALECTS[dialect].translator(4096, omitted).translate(BuiltInSteps().parse(text).steps)


def as_the_server_runs(dialect, sent):
    """The fields as a pipeline again, by each server's own documentation."""
    biases = ", ".join(f'"#{key}": {by}' for key, by in dict(sent.get("logit_bias", {})).items())
    back = f'window={sent.get("repeat_last_n", 0)}, scope="context"'
    back = back if "repeat_penalty" in sent else 'scope="reply"'
    middle, spread = sent["temperature"], sent.get("dynatemp_range")
    repetition = sent.get("repeat_penalty", sent.get("repetition_penalty", 1))
    stages = {
        "penalties": f"repetition_penalty({repetition}, window={sent.get('repeat_last_n', 0)})"
        f" -> frequency_penalty({sent.get('frequency_penalty', 0)}, {back})"
        f" -> presence_penalty({sent.get('presence_penalty', 0)}, {back})",
        "temperature": f"dynamic_temperature({middle - spread}, {middle + spread})"
        if spread
        else f"temperature({middle})",
        "typ_p": f"typical({sent.get('typical_p', 1)})",
        "top_p": f"top_p({sent['top_p']})",
    }
    for name in ("top_k", "min_p", "top_n_sigma"):
        stages[name] = f"{name}({max(0, sent.get(name, 0))})"
    order = {
        "llama-server": sent.get("samplers"),
        "ollama": ["penalties", "top_k", "typ_p", "top_p", "min_p", "temperature"],
    }.get(dialect, ["penalties", "temperature", "min_p", "top_k", "top_p"])
    return " -> ".join([f"logit_bias({{{biases}}})", *(stages[name] for name in order)])


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.slow
def test_without_a_limitation_the_server_draws_from_the_same_distribution(dialect, registry):
    chance, exact = random.Random(1), 0
    logits = torch.randn(24, generator=torch.Generator().manual_seed(1))

    def probabilities(text):
        sampler = registry.parse(text).start(prompt=logits.topk(4).indices.tolist(), seed=1)
        for token in logits.topk(6).indices.tolist()[3:] * 2:
            sampler.accept(token)
        return sampler.probabilities(logits)

    for _ in range(200):
        names = chance.choices(list(EXAMPLES), k=chance.randint(1, 4))
        steps = [f"{name}({chance.choice(EXAMPLES[name])})" for name in names]
        text = " -> ".join([*steps, chance.choice(["greedy", "multinomial", "multinomial"])])
        translation = translate(dialect, text)
        if not translation.limitations:
            exact += 1
            theirs = as_the_server_runs(dialect, translation.fields)
            assert torch.allclose(probabilities(text), probabilities(theirs), atol=1e-5), text
    assert exact > 30


@pytest.mark.parametrize("dialect", DIALECTS)
def test_every_built_in_step_is_sent_or_named(dialect):
    neutral = translate(dialect, "multinomial")
    assert not neutral.limitations
    for kind in BUILT_IN_STEPS:
        required = {key: field for key, field in kind.model_fields.items() if field.is_required()}
        pipeline = Pipeline([kind(**{key: field.examples[0] for key, field in required.items()})])
        result = translate(dialect, str(pipeline))
        named = any(kind.name in note for note in result.limitations)
        assert named or result.fields != neutral.fields or kind.name == "multinomial", kind.name


def test_no_default_of_the_server_is_left_to_act():
    assert translate("llama-server", "multinomial").fields["samplers"] == []
    off = {"temperature": 1, "top_p": 1, "min_p": 0}
    assert translate("vllm", "multinomial").fields == off | {"top_k": -1, "repetition_penalty": 1}
    ollama = off | {"top_k": 0, "repeat_penalty": 1, "frequency_penalty": 0, "presence_penalty": 0}
    assert translate("ollama", "multinomial").fields == ollama
    assert translate("openai", "multinomial").fields == {"temperature": 1, "top_p": 1}


def test_llama_server_gets_the_order_and_never_a_window_of_zero_or_no_breakers():
    fields = translate("llama-server", f"dry(1, breakers=[]) -> {DEFAULT_PIPELINE}").fields
    assert fields["samplers"] == ["dry", "temperature", "penalties", "top_k", "top_p"]
    assert fields["repeat_last_n"] == fields["dry_penalty_last_n"] == 4096
    assert fields["dry_sequence_breakers"]


@pytest.mark.parametrize(
    ("dialect", "text", "told"),
    [
        ("vllm", "mine(3) -> top_k(5)", "mine is left out: a plugin's step needs a local or Ray"),
        ("openai", "top_k(5)", "top_k is left out: the server has no such step."),
        ("vllm", "top_p(0.9) -> temperature(2)", "in the order temperature -> top_p."),
        ("vllm", "temperature(3)", "temperature runs at 2, the server's limit, and not 3."),
        ("vllm", "presence_penalty(1, window=8)", "presence_penalty runs with no window."),
        ("openai", 'logit_bias({" the": 1})', "leaves out tokens given as text"),
        ("llama-server", "top_k(9) -> top_p(0.5) -> top_k(3)", "the second top_k is left out"),
        ("llama-server", "top_k(9) -> mirostat", "with mirostat, the server leaves out top_k."),
        ("llama-server", "frequency_penalty(1)", "frequency_penalty counts the prompt too."),
        ("llama-server", "repetition_penalty(2)", "counts end and template tokens too."),
        ("llama-server", "temperature(2) -> xtc(1) -> greedy", "temperature is left out"),
        ("ollama", "typical(0.5)", "with some models, Ollama ignores typical."),
    ],
)
def test_what_cannot_be_honoured_is_named(dialect, text, told):
    assert told in "\n".join(translate(dialect, text).limitations)


def test_steps_that_change_nothing_get_no_note():
    assert not translate("openai", "top_k(0) -> xtc(0) -> min_p(0)").limitations
    assert not translate("openai", "temperature(0.7) -> top_k(50) -> greedy").limitations


def test_a_step_is_sent_as_greedy_only_if_it_leaves_just_the_top_token():
    assert translate("openai", "top_k(1)") == translate("openai", "greedy")
    for text in ("typical(0)", "min_p(1)"):
        assert translate("ollama", text).fields["temperature"] == 1


def test_an_omitted_field_is_not_sent_and_its_step_is_named():
    result = translate("openai", "temperature(3)", omitted=["temperature", "top_p"])
    assert not result.fields
    assert result.limitations == [
        "temperature is left out: the config's omit_fields holds temperature."
    ]
