import pytest
import torch
import transformers

from samplecord.strategies import PipelineError, Registry, wrap_processor
from samplecord.strategies.pipeline.parameters import build_step, parameters_of
from samplecord.strategies.pipeline.pipeline import Pipeline

pytestmark = pytest.mark.slow

PLUGIN = """
import torch
import transformers as t
from samplecord.strategies import hookimpl, wrap_processor

class Counting(t.LogitsProcessor):
    calls = 0
    def __call__(self, input_ids, scores):
        self.calls += 1
        return scores.index_fill(1, torch.tensor([self.calls]), 100)

@hookimpl
def sampling_steps():
    return [
        wrap_processor(t.TopKLogitsWarper, "hf_top_k"),
        wrap_processor(t.RepetitionPenaltyLogitsProcessor, "hf_penalty"),
        wrap_processor(t.MinLengthLogitsProcessor, "hf_min_length", eos_token_id=3),
        wrap_processor(t.SequenceBiasLogitsProcessor([[[9, 4], 5.0]]), "hf_bias"),
        wrap_processor(t.NoBadWordsLogitsProcessor, "hf_bad_words"),
        wrap_processor(Counting(), "counting"),
    ]
"""
LOGITS = torch.randn(40, generator=torch.Generator().manual_seed(0))
PROMPT = [5, 2, 9]


@pytest.fixture(scope="module")
def wrapped(tmp_path_factory):
    file = tmp_path_factory.mktemp("plugin") / "wrapped.py"
    file.write_text(PLUGIN)
    registry = Registry.discover([file])
    assert registry.failures == []
    return registry


@pytest.mark.parametrize(
    ("text", "name", "arguments"),
    [
        ("hf_top_k(4)", "TopKLogitsWarper", [4]),
        ("hf_penalty(2)", "RepetitionPenaltyLogitsProcessor", [2.0]),
        ("hf_min_length(10)", "MinLengthLogitsProcessor", [10, 3]),
        ("hf_bias", "SequenceBiasLogitsProcessor", [[[[9, 4], 5.0]]]),
        ("hf_bad_words([[9, 7], [1]])", "NoBadWordsLogitsProcessor", [[[9, 7], [1]]]),
    ],
)
@pytest.mark.parametrize("k", [40, 15])
def test_a_wrapped_processor_acts_as_it_does_in_transformers(wrapped, text, name, arguments, k):
    prompt = torch.tensor([PROMPT])
    cut = transformers.TopKLogitsWarper(k)(prompt, LOGITS[None].clone())
    expected = getattr(transformers, name)(*arguments)(prompt, cut)[0].softmax(0)
    pipeline = wrapped.parse(f"top_k({k}) -> {text}")
    torch.testing.assert_close(pipeline.start(PROMPT, seed=0).probabilities(LOGITS), expected)
    assert wrapped.parse(str(pipeline)) == pipeline


def test_the_processors_own_check_refuses_a_value_when_it_is_typed(wrapped):
    with pytest.raises(PipelineError, match=r"hf_top_k.*strictly positive"):
        wrapped.parse("hf_top_k(-1)")


def test_each_reply_has_its_own_copy_of_a_stateful_processor(wrapped):
    pipeline = wrapped.parse("counting -> greedy")
    first, second = pipeline.start(), pipeline.start()
    assert [sampler.sample(LOGITS) for sampler in (first, first, second, first)] == [1, 2, 1, 3]


def test_asking_for_the_probabilities_does_not_advance_a_stateful_processor(wrapped):
    sampler = wrapped.parse("counting").start()
    assert [int(sampler.probabilities(LOGITS).argmax()) for _ in range(2)] == [1, 1]
    assert [sampler.sample(LOGITS), sampler.sample(LOGITS)] == [1, 2]


def test_a_parameter_that_cannot_be_typed_must_be_fixed():
    kind = transformers.PrefixConstrainedLogitsProcessor
    with pytest.raises(TypeError, match="prefix_allowed_tokens_fn"):
        wrap_processor(kind, "prefix")
    step = wrap_processor(kind, "prefix", prefix_allowed_tokens_fn=lambda row, ids: [7])
    assert [parameter.name for parameter in parameters_of(step)] == ["num_beams"]
    assert Pipeline([build_step(step, {"num_beams": 1})]).start(PROMPT).sample(LOGITS) == 7
