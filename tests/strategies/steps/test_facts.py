"""Each built-in step's declared facts, against what the step does."""

import pytest
import torch

from samplecord.strategies import Picker, Vocabulary
from samplecord.strategies.hypothesis import Bounds
from samplecord.strategies.pipeline.parameters import example_call
from samplecord.strategies.progress import Setup
from samplecord.strategies.route import Route
from samplecord.strategies.sampler import Sampler
from samplecord.strategies.simulation import run_search
from samplecord.strategies.steps import BUILT_IN_STEPS, PLAIN_STEPS

WORDS = Vocabulary(["<end>", " the", "sorry", *"abcdefghi"], end_ids=[0])
REPLY = [3, 4, 5, 3, 4]
ROWS = [
    *(torch.randn(30, len(WORDS), generator=torch.Generator().manual_seed(0)) * 2),
    torch.zeros(len(WORDS)),
    torch.tensor([0.0, 0, 0, 5, 5, *[0] * 7]),
    torch.tensor([0.0, 0, 0, 9, *[0] * 8]),
    # The best token is the untypical one.
    torch.tensor([0.0, 0, 0, 1, *[0] * 8]),
]
USUAL = [example_call(kind).replace("top_k(50)", "top_k(5)") for kind in PLAIN_STEPS]
# The values at which a fact changes.
EDGES = [
    *(f"{name}({value})" for name in ("top_k", "top_p", "typical", "min_p") for value in (0, 1)),
    *(f"{name}(1)" for name in ("temperature", "repetition_penalty", "tail_free", "xtc")),
    *(f"{name}(0)" for name in ("top_a", "epsilon", "eta", "top_n_sigma", "xtc", "temperature")),
    *(f"{name}(0)" for name in ("frequency_penalty", "presence_penalty", "dry", "smoothing")),
    "no_repeat_ngram(0)",
    "dynamic_temperature(0, 0)",
    "ban([])",
    "logit_bias({})",
]


# The steps that need a search, with values that bite on this vocabulary, and then their no-ops.
SEARCHING = [
    'regex("[a-e]{3}")',
    'choice(["abc", "bad"])',
    'json_schema({"enum": ["abc", "bad"]})',
    """grammar('root ::= "abc" | "bad"')""",
    "min_length(4)",
    "thinking_budget(2)",
    'ban_phrases(["ab", "c"])',
    "guidance(1.5)",
    "best_of_n(4)",
    "beam_search(4)",
    "power_sampling(4)",
    "min_length(0)",
    "ban_phrases([])",
    "guidance(1)",
]


def observe(registry, text):
    """The step, and for each row the probabilities before and after it."""
    pipeline = registry.parse(text)
    pairs = []
    for seed, row in enumerate(ROWS):
        sampler = pipeline.start(seed=seed, vocabulary=WORDS)
        for token in REPLY:
            sampler.accept(token)
        pairs.append((row.softmax(0), sampler.probabilities(row)))
    return pipeline.steps[0], pairs


def observe_search(registry, text, seed):
    """The chosen reply, and the probabilities before and after the step at each of its draws."""
    vocabulary = Vocabulary([*WORDS.texts[:-1], '"'], end_ids=[0])
    pairs = []

    class Watched(Sampler):
        def narrow(self, logits, keep_stages=False):
            stages = super().narrow(logits, keep_stages)
            after = torch.zeros(len(WORDS)).index_put_((stages[-1].ids,), stages[-1].probs)
            pairs.append((logits[0].softmax(0), after))
            return stages

    def model(reply):
        return ROWS[(seed + len(reply)) % len(ROWS)]

    thinks = text.startswith("thinking_budget")
    setup = Setup(thought_marks=("g", "h"), prompt_opens_thought=True) if thinks else Setup()
    sampler = Watched(registry.parse(text).steps, (), seed, vocabulary, setup=setup)
    chosen, _ = run_search(sampler, model, Bounds(4), Route(), lambda reply: model(reply).flip(0))
    return chosen, pairs


@pytest.mark.parametrize("text", USUAL + EDGES)
def test_a_step_does_what_its_facts_say(registry, text):
    step, pairs = observe(registry, text)
    assert_facts(step, pairs)


@pytest.mark.parametrize("text", SEARCHING)
def test_a_step_that_needs_a_search_does_what_its_facts_say(registry, text):
    pairs, has_rivals = [], False
    for seed in range(len(ROWS)):
        chosen, seen = observe_search(registry, text, seed)
        pairs += seen
        has_rivals = has_rivals or bool(chosen.route.rivals)
    assert_facts(registry.parse(text).steps[0], pairs, has_rivals)


def test_every_built_in_step_is_observed(registry):
    observed = {type(registry.parse(text).steps[0]) for text in USUAL + SEARCHING}
    assert observed == set(BUILT_IN_STEPS)


def assert_facts(step, pairs, has_rivals=False):
    """A choice among replies changes their probabilities, even if it changes no token's."""
    facts = step.step_facts()
    is_unchanged = all(torch.allclose(before, after) for before, after in pairs)
    assert facts.is_noop == (is_unchanged and not has_rivals)
    assert facts.leaves_one_token == all(after.count_nonzero() == 1 for _, after in pairs)
    if facts.keeps_top_token:
        assert all(before.argmax() == after.argmax() for before, after in pairs)
    if (facts.cuts or facts.forbids_tokens) and not facts.is_noop:
        # It removes some tokens, and leaves the others in proportion.
        assert any(not after.all() for _, after in pairs)
        for before, after in pairs:
            kept = before.where(after > 0, 0)
            torch.testing.assert_close(after, kept / kept.sum())
    assert (facts.stage is None) == isinstance(step, Picker)


@pytest.mark.parametrize("text", ["typical(0)", "typical(0.5)", "xtc(1)"])
def test_a_cut_that_does_not_promise_the_top_token_can_remove_it(registry, text):
    step, pairs = observe(registry, text)
    assert not step.step_facts().keeps_top_token
    assert any(after[before.argmax()] == 0 for before, after in pairs)
