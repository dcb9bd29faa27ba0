import pytest

from samplecord.strategies import Vocabulary, simulate

LETTERS = Vocabulary(["<end>", "a", "b"], end_ids=[0])


def likes_a_and_then_ends(reply):
    return [9, 0, 0] if len(reply) == 2 else [0, 2, 1]


def test_the_result_has_the_end_token_but_not_its_text(registry):
    result = simulate(registry.parse("greedy"), likes_a_and_then_ends, LETTERS)
    assert (result.text, result.tokens, result.is_valid) == ("aa", (1, 1, 0), True)
    assert result.taken_back == result.rivals == []


def test_it_reports_what_a_step_that_reads_a_file_took_back(registry):
    pipeline = registry.parse("ban_phrases(@Mine) -> greedy")
    result = simulate(pipeline, likes_a_and_then_ends, LETTERS, files={"mine": "aa"})
    assert (result.text, result.taken_back) == ("ba", ["aa"])


def test_it_reports_the_losing_replies(registry):
    result = simulate(registry.parse("beam_search(2)"), lambda _: [0, 2, 1], LETTERS, max_tokens=1)
    assert (result.text, result.rivals) == ("a", ["b"])


def test_a_companion_needs_a_model_of_its_own(registry):
    pipeline = registry.parse("guidance(3) -> greedy")
    with pytest.raises(ValueError, match="guidance reads a second context"):
        simulate(pipeline, likes_a_and_then_ends, LETTERS)
    result = simulate(pipeline, lambda _: [0, 2, 1], LETTERS, companion=lambda _: [9, 9, 0])
    assert result.text == "b" * 20


def test_a_reply_has_at_least_one_token(registry):
    with pytest.raises(ValueError, match="at least 1"):
        simulate(registry.parse("greedy"), likes_a_and_then_ends, LETTERS, max_tokens=0)


def test_a_prompt_is_token_ids_and_not_text(registry):
    pipeline = registry.parse("repetition_penalty(9) -> greedy")
    assert simulate(pipeline, likes_a_and_then_ends, LETTERS, prompt=[1]).text == "ba"
    for text in ("a", "1"):
        with pytest.raises(TypeError, match=r"vocabulary\.encode"):
            simulate(pipeline, likes_a_and_then_ends, LETTERS, prompt=text)
