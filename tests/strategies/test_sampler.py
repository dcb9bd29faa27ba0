import math
from collections import Counter

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from samplecord.strategies import Picker, Step, StepError, Vocabulary
from samplecord.strategies.pipeline.parameters import build_step
from samplecord.strategies.pipeline.pipeline import Pipeline
from samplecord.strategies.steps import PLAIN_STEPS

THREE = torch.tensor([0.5, 0.3, 0.2]).log()
WORDS = Vocabulary(["<end>", "a", " a", "b", ":", "c"], end_ids=[0])


@pytest.mark.parametrize("across", ["positions", "seeds"])
@pytest.mark.slow
def test_draws_pass_a_chi_square_test(registry, across):
    pipeline, draws = registry.parse("multinomial"), 3000
    sampler = pipeline.start(seed=7)
    counts = Counter(
        (sampler if across == "positions" else pipeline.start(seed=n)).sample(THREE)
        for n in range(draws)
    )
    expected = [0.5 * draws, 0.3 * draws, 0.2 * draws]
    chi_square = sum((counts[token] - mean) ** 2 / mean for token, mean in enumerate(expected))
    assert chi_square < 9.21  # The 1% point for two degrees of freedom.


def test_a_seed_gives_the_same_draws_whatever_else_samples(registry):
    pipeline = registry.parse("xtc(0.5) -> mirostat")
    alone, crowded, other = (pipeline.start(seed=seed) for seed in (4, 4, 5))
    expected = [alone.sample(THREE) for _ in range(50)]
    pairs = [(crowded.sample(THREE), other.sample(THREE), torch.rand(1)) for _ in range(50)]
    assert [pair[0] for pair in pairs] == expected != [pair[1] for pair in pairs]


def test_accept_after_probabilities_updates_a_picker_as_a_draw_would(registry):
    for text in ("mirostat(1.1, 0.5)", "adaptive_p(0.3, 0.5)"):
        drawing, told = (registry.parse(text).start(seed=2) for _ in range(2))
        for _ in range(20):
            assert torch.equal(told.probabilities(THREE), drawing.probabilities(THREE))
            told.accept(drawing.sample(THREE))


def test_minus_infinity_is_not_a_candidate(registry):
    logits = torch.tensor([-math.inf, 1.0, 3.0, -math.inf])
    got = registry.parse("top_n_sigma(2) -> smoothing(0.25)").start().probabilities(logits)
    assert got.tolist() == pytest.approx([0, 1 / (1 + math.e), 1 / (1 + 1 / math.e), 0])


@pytest.mark.parametrize("logits", [[0, math.nan], [0, math.inf], [-math.inf, -math.inf]])
def test_bad_logits_are_blamed_on_the_model(registry, logits):
    with pytest.raises(ValueError, match="The model gave"):
        registry.parse("greedy").start().sample(torch.tensor(logits))


@pytest.mark.parametrize(
    ("how", "problem"),
    [
        ("raise", "failed: KeyError: 'oops'"),
        ("exit", "failed: SystemExit"),
        ("nothing", "returned nothing"),
        ("tensor", "returned a Tensor"),
        ("nan", "NaN"),
        ("nan_in_place", "NaN"),
        ("inf", r"\+inf"),
        ("foreign", "not candidates"),
        ("twice", "twice"),
    ],
)
def test_a_broken_step_is_named(registry, how, problem):
    sampler = registry.parse(f"top_k(2) -> misbehave({how})").start(seed=1)
    sampler.sample(THREE)
    with pytest.raises(StepError, match=f"The step misbehave .*{problem}"):
        sampler.sample(THREE)


@pytest.mark.parametrize("choice", [2, -1, None, 0.5, 10**30])
def test_a_picker_must_pick_a_candidate(registry, choice):
    class Stubborn(Picker):
        name = "stubborn"

        def pick(self, candidates, context):
            return choice

    top_two = build_step(registry.steps["top_k"], {"k": 2})
    with pytest.raises(StepError, match="stubborn picked"):
        Pipeline([top_two, Stubborn()]).start().sample(THREE)


def test_state_belongs_to_one_reply_and_writes_do_not_reach_the_input():
    class NeverAgain(Step):
        name = "never_again"
        _used: list[int] = []

        def apply(self, candidates, context):
            assert self._used == list(context.reply)
            candidates.logits[self._used] = -math.inf
            return candidates

        def accept(self, token, context):
            self._used.append(token)

    pipeline, logits = Pipeline([NeverAgain()]), THREE.clone()
    for seed in range(2):
        sampler = pipeline.start(seed=seed)
        assert {sampler.sample(logits) for _ in range(3)} == {0, 1, 2}
    assert sampler.sample(logits) in (0, 1, 2)
    assert torch.equal(logits, THREE)


def values_for(schema):
    if "enum" in schema:
        return st.sampled_from(schema["enum"])
    low, high = schema.get("minimum"), schema.get("maximum")
    return {
        "number": lambda: st.floats(low, high),
        "integer": lambda: st.integers(low, high) | st.integers(low, 4),
        "boolean": st.booleans,
        "array": lambda: st.lists(st.sampled_from(["a", "b c", ":", '"\\é']), max_size=3),
        "object": lambda: st.dictionaries(st.sampled_from(["#1", "b"]), st.floats(-1000, 1000)),
    }[schema["type"]]()


@st.composite
def steps(draw, pickers):
    kind = draw(st.sampled_from([k for k in PLAIN_STEPS if issubclass(k, Picker) == pickers]))
    schemas = kind.model_json_schema()["properties"]
    values = {name: draw(values_for(schema)) for name, schema in schemas.items()}
    if "low" in values:
        values["low"], values["high"] = sorted([values["low"], values["high"]])
    return build_step(kind, values)


finite = st.floats(allow_nan=False, allow_infinity=False, width=32) | st.sampled_from([0, 1, -3])


@settings(max_examples=400)
@given(
    chosen=st.lists(steps(pickers=False), max_size=6),
    picker=steps(pickers=True),
    values=st.lists(finite, min_size=1, max_size=8),
    prompt=st.lists(st.integers(0, 9), max_size=10),
)
@pytest.mark.slow
def test_any_pipeline_gives_a_distribution(registry, chosen, picker, values, prompt):
    pipeline = Pipeline([*chosen, picker])
    assert registry.parse(str(pipeline)) == pipeline
    logits = torch.tensor(values, dtype=torch.float32)
    sampler = pipeline.start(prompt, seed=1, vocabulary=WORDS)
    for _ in range(3):
        probs = sampler.probabilities(logits)
        assert probs.min() >= 0 and float(probs.sum()) == pytest.approx(1, abs=1e-5)
        assert torch.equal(probs, sampler.probabilities(logits))
        assert probs[sampler.sample(logits)] > 0
    assert torch.equal(logits, torch.tensor(values, dtype=torch.float32))
