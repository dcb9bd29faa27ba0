import pytest

from samplecord.strategies.pipeline.lint import advise

START = "temperature(0.7) -> top_k(50) -> top_p(0.9)"


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("top_k(1) -> repetition_penalty(1.2)", "top_k(1) leaves one token, so repetition_penalty"),
        ("temperature(0) -> dry(1) -> top_p(0.5)", "so dry and top_p after it can do nothing"),
        ('min_p(0.1) -> ban(["a"])', "ban comes after min_p(0.1)"),
        ("top_p(0.9) -> no_repeat_ngram(3)", "no_repeat_ngram comes after top_p(0.9)"),
        ('p_less -> logit_bias({"#1": 5})', "logit_bias comes after p_less"),
        ("top_k(5) -> top_k(9)", "top_k(9) can do nothing after top_k(5)"),
        ("top_k(5) -> mirostat", "mirostat makes its own cut"),
        ("adaptive_p(0.5)", "draws from the whole tail"),
        ("dry(1) -> temperature(2) -> greedy", "which temperature before it cannot change"),
    ],
)
def test_an_order_that_cannot_work_is_pointed_out(registry, text, advice):
    (given,) = advise(registry.parse(text))
    assert advice in given


@pytest.mark.parametrize(
    "text",
    [
        START,
        "repetition_penalty(1.2) -> top_k(1)",
        'top_k(0) -> top_p(1) -> ban(["a"])',
        "top_k(9) -> top_k(5)",
        "min_p(0.05) -> adaptive_p(0.5)",
        "top_k(9) -> dry(1) -> greedy",
        "xtc(0.5) -> greedy",
        # Tokens that tie with the best survive min_p(1), and the penalty chooses among them.
        "min_p(1) -> repetition_penalty(1.2)",
    ],
)
def test_a_sound_order_draws_no_advice(registry, text):
    assert advise(registry.parse(text)) == []


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("top_k(1) -> repetition_penalty(1.2)", "so repetition_penalty after it can do nothing"),
        ("temperature(0) -> dry(1) -> greedy", "so dry after it"),
        ('top_p(0.9) -> ban(["a"])', "ban comes after top_p(0.9)"),
        ('min_p(0.1) -> logit_bias({"a": 5})', "logit_bias comes after"),
        ("top_k(5) -> top_k(9)", "top_k(9) can do nothing after top_k(5)"),
        ("top_k(5) -> mirostat", "may never reach its target"),
        ("dry(1) -> temperature(2) -> top_k(5) -> greedy", "temperature and top_k before it"),
        ('top_k(0) -> top_p(1) -> ban(["a"]) -> top_k(1)', None),
        ("top_k(5) -> repetition_penalty(2) -> greedy", None),
        ("temperature(0.7) -> repetition_penalty(1.1) -> top_k(50) -> top_p(0.9)", None),
    ],
)
def test_advice_on_longer_pipelines(registry, text, advice):
    notes = advise(registry.parse(text))
    assert advice in " ".join(notes) if advice else not notes
