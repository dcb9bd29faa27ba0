"""A pipeline inside the `generate` of transformers, whose own processors are the oracle."""

import pytest
import torch

from samplecord.model import RequestError, logits_processor
from support.models import family_tokenizer, tiny_model
from support.replies import TRICK_STEPS, say


@pytest.fixture(scope="module")
def letters():
    tokenizer = family_tokenizer(special=["<pad>"], ordinary=["<think>", "</think>"])
    tokenizer.pad_token, tokenizer.padding_side = "<pad>", "left"
    return tokenizer


@pytest.fixture(scope="module")
def generate(letters):
    ids = {"eos_token_id": letters.eos_token_id, "pad_token_id": letters.pad_token_id}
    network = tiny_model(letters, **ids)

    def run(prompts, *processors, **options):
        inputs = letters(prompts, padding=True, return_tensors="pt")
        torch.manual_seed(0)
        output = network.generate(
            **inputs, logits_processor=list(processors), **{"max_new_tokens": 12} | options
        )
        return letters.batch_decode(output[:, inputs["input_ids"].shape[1] :], True)

    return run


def test_without_picking_it_samples_as_transformers_own_settings_do(generate, letters):
    processor = logits_processor("temperature(0.6) -> top_k(9) -> top_p(0.8)", letters, pick=False)
    own = generate(["ab"], do_sample=True, temperature=0.6, top_k=9, top_p=0.8)
    assert generate(["ab"], processor, do_sample=True, top_k=0) == own
    assert own != generate(["ab"], do_sample=True, top_k=0)


def test_a_seed_decides_whatever_generate_is_told_and_however_often(generate, letters):
    processor = logits_processor("creative", letters, seed=3)
    first = generate(["ab"], processor)
    assert generate(["ab"], processor, do_sample=True, temperature=5.0) == first
    assert generate(["ab"], logits_processor("creative", letters, seed=4)) != first


def test_each_row_has_its_own_seed_and_state_and_sees_no_padding(generate, letters):
    pipeline, prompts = "dry(2) -> repetition_penalty(3) -> mirostat", ["a", "abcabcab", "a"]
    alone = [
        generate([prompt], logits_processor(pipeline, letters, seed=5 + row))[0]
        for row, prompt in enumerate(prompts)
    ]
    assert generate(prompts, logits_processor(pipeline, letters, seed=5)) == alone


def test_a_constraint_holds_in_rows_that_end_at_different_times(generate, letters):
    files = {"rule": 'root ::= "a" | "bbbb" | "cccccccc"'}
    texts = generate(
        ["</think>"] * 16, logits_processor("grammar(@rule)", letters, seed=1, files=files)
    )
    assert set(texts) == {"a", "bbbb", "cccccccc"}


def test_a_plugins_step_and_the_marks_of_reasoning_work(generate, letters):
    assert generate(["x"], logits_processor(say("Hi"), letters, plugins=TRICK_STEPS)) == ["Hi"]
    [text] = generate(["<think>"], logits_processor("thinking_budget(2)", letters, seed=1))
    assert "</think>" in text


@pytest.mark.parametrize("pipeline", ['ban_phrases(["a"])', "best_of_n(2)", 'guidance(2, "a")'])
def test_a_step_that_needs_the_engine_is_refused_at_once(letters, pipeline):
    with pytest.raises(RequestError, match=f"{pipeline.partition('(')[0]} .* needs a model"):
        logits_processor(pipeline, letters)


def test_beams_are_refused(generate, letters):
    with pytest.raises(RequestError, match="num_beams"):
        generate(["ab"], logits_processor("top_k(9)", letters, pick=False), num_beams=3)


def test_a_prompt_that_goes_on_from_the_last_one_is_told_the_remedy(generate, letters):
    processor = logits_processor("greedy", letters)
    generate(["ab"], processor)
    with pytest.raises(RequestError, match="give it a new processor"):
        generate(["abab"], processor)


def test_a_models_name_is_no_tokenizer():
    with pytest.raises(TypeError, match="AutoTokenizer"):
        logits_processor("greedy", "some/model")
