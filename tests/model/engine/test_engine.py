"""The decoding loop, with transformers' generate() as the oracle."""

import math
from unittest import mock

import pytest
import torch
import transformers

from samplecord.model.errors import ModelError
from samplecord.model.events import Failed
from samplecord.model.request import Message
from support.models import GPT2, greedy_oracle, save_tiny_model, tiny_model
from support.replies import request, run_engine, say

pytestmark = pytest.mark.slow


def test_greedy_equals_generate_on_the_real_model(smol_engine, oracle, tokenizer):
    questions = ["Write a short story about a fox.", "What is the capital of France?"]
    requests = [request(question, max_tokens=32) for question in questions]
    outcomes = run_engine(smol_engine, *requests)
    assert [outcome.end.finish for outcome in outcomes] == ["length", "eos"]
    for question, outcome in zip(questions, outcomes, strict=True):
        chat = [{"role": "user", "content": question}]
        templated = tokenizer.apply_chat_template(chat, add_generation_prompt=True)
        assert outcome.prompt_ids == templated["input_ids"]
        assert list(outcome.end.token_ids) == greedy_oracle(oracle, outcome.prompt_ids, 32)
        assert outcome.text == tokenizer.decode(outcome.end.token_ids, skip_special_tokens=True)


@pytest.mark.parametrize(
    ("kind", "config"),
    [
        ("qwen3", {"head_dim": 8}),
        ("gemma2", {"head_dim": 8, "sliding_window": 8, "tie_word_embeddings": False}),
        ("gpt_neox", {}),
        ("mamba", {"tie_word_embeddings": False}),
        ("rwkv", {}),
    ],
)
def test_greedy_equals_generate_on_other_architectures(
    make_engine, tokenizer, tmp_path, kind, config
):
    folder = save_tiny_model(tmp_path, tokenizer, kind, **config)
    (outcome,) = run_engine(make_engine(folder), request(max_tokens=10))
    model = transformers.AutoModelForCausalLM.from_pretrained(folder)
    assert list(outcome.end.token_ids) == greedy_oracle(model, outcome.prompt_ids, 10)


def test_a_model_with_no_template_gets_a_transcript(make_engine):
    engine = make_engine(GPT2)
    chat = request("Hi", Message("assistant", " Hello."), "Who are you?", system="Be kind.")
    assert engine.info.context_tokens == 1024
    assert engine.preview(chat).text == (
        "Be kind.\nUser: Hi\nAssistant: Hello.\nUser: Who are you?\nAssistant:"
    )
    real, scripted = run_engine(engine, chat, request(pipeline=say(" Yes.\nUser: and I")))
    model = transformers.AutoModelForCausalLM.from_pretrained(GPT2)
    tokens = list(real.end.token_ids)
    assert tokens == greedy_oracle(model, real.prompt_ids, len(tokens))
    assert (scripted.text, scripted.end.finish) == (" Yes.", "stop")


def test_either_end_token_ends_the_reply(make_engine, tokenizer, tmp_path):
    engine = make_engine(save_tiny_model(tmp_path, tokenizer, eos_token_id=[2, 777]))
    for end in (2, 777):
        (outcome,) = run_engine(engine, request(pipeline=f'say("Done", {end})'))
        assert (outcome.text, outcome.end.finish, outcome.end.token_ids[-1]) == ("Done", "eos", end)


def test_a_seed_gives_the_same_reply_beside_others(tiny_engine):
    mine = request(pipeline="top_k(5)", seed=5)
    other = request("Something else", pipeline="xtc(0.5)", seed=6)
    (alone,) = run_engine(tiny_engine, mine)
    _, crowded, reseeded = run_engine(tiny_engine, other, mine, request(pipeline="top_k(5)"))
    assert alone.end.token_ids == crowded.end.token_ids != reseeded.end.token_ids


def test_a_failing_step_costs_its_own_reply_alone(tiny_engine):
    (alone,) = run_engine(tiny_engine, request())
    broken, unknown, beside = run_engine(
        tiny_engine, request(pipeline="misbehave(raise)"), request(pipeline="gone"), request()
    )
    assert broken.end == Failed(
        "The step misbehave failed: KeyError: 'oops'", "step_failed", "misbehave"
    )
    assert "no step called gone" in unknown.end.message
    assert beside.end.token_ids == alone.end.token_ids


def test_a_model_that_yields_nan_is_named(make_engine, tokenizer, tmp_path):
    model = tiny_model(tokenizer)
    model.model.norm.weight.data[0] = math.nan
    model.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    (outcome,) = run_engine(make_engine(tmp_path), request())
    assert outcome.end == Failed("The model gave logits that are NaN or +inf.")


def test_out_of_memory_is_told_and_the_next_reply_works(tiny_engine):
    def allocate_too_much(*_):
        return torch.empty(2**50)

    with mock.patch.object(tiny_engine._scheduler.runner, "forward", allocate_too_much):
        (failed,) = run_engine(tiny_engine, request())
    assert "ran out of memory" in failed.end.message
    assert run_engine(tiny_engine, request())[0].end.finish == "length"


def test_the_length_limit_inside_a_character(tiny_engine, vocabulary):
    limit = len(vocabulary.encode("Hi 🦊🦊")) - 1
    (outcome,) = run_engine(tiny_engine, request(pipeline=say("Hi 🦊🦊"), max_tokens=limit))
    assert (outcome.text, outcome.end.finish) == ("Hi 🦊", "length")


def test_only_the_reply_is_emitted_after_a_prompt_that_ends_in_bytes(
    make_engine, tokenizer, tmp_path
):
    folder = save_tiny_model(tmp_path, tokenizer)
    (tmp_path / "chat_template.jinja").write_text("{{ messages[-1].content }}")
    (outcome,) = run_engine(make_engine(folder), request("Look: 🦊", pipeline=say("你好")))
    assert tokenizer.decode(outcome.prompt_ids[-1:]) == "\ufffd"
    assert outcome.text == "你好"


def test_the_reply_is_clamped_to_the_window(make_engine, tiny_folder):
    (outcome,) = run_engine(make_engine(tiny_folder, context_tokens=64), request(max_tokens=9999))
    assert len(outcome.prompt_ids) + len(outcome.end.token_ids) == 64
    assert outcome.events[0].max_tokens == len(outcome.end.token_ids)


def test_a_prefix_is_continued(tiny_engine):
    (whole,) = run_engine(tiny_engine, request(pipeline="top_k(5)", max_tokens=12))
    rest = request(pipeline="top_k(5)", max_tokens=7, prefix=whole.end.token_ids[:5])
    (continued,) = run_engine(tiny_engine, rest)
    assert (continued.text, continued.end.token_ids) == (whole.text, whole.end.token_ids)


def test_folders_that_hold_no_usable_model(make_engine, tokenizer, tmp_path):
    def problem(model):
        with pytest.raises(ModelError) as raised:
            make_engine(model)
        assert "\n" not in str(raised.value)
        return str(raised.value)

    assert "no model folder" in problem(tmp_path / "missing")
    assert "no config.json" in problem(tmp_path)
    tiny_model(tokenizer).save_pretrained(tmp_path)
    assert "tokenizer" in problem(tmp_path)
    assert "is a file" in problem(tmp_path / "config.json")
    tiny_model(tokenizer).model.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    assert "lacks weights" in problem(tmp_path)
    (tmp_path / "model.safetensors").write_bytes(b"cut short")
    assert "could not be loaded" in problem(tmp_path)
