"""Each step on cases that can be checked by hand."""

import json
import math
import random
from pathlib import Path

import pytest
import torch

from samplecord.strategies import StepError, Vocabulary

LLAMA_CPP_CASES = Path(__file__).parents[4] / "shared" / "sampler_cases.json"


def distribution(registry, text, probs, reply=(), prompt=(), vocabulary=None, seed=1):
    sampler = registry.parse(text).start(prompt=prompt, seed=seed, vocabulary=vocabulary)
    for token in reply:
        sampler.accept(token)
    return sampler.probabilities(torch.tensor(probs).log()).tolist()


def normalised(weights):
    return pytest.approx([weight / sum(weights) for weight in weights], abs=1e-5)


def softmax(logits):
    return normalised([math.exp(logit) for logit in logits])


@pytest.mark.parametrize(
    ("text", "probs", "weights"),
    [
        ("temperature(0.5)", [0.5, 0.3, 0.2], [25, 9, 4]),
        ("temperature(0.000001)", [0.3, 0.5, 0.2], [0, 1, 0]),
        ("top_k(2)", [0.2, 0.5, 0.3], [0, 5, 3]),
        ("top_k(2)", [0.2, 0.4, 0.2, 0.2], [1, 2, 0, 0]),
        ("top_k(0)", [0.5, 0.3, 0.2], [5, 3, 2]),
        ("top_p(0.8)", [0.5, 0.3, 0.2], [5, 3, 0]),
        ("top_p(0.81)", [0.5, 0.3, 0.2], [5, 3, 2]),
        ("top_p(0.5)", [0.5, 0.3, 0.2], [1, 0, 0]),
        ("top_p(0)", [0.3, 0.5, 0.2], [0, 1, 0]),
        ("greedy", [0.2, 0.4, 0.4], [0, 1, 0]),
        ("min_p(0.4)", [0.5, 0.3, 0.2], [5, 3, 2]),
        ("min_p(0.41)", [0.5, 0.3, 0.2], [5, 3, 0]),
        # H = 1.03; the surprises are 0.69, 1.20 and 1.61.
        ("typical(0.3)", [0.5, 0.3, 0.2], [0, 1, 0]),
        ("top_a(0.9)", [0.5, 0.3, 0.2], [5, 3, 0]),
        # The second differences are 0.25, 0.02 and 0.02: running shares 0.86, 0.93 and 1.
        ("tail_free(0.9)", [0.54, 0.21, 0.13, 0.07, 0.03], [54, 21, 0, 0, 0]),
        ("tail_free(0.5)", [0.54, 0.21, 0.13, 0.07, 0.03], [1, 0, 0, 0, 0]),
        ("tail_free(0.5)", [0.25] * 4, [1] * 4),
        ("tail_free(0.5)", [0.4, 0.3, 0.2, 0.1], [4, 3, 2, 1]),
        ("epsilon(0.3)", [0.5, 0.3, 0.2], [5, 3, 0]),
        ("epsilon(0.9)", [0.5, 0.3, 0.2], [1, 0, 0]),
        # The floor is min(0.49, 0.7 * exp(-1.03)) = 0.25.
        ("eta(0.49)", [0.5, 0.3, 0.2], [5, 3, 0]),
        # The population's deviation is 0.375 and the sample's 0.459; the gap is 0.511.
        ("top_n_sigma(1.3)", [0.5, 0.3, 0.2], [1, 0, 0]),
        ("top_n_sigma(1.4)", [0.5, 0.3, 0.2], [5, 3, 0]),
        # The running shares of the entropy are 0.34, 0.69 and 1.
        ("top_h(0.7)", [0.5, 0.3, 0.2], [5, 3, 0]),
        ("top_h(0.1)", [0.5, 0.3, 0.2], [1, 0, 0]),
        ("p_less", [0.45, 0.4, 0.15], [45, 40, 0]),
        ("p_less", [1 / 7] * 7, [1] * 7),
        ("xtc(1, 0.25)", [0.5, 0.3, 0.2], [0, 3, 2]),
        ("xtc(0, 0.25)", [0.5, 0.3, 0.2], [5, 3, 2]),
        # H / ln 3 = 0.94639, so the temperature is 0.5 + 0.94639^2.
        ("dynamic_temperature(0.5, 1.5, 2)", [0.5, 0.25, 0.25], [2 ** (1 / 1.39566), 1, 1]),
        ("smoothing(0.5)", [1, math.e**-1, math.e**-2], [1, math.e**-0.5, math.e**-2]),
        ("smoothing(1, 2)", [1, math.e**-1, math.e**-2], [1, math.e**-1, math.e**-6]),
        ("smoothing(0)", [0.5, 0.3, 0.2], [5, 3, 2]),
        ('logit_bias({"#2": 1, "#99": 5})', [0.5, 0.3, 0.2], [5, 3, 2 * math.e]),
        ("mirostat(1)", [0.5, 0.3, 0.2], [5, 3, 0]),
        ("adaptive_p(0.3)", [0.6, 0.3, 0.1], [math.e**-5, 1, math.e ** (-8 / 3)]),
        # A later step sees only the survivors.
        ("top_k(2) -> top_p(0.6)", [0.5, 0.3, 0.2], [1, 0, 0]),
        ("top_k(2) -> top_n_sigma(2.1)", [0.5, 0.3, 0.2], [5, 3, 0]),
        ('top_k(2) -> logit_bias({"#2": 100})', [0.5, 0.3, 0.2], [5, 3, 0]),
        ("top_k(2) -> dynamic_temperature(0, 2)", [0.4, 0.4, 0.2], [1, 1, 0]),
    ],
)
def test_step(registry, text, probs, weights):
    assert distribution(registry, text, probs) == normalised(weights)


@pytest.mark.skipif(not LLAMA_CPP_CASES.exists(), reason="llama.cpp's figures are not here")
def test_figures_from_llama_cpp(registry):
    cases = json.loads(LLAMA_CPP_CASES.read_text())["cases"]
    assert cases
    for case in cases:
        got = distribution(registry, case["pipeline"], case["probs"], case["reply"])
        assert got == pytest.approx(case["expected"], abs=1e-4), case


@pytest.mark.parametrize(
    ("text", "logits"),
    [
        ("repetition_penalty(1.2)", [8 / 1.2, -2.4, 7 / 1.2, 6]),
        ('repetition_penalty(1.2, 0, "reply")', [8, -2.4, 7 / 1.2, 6]),
        ("repetition_penalty(1.2, window=1)", [8, -2, 7 / 1.2, 6]),
        ("temperature(2) -> repetition_penalty(1.2)", [4 / 1.2, -1.2, 3.5 / 1.2, 3]),
        ("frequency_penalty(1)", [8, -3, 5, 6]),
        ('frequency_penalty(1, scope="context")', [7, -3, 5, 6]),
        ("presence_penalty(1)", [8, -3, 6, 6]),
        ("presence_penalty(1) -> presence_penalty(1, window=2)", [8, -3, 5, 6]),
    ],
)
def test_penalties(registry, text, logits):
    sampler = registry.parse(text).start(prompt=[0], seed=1)
    for token in (1, 2, 2):
        sampler.accept(token)
    got = sampler.probabilities(torch.tensor([8.0, -2, 7, 6])).log()
    assert got.tolist() == pytest.approx(torch.tensor(logits).float().log_softmax(0).tolist(), 1e-4)


def test_the_penalty_spares_the_end_token_and_lowers_a_negative_logit(registry):
    vocabulary = Vocabulary(["a", "b", "<end>"], end_ids=[2])
    logits = torch.tensor([-2.0, 0, 3])

    def after(text):
        sampler = registry.parse(text).start([0, 2] * 20, 1, vocabulary)
        return sampler.probabilities(logits).tolist()

    assert after("repetition_penalty(1.5)") == softmax([-3, 0, 3])
    assert after("repetition_penalty(1.5, spare_special=false)") == softmax([-3, 0, 2])


@pytest.mark.parametrize(
    "text",
    [
        "temperature(0.0001)",
        "top_p(1e-8)",
        "top_k(9999999) -> greedy",
        " -> ".join(["temperature(0.0001)"] * 12),
    ],
)
def test_extreme_settings_on_float16(registry, text):
    logits = torch.tensor([11.0, 30.0, -20.0, 29.0], dtype=torch.float16)
    assert registry.parse(text).start(seed=1).sample(logits) == 1


def test_top_p_beyond_its_first_look(registry):
    assert sum(p > 0 for p in distribution(registry, "top_p(0.5)", [1 / 4000] * 4000)) == 2000


@pytest.mark.slow
def test_xtc_never_removes_an_end_token_and_acts_as_often_as_asked(registry):
    vocabulary = Vocabulary(["<end>", "a", "b", "c"], end_ids=[0])
    probs = [0.4, 0.3, 0.2, 0.1]
    got = distribution(registry, "xtc(1, 0.15)", probs, vocabulary=vocabulary)
    assert got == normalised([4, 0, 2, 1])
    acted = sum(distribution(registry, "xtc(0.3)", probs, seed=n)[0] == 0 for n in range(500))
    assert 120 < acted < 180


def test_mirostat_moves_its_cut_after_each_token(registry):
    logits = torch.tensor([0.5, 0.3, 0.2]).log()
    sampler = registry.parse("mirostat(1.1, 0.5)").start(seed=1)
    # mu = 2.2 gives a floor of 0.218. Token 0 then has a surprise of 0.678 bits, so mu = 2.411.
    assert sampler.probabilities(logits).tolist() == normalised([5, 3, 0])
    sampler.accept(0)
    assert sampler.probabilities(logits).tolist() == normalised([5, 3, 2])
    sampler.accept(2)
    assert sampler.probabilities(logits).tolist() == normalised([5, 3, 0])


def test_adaptive_p_aims_lower_after_a_likely_token(registry):
    logits = torch.tensor([0.6, 0.3, 0.1]).log()
    sampler = registry.parse("adaptive_p(0.4, 0.5)").start(seed=1)
    sampler.probabilities(logits)
    sampler.accept(0)
    # The average is now 0.5, so the aim is 0.3.
    assert sampler.probabilities(logits).tolist() == softmax([-5, 0, -8 / 3])


def repeat_length(history, token, breakers):
    """By the definition: the longest suffix that occurred earlier, followed by this token."""
    lengths = [
        length
        for length in range(len(history))
        for end in range(length, len(history))
        if history[end] == token
        and history[end - length : end] == history[len(history) - length :]
        and not breakers & set(history[len(history) - length :])
    ]
    return max(lengths, default=-1)


@pytest.mark.slow
def test_dry_and_the_ngram_ban_agree_with_a_naive_reference(registry):
    chance = random.Random(3)
    vocabulary = Vocabulary(["a", "b", "c", "d:", "e"])
    for _ in range(200):
        tokens = chance.choices(range(4), [8, 6, 1, 1], k=chance.randrange(25))
        split, window = chance.randint(0, len(tokens)), chance.choice([0, 0, 4, 9])
        scope, size = chance.choice(["context", "reply"]), chance.randint(1, 4)
        history = (tokens if scope == "context" else tokens[split:])[-window:]
        where = f'window={window}, scope="{scope}"'
        given = {"prompt": tokens[:split], "reply": tokens[split:], "vocabulary": vocabulary}

        lengths = [repeat_length(history, token, {3}) if token != 3 else -1 for token in range(5)]
        got = distribution(registry, f"dry(0.5, 1.2, {size}, {where})", [0.2] * 5, **given)
        assert got == softmax([-0.5 * 1.2 ** (n - size) * (n >= size) for n in lengths])

        allowed = [repeat_length(history, token, set()) < size - 1 for token in range(5)]
        got = distribution(registry, f"no_repeat_ngram({size}, {where})", [0.2] * 5, **given)
        assert got == normalised(allowed)


@pytest.mark.parametrize(
    ("breaker", "length"), [("Llanfair", 2), ("nfa", 2), ("fair b", 1), (" a Llan", 3), ("Llax", 5)]
)
def test_a_breaker_of_several_tokens_ends_a_repeat(registry, breaker, length):
    vocabulary = Vocabulary([" a", " Llan", "fair", " b", " c", " d"])
    pipeline = f'dry(1, 2, 1, breakers=["{breaker}"])'
    history = {"prompt": [0, 1, 2, 3, 4, 5, 0, 1], "reply": [2, 3, 4], "vocabulary": vocabulary}
    got = distribution(registry, pipeline, [1 / 6] * 6, **history)
    assert got == softmax([0, 0, 0, 0, 0, -(2 ** (length - 1))])


@pytest.mark.parametrize("breaker", ["Llanfairfechan", "🦊"])
@pytest.mark.slow
def test_a_breaker_ends_a_repeat_however_a_tokenizer_splits_it(registry, tokenizer, breaker):
    vocabulary = Vocabulary.from_tokenizer(tokenizer)
    prompt = vocabulary.encode(f"We saw {breaker} at noon. We saw {breaker} at")

    def is_penalised(breakers):
        pipeline = registry.parse(f"dry(5, breakers={breakers})")
        sampler = pipeline.start(prompt, vocabulary=vocabulary)
        chances = sampler.probabilities(torch.zeros(len(vocabulary)))
        return chances[vocabulary.encode(" noon")[0]] < chances.max()

    assert is_penalised("[]") and not is_penalised(f'["{breaker}"]')


@pytest.mark.parametrize("length", [1300, 200_000])
@pytest.mark.slow
def test_dry_over_a_long_repeat(registry, length):
    # A quadratic search would not finish the longer one.
    got = distribution(registry, "dry(100, 10)", [0.9, 0.05, 0.05], [0] * 5, [0] * length)
    assert got == normalised([0, 1, 1])


def banned_after(registry, vocabulary, words, reply):
    sampler = registry.parse(f"ban({json.dumps(words)})").start(seed=1, vocabulary=vocabulary)
    for token in reply:
        sampler.accept(token)
    probs = sampler.probabilities(torch.zeros(len(vocabulary)))
    return {vocabulary.texts[token] for token in (probs == 0).nonzero().flatten()}


@pytest.mark.slow
def test_ban_covers_space_capital_and_other_splits(registry, vocabulary):
    def banned(words, text):
        return banned_after(registry, vocabulary, words, vocabulary.encode(text))

    assert banned(["cat"], "The") == {"cat", " cat", "Cat", " Cat"}
    assert "is" in banned(["Paris"], "In Par")
    assert "is" not in banned(["Paris"], "In Compar")
    assert " AI" in banned(["as an AI"], "Well. As an")
    assert " AI" not in banned(["as an AI"], "Well. It is an")


@pytest.mark.slow
def test_ban_sees_a_character_that_spans_tokens(registry, vocabulary):
    *start, last = vocabulary.encode("🦊")
    sampler = registry.parse('ban(["🦊"])').start(seed=1, vocabulary=vocabulary)
    for token in start:
        assert sampler.probabilities(torch.zeros(len(vocabulary)))[token] > 0
        sampler.accept(token)
    assert sampler.probabilities(torch.zeros(len(vocabulary)))[last] == 0


@pytest.mark.slow
def test_logit_bias_takes_one_tokens_text(registry, vocabulary):
    logits = torch.zeros(len(vocabulary))
    sampler = registry.parse('logit_bias({" cat": 50})').start(seed=1, vocabulary=vocabulary)
    assert vocabulary.decode([sampler.sample(logits)]) == " cat"
    for key, problem in (("purple cat", "not one token but"), ("#99999", "past this model's")):
        with pytest.raises(StepError, match=problem):
            registry.parse(f'logit_bias({{"{key}": 1}})').start(vocabulary=vocabulary)
