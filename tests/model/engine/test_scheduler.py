"""Batching, chunking, caching and speculative decoding change a reply's speed and nothing else."""

from unittest import mock

import pytest
import torch

from samplecord.model.events import Failed, Finished, Text
from samplecord.model.request import Message
from support.models import GPT2, save_tiny_model
from support.replies import Outcome, request, run_engine, say

pytestmark = pytest.mark.slow

STORY = "The quick brown fox jumps over the lazy dog, and then it runs far away. "
UNEQUAL = [
    request("Hi", conversation="a", max_tokens=12),
    request(STORY * 3, conversation="b", pipeline="top_k(5)", seed=2, max_tokens=5),
    request(STORY, conversation="c", pipeline="top_k(9) -> mirostat", seed=3, max_tokens=9),
]
BARE = {"cache_megabytes": 0, "speculate": False, "chunk_tokens": 8192}


def tokens_of(outcomes):
    return [outcome.end.token_ids for outcome in outcomes]


@pytest.mark.parametrize(
    ("kind", "config"),
    [
        ("llama", {}),
        ("qwen3", {"head_dim": 10}),
        ("gemma2", {"head_dim": 8, "sliding_window": 8, "tie_word_embeddings": False}),
        ("gpt_neox", {}),
    ],
)
def test_batched_chunked_and_cached_equal_alone_whole_and_uncached(
    make_engine, tokenizer, tmp_path, kind, config
):
    folder = save_tiny_model(tmp_path, tokenizer, kind, **config)
    bare, engine = make_engine(folder, **BARE), make_engine(folder, chunk_tokens=7)
    alone = [run_engine(bare, item)[0] for item in UNEQUAL]
    first, again = run_engine(engine, *UNEQUAL), run_engine(engine, *UNEQUAL)
    assert tokens_of(alone) == tokens_of(first) == tokens_of(again)
    assert [item.end.cached_tokens for item in alone + first] == [0] * 6
    assert [item.end.cached_tokens for item in again] == [
        len(item.prompt_ids) - 1 for item in again
    ]


@pytest.mark.parametrize("forward_pass", ["torch", "transformers"])
def test_in_16_bits_as_on_a_gpu_a_step_fetches_all_logits_at_once(
    make_engine, tiny_folder, forward_pass, monkeypatch
):
    engine = make_engine(tiny_folder, dtype="bfloat16", forward_pass=forward_pass, **BARE)
    assert engine._scheduler.runner.name == forward_pass
    fetched = []
    monkeypatch.setattr(torch.Tensor, "cpu", lambda x: fetched.append((x.dtype, len(x))) or x)
    assert [*map(len, tokens_of(run_engine(engine, *UNEQUAL)))] == [12, 5, 9]
    assert fetched == [(torch.bfloat16, rows) for rows in [3] * 5 + [2] * 4 + [1] * 3]


def test_a_recurrent_model_runs_without_the_cache(make_engine, tokenizer, tmp_path):
    folder = save_tiny_model(tmp_path, tokenizer, "mamba", tie_word_embeddings=False)
    engine = make_engine(folder, chunk_tokens=7)
    first, again = (run_engine(engine, request(max_tokens=4))[0] for _ in range(2))
    assert first.end == again.end and again.end.cached_tokens == 0


@pytest.mark.parametrize("general", [False, True])
def test_a_follow_up_reuses_the_prompt_and_the_reply(make_engine, tiny_folder, general):
    engine = make_engine(GPT2 if general else tiny_folder)
    (first,) = run_engine(engine, request(STORY, pipeline=say(" A fine fox")))
    (second,) = run_engine(engine, request(STORY, Message("assistant", first.text), "And then?"))
    assert second.end.cached_tokens == len(first.prompt_ids) + len(first.end.token_ids) - 1


def test_a_system_prompt_is_shared_with_a_reply_that_still_runs(
    make_engine, tiny_folder, vocabulary
):
    engine = make_engine(tiny_folder)
    engine.submit(9, request("One", system=STORY * 4, conversation="a", max_tokens=500))
    engine.step()
    engine.submit(0, request("Two", system=STORY * 4, conversation="b", max_tokens=1))
    (end,) = (event for job, event in engine.step() if isinstance(event, Finished))
    assert end.cached_tokens > len(vocabulary.encode(STORY * 4))


def test_the_cache_keeps_hitting_once_history_is_trimmed(make_engine, tiny_folder):
    engine = make_engine(tiny_folder, context_tokens=512)
    messages, start, hits = [], 0, []
    for turn in range(50):
        messages.append(f"Question {turn}")
        asked = request(*messages, pipeline=say("Yes"), previous_start=start)
        (outcome,) = run_engine(engine, asked)
        messages.append(Message("assistant", outcome.text))
        if start := outcome.events[0].start:
            hits.append(outcome.end.cached_tokens > 0.9 * len(outcome.prompt_ids))
    assert len(hits) > 15 and sum(hits) > 0.75 * len(hits)


def test_a_reply_keeps_streaming_while_a_long_prompt_is_prefilled(make_engine, tiny_folder):
    engine = make_engine(tiny_folder, chunk_tokens=32)
    engine.submit(0, request(pipeline=say(" word" * 99), max_tokens=99))
    engine.step()
    engine.submit(1, request(STORY * 30, conversation="long"))
    for _ in range(10):
        assert {(job, type(event)) for job, event in engine.step()} == {(0, Text)}


def test_stop_makes_room_for_a_waiting_reply_at_once(make_engine, tiny_folder):
    engine = make_engine(tiny_folder, parallel_replies=1)
    for job in range(3):
        engine.submit(job, request(pipeline=say(" word" * 20)))
    assert {job for _ in range(3) for job, _ in engine.step()} == {0}
    assert engine.stop(1) == [Finished("cancelled", ())]
    assert engine.stop(0)[-1].finish == "cancelled"
    assert {job for job, _ in engine.step()} == {2}


def test_failures_stops_and_evictions_leave_the_others_unchanged(make_engine, tiny_folder):
    engine = make_engine(tiny_folder, cache_megabytes=0.05, parallel_replies=8)
    mine = request(STORY, pipeline="top_k(5)", max_tokens=30)
    (alone,) = run_engine(engine, mine)
    outcomes = {0: Outcome(engine.submit(0, mine))}
    for turn in range(1, 25):
        pipeline = "misbehave(raise)" if turn % 3 == 0 else "greedy"
        other = request(f"{turn} {STORY}", conversation=str(turn), pipeline=pipeline, max_tokens=3)
        outcomes[turn] = Outcome(engine.submit(turn, other))
        for job, event in engine.step():
            outcomes[job].events.append(event)
        if turn % 3 == 1:
            outcomes[turn].events += engine.stop(turn)
    assert "c" not in engine._scheduler.cache._states
    while engine.busy:
        for job, event in engine.step():
            outcomes[job].events.append(event)
    assert outcomes[0].end.cached_tokens and outcomes[0].end.token_ids == alone.end.token_ids
    assert isinstance(outcomes[3].end, Failed) and outcomes[4].end.finish == "cancelled"


def test_a_chunk_that_breaks_the_shared_pass_fails_alone(tiny_engine, vocabulary):
    runner, (poison,) = tiny_engine._scheduler.runner, vocabulary.encode(" poison")
    forward = runner.forward

    def fussy(chunks):
        if any(poison in chunk.tokens for chunk in chunks):
            raise MemoryError
        return forward(chunks)

    expected = run_engine(tiny_engine, *UNEQUAL)
    with mock.patch.object(runner, "forward", fussy):
        broken, *others = run_engine(tiny_engine, request("Some poison"), *UNEQUAL)
    assert "ran out of memory" in broken.end.message
    assert tokens_of(others) == tokens_of(expected)


def test_the_cache_stays_under_its_bound_through_1000_conversations(make_engine, tiny_folder):
    engine = make_engine(tiny_folder, cache_megabytes=0.5, context_tokens=512)
    pool, used = engine._scheduler.runner.pool, []
    for first in range(0, 1000, 4):
        requests = [
            request(f"{n} " + STORY * (n % 7), conversation=str(n), max_tokens=1)
            for n in range(first, first + 4)
        ]
        assert all(isinstance(item.end, Finished) for item in run_engine(engine, *requests))
        used.append(pool.used_bytes)
    assert 2**17 < max(used) <= 2**19


@pytest.mark.parametrize("forward_pass", ["auto", "transformers"])
def test_a_conversation_larger_than_the_cache_keeps_its_start(
    make_engine, tiny_folder, forward_pass
):
    engine = make_engine(tiny_folder, cache_megabytes=0.1, forward_pass=forward_pass)
    _, again = (run_engine(engine, request(STORY * 40, max_tokens=1))[0] for _ in range(2))
    assert 0 < again.end.cached_tokens < len(again.prompt_ids) - 1
    assert engine._scheduler.cache.nbytes <= 0.1 * 2**20


@pytest.mark.parametrize("forward_pass", ["auto", "transformers"])
def test_an_explained_reply_is_prefilled_in_chunks_even_without_drafts(
    make_engine, tiny_folder, forward_pass
):
    engine = make_engine(tiny_folder, forward_pass=forward_pass, speculate=False)
    (first,) = run_engine(engine, request(pipeline="top_k(5)", max_tokens=60))
    again = request(pipeline="top_k(5)", max_tokens=0, prefix=first.end.token_ids, trace=True)
    runner = engine._scheduler.runner
    with mock.patch.object(runner, "forward", wraps=runner.forward) as forward:
        (explained,) = run_engine(engine, again)
    assert explained.end.token_ids == first.end.token_ids and len(first.end.token_ids) == 60
    assert [call.args[0][0].outputs for call in forward.call_args_list] == [1, 33, 26]
