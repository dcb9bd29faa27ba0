"""transformers' processors as the oracle, on a real model's logits."""

import random

import pytest
import torch
import transformers as hf

from samplecord.strategies import PipelineError, Registry, wrap_processor
from samplecord.strategies.pipeline.parameters import build_step
from samplecord.strategies.pipeline.pipeline import Pipeline
from samplecord.strategies.presets import from_generation_config

pytestmark = pytest.mark.slow

TEXT = "The cat sat on the mat. The dog sat on the log. My friend likes to write. The cat sat on"
PAIRS = {
    "temperature(1.3)": hf.TemperatureLogitsWarper(1.3),
    "repetition_penalty(1.3, spare_special=false)": hf.RepetitionPenaltyLogitsProcessor(1.3),
    "top_k(40)": hf.TopKLogitsWarper(40),
    "top_p(0.85)": hf.TopPLogitsWarper(0.85),
    "min_p(0.03)": hf.MinPLogitsWarper(0.03),
    "typical(0.9)": hf.TypicalLogitsWarper(0.9),
    "epsilon(0.002)": hf.EpsilonLogitsWarper(0.002),
    "eta(0.002)": hf.EtaLogitsWarper(0.002),
    "top_h(0.8)": hf.TopHLogitsWarper(0.8),
    'no_repeat_ngram(3, scope="context", spare_special=false)': hf.NoRepeatNGramLogitsProcessor(3),
}


@pytest.fixture(scope="module")
def moments(oracle, tokenizer):
    """(tokens so far, next logits) at several positions in a text."""
    ids = tokenizer(TEXT, return_tensors="pt").input_ids
    with torch.no_grad():
        logits = oracle(ids).logits[0]
    return [
        (ids[:, : position + 1], logits[position])
        for position in (2, 7, 10, 17, 20, len(logits) - 1)
    ]


def compare(pipeline, processors, moments):
    for ids, logits in moments:
        expected = hf.LogitsProcessorList(processors)(ids, logits[None].clone())[0].softmax(0)
        got = pipeline.start(prompt=ids[0].tolist(), seed=1).probabilities(logits)
        # Where a ban removes the last survivor, transformers has NaN and we keep the token.
        if not expected.isnan().any():
            torch.testing.assert_close(got, expected, atol=5e-5, rtol=1e-3, msg=str(pipeline))
            assert int((got > 0).sum()) == pytest.approx(int((expected > 0).sum()), rel=0.002)


@pytest.mark.parametrize("text", PAIRS)
def test_alone(registry, moments, text):
    compare(registry.parse(text), [PAIRS[text]], moments)


def test_in_random_orders(registry, moments):
    chance = random.Random(5)
    for _ in range(25):
        texts = chance.choices(list(PAIRS), k=chance.randint(2, 5))
        compare(registry.parse(" -> ".join(texts)), [PAIRS[text] for text in texts], moments)


@pytest.mark.parametrize(
    "settings",
    [
        {"temperature": 0.6, "top_k": 20, "top_p": 0.95, "repetition_penalty": 1.2},
        {"temperature": 1.4, "min_p": 0.01, "no_repeat_ngram_size": 2},
        {"top_k": 0, "typical_p": 0.9, "eta_cutoff": 0.002, "suppress_tokens": [260]},
    ],
)
def test_a_generation_config_gives_what_generate_samples_from(registry, oracle, moments, settings):
    ids, logits = moments[3]
    config = settings | {"do_sample": True}
    scores = oracle.generate(
        ids, **config, max_new_tokens=1, output_scores=True, return_dict_in_generate=True
    ).scores[0][0]
    sampler = from_generation_config(config, registry).pipeline.start(ids[0].tolist())
    torch.testing.assert_close(sampler.probabilities(logits), scores.softmax(0), atol=1e-4, rtol=0)


def test_a_wrapped_processor_is_a_step(moments, tmp_path):
    (tmp_path / "wrapped.py").write_text(
        "import transformers as hf\n"
        "from samplecord.strategies import hookimpl, wrap_processor\n"
        "@hookimpl\n"
        "def sampling_steps():\n"
        "    return [wrap_processor(hf.RepetitionPenaltyLogitsProcessor, 'hf_penalty'),\n"
        "            wrap_processor(hf.MinPLogitsWarper(0.03), 'hf_min_p')]\n"
    )
    registry = Registry.discover(folder=tmp_path)
    assert registry.failures == []
    pipeline = registry.parse("top_k(40) -> hf_penalty(1.3) -> hf_min_p")
    assert registry.parse(str(pipeline)) == pipeline
    processors = [
        PAIRS["top_k(40)"],
        hf.RepetitionPenaltyLogitsProcessor(1.3),
        PAIRS["min_p(0.03)"],
    ]
    compare(pipeline, processors, moments)
    with pytest.raises(PipelineError, match=r"hf_penalty.*positive"):
        registry.parse("hf_penalty(-1)")


def test_a_wrapped_processor_takes_fixed_arguments():
    kind = wrap_processor(hf.MinLengthLogitsProcessor, "min_length", eos_token_id=0)
    sampler = Pipeline([build_step(kind, {"min_length": 2})]).start(prompt=[1], seed=1)
    logits = torch.tensor([50.0, 0])
    assert [sampler.sample(logits), sampler.sample(logits)] == [1, 0]
