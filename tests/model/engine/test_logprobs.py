"""Raw prompts and log-probabilities, with transformers as the oracle."""

import dataclasses
from unittest import mock

import pytest
import torch
import transformers

from samplecord.model.errors import ErrorCode, RequestError
from samplecord.model.events import Failed, Finished, PromptLogprobs, Started, Text, Usage
from samplecord.model.request import Message, split_system
from samplecord.strategies.logprobs import TokenLogprobs
from samplecord.strategies.route import Detour
from samplecord.strategies.trace import TokenTrace
from support.models import byte_fallback_tokenizer, greedy_oracle, save_tiny_model
from support.replies import request, run_engine, say

pytestmark = pytest.mark.slow

LONG = tuple(range(1000, 1300))


def of_kind(outcome, kind):
    return [event for event in outcome.events if isinstance(event, kind)]


def prompt_entries(outcome):
    return [entry for piece in of_kind(outcome, PromptLogprobs) for entry in piece.tokens]


def assert_like_transformers(folder, ids, entries):
    """The entries are for the last tokens of `ids`."""
    with torch.no_grad():
        model = transformers.AutoModelForCausalLM.from_pretrained(folder)
        rows = model(torch.tensor([ids])).logits[0, -len(entries) - 1 : -1].log_softmax(1)
    assert [entry.taken.token for entry in entries] == list(ids[-len(entries) :])
    for entry, row in zip(entries, rows, strict=True):
        for given in (entry.taken, *entry.top):
            assert given.logprob == pytest.approx(float(row[given.token]), abs=0.02)
        best = row.topk(len(entry.top)).values.tolist()
        assert [given.logprob for given in entry.top] == pytest.approx(best, abs=0.02)


def test_raw_text_and_its_ids_go_on_as_in_transformers(tiny_engine, tiny_folder, tokenizer):
    text = "<|im_start|>Once upon a"
    ids = tokenizer.encode(text)
    outcomes = run_engine(tiny_engine, request(prompt=text), request(prompt=tuple(ids)))
    model = transformers.AutoModelForCausalLM.from_pretrained(tiny_folder)
    for outcome in outcomes:
        assert outcome.prompt_ids == ids
        assert list(outcome.end.token_ids) == greedy_oracle(model, ids, 24)


@pytest.mark.parametrize(
    ("written", "stop", "shown"),
    [
        ("\n Assistant: <think>a</think> b", (), "\n Assistant: <think>a</think> b"),
        ("\nmore", ("\n",), ""),
    ],
)
def test_nothing_is_stripped_from_a_continuation(tiny_engine, written, stop, shown):
    [outcome] = run_engine(tiny_engine, request(prompt="a", pipeline=say(written), stop=stop))
    assert (outcome.text, outcome.reasoning) == (shown, "")


def test_sentencepiece_gets_one_start_token_and_keeps_a_first_space(make_engine, tmp_path):
    tokenizer = byte_fallback_tokenizer()
    tokenizer.add_bos_token = True
    engine = make_engine(save_tiny_model(tmp_path, tokenizer))
    a, b = tokenizer.convert_tokens_to_ids(["▁a", "▁b"])
    [outcome] = run_engine(engine, request(prompt="a", prefix=(b,), max_tokens=0))
    assert (outcome.prompt_ids, outcome.text) == ([1, a], " b")
    assert engine.tokenize("<s>a", start_token=True).ids.count(1) == 1
    assert engine.tokenize("a").ids == (a,)


@pytest.mark.parametrize(
    ("fields", "code", "words"),
    [
        ({"prompt": ""}, ErrorCode.INVALID_REQUEST, "empty"),
        ({"prompt": ()}, ErrorCode.INVALID_REQUEST, "empty"),
        ({"prompt": (5, -1)}, ErrorCode.INVALID_REQUEST, "no token -1"),
        ({"prompt": (49152,)}, ErrorCode.INVALID_REQUEST, "0 to 49151"),
        ({"prompt": (5,) * 2048}, ErrorCode.CONTEXT_FULL, "2,048 tokens"),
        ({"logprobs": 21}, ErrorCode.INVALID_REQUEST, "0 to 20"),
    ],
)
def test_a_bad_request_is_refused_with_its_cause(tiny_engine, fields, code, words):
    [outcome] = run_engine(tiny_engine, request(**fields))
    assert outcome.events == [Failed(mock.ANY, code)]
    assert words in outcome.end.message


def test_messages_reach_the_template_as_given(tiny_engine, tokenizer):
    turns = [("system", "A"), ("user", "B"), ("user", "C"), ("system", "D"), ("user", "E")]
    system, messages = split_system([Message(*turn) for turn in turns])
    asked = request(*messages, system=system, label_speakers=False, trim=False)
    assert tiny_engine.preview(asked).text == tokenizer.apply_chat_template(
        [{"role": role, "content": text} for role, text in turns],
        tokenize=False,
        add_generation_prompt=True,
    )


def test_guidance_replaces_all_of_a_raw_prompt(tiny_engine, tiny_folder, tokenizer):
    asked = request(prompt="The sea is", pipeline='guidance(3, "Fire is") -> greedy', max_tokens=6)
    [outcome] = run_engine(tiny_engine, asked)
    expected = transformers.AutoModelForCausalLM.from_pretrained(tiny_folder).generate(
        torch.tensor([outcome.prompt_ids]),
        max_new_tokens=6,
        guidance_scale=3,
        negative_prompt_ids=torch.tensor([tokenizer.encode("Fire is")]),
    )
    assert list(outcome.end.token_ids) == expected[0, -6:].tolist()


@pytest.mark.parametrize(
    "pipeline",
    ["temperature(2) -> top_k(8)", 'ban_phrases(["e"]) -> top_k(30)', "top_k(8) -> best_of_n(2)"],
)
def test_a_reply_has_the_models_own_logprobs(tiny_engine, tiny_folder, pipeline):
    plain = request(pipeline=pipeline, max_tokens=8, prefix=(198,))
    asked, unasked = run_engine(tiny_engine, dataclasses.replace(plain, logprobs=3), plain)
    entries = of_kind(asked, TokenLogprobs)
    assert asked.end.token_ids == unasked.end.token_ids
    assert [len(entry.top) for entry in entries] == [3] * 9
    assert_like_transformers(tiny_folder, [*asked.prompt_ids, *asked.end.token_ids], entries)


def test_an_end_token_has_an_entry_and_text_follows_its_token(tiny_engine):
    [outcome] = run_engine(tiny_engine, request(pipeline=say("Hi"), logprobs=0))
    kinds = [Started, TokenLogprobs, Text, TokenLogprobs, Finished]
    assert list(map(type, outcome.events)) == kinds
    assert [entry.taken.text for entry in of_kind(outcome, TokenLogprobs)] == ["Hi", "<|im_end|>"]


@pytest.mark.parametrize("max_tokens", [0, 1])
@pytest.mark.parametrize("length", [1, 2, 129, 300])
def test_a_prompt_is_scored_whole_even_if_it_is_cached(
    tiny_engine, tiny_folder, length, max_tokens
):
    asked = request(prompt=LONG[:length], max_tokens=max_tokens, logprobs=2, prompt_logprobs=True)
    run_engine(tiny_engine, request(prompt=LONG, max_tokens=1))
    outcome, _ = run_engine(tiny_engine, asked, request(conversation="beside", max_tokens=3))
    first, *entries = prompt_entries(outcome) + of_kind(outcome, TokenLogprobs)
    assert (first.taken.token, first.taken.logprob, first.top) == (LONG[0], None, ())
    assert len(entries) == length - 1 + max_tokens
    assert Usage.of(asked, outcome.events[0], outcome.end) == Usage(length, max_tokens, 0)
    if entries:
        assert_like_transformers(tiny_folder, LONG[:length] + outcome.end.token_ids, entries)


@pytest.mark.parametrize(("kind", "most_rows"), [("llama", 128), ("mamba", 1)])
def test_scoring_holds_few_rows_of_logits(make_engine, tmp_path, kind, most_rows):
    folder = save_tiny_model(tmp_path, byte_fallback_tokenizer(), kind)
    engine = make_engine(folder, chunk_tokens=4096)
    runner, ids = engine._scheduler.runner, tuple(range(10, 30 + most_rows))
    with mock.patch.object(runner, "forward", wraps=runner.forward) as forward:
        [outcome] = run_engine(engine, request(prompt=ids, max_tokens=0, prompt_logprobs=True))
    assert max(call.args[0][0].outputs for call in forward.call_args_list) == most_rows
    assert_like_transformers(folder, ids, prompt_entries(outcome)[1:])


def test_text_that_is_taken_back_is_reported_before_its_replacement(tiny_engine):
    asked = request(pipeline='ban_phrases(["e"]) -> top_k(30)', max_tokens=8, trace=True)
    [outcome] = run_engine(tiny_engine, asked)
    assert tuple(of_kind(outcome, Detour)) == outcome.end.route.detours != ()
    traced = 0
    for event in outcome.events:
        traced += isinstance(event, TokenTrace)
        assert not isinstance(event, Detour) or event.position >= traced


def test_tokenizing_goes_both_ways(tiny_engine, tokenizer):
    text = "<|im_start|>Hi 😀"
    tokenized = tiny_engine.tokenize(text)
    assert list(tokenized.ids) == tokenizer.encode(text)
    assert bytes.fromhex("".join(tokenized.spellings)) == text.encode()
    assert tiny_engine.tokenize(tokenized.ids) == tokenized
    with pytest.raises(RequestError, match="no token 99999"):
        tiny_engine.tokenize((99999,))
