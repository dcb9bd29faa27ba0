"""Rewinds, companions and populations on the batched engine, with transformers as the oracle."""

import itertools
import json
import random
from unittest import mock

import pytest
import torch

from samplecord.model.events import Failed, Finished, Searching, Text
from support.models import byte_fallback_tokenizer, family_tokenizer, save_tiny_model
from support.replies import request, run_engine

pytestmark = pytest.mark.slow

STORY = "Tell me about the sea."
PIPELINES = [
    'ban_phrases(["the", "a "], patterns=["e.?s"], window=4) -> top_k(8)',
    'guidance(2, "Be rude.") -> top_k(8)',
    'regex("[a-z]{3} (你好|😀) [0-9]{30}")',
    "top_k(8) -> best_of_n(3)",
    "beam_search(3)",
    "power_sampling(2, 4)",
    'ban_phrases(["e"]) -> guidance(1.5, "No.") -> top_k(8) -> mirostat -> best_of_n(2)',
    "dry(0.8)",
]


def generated(oracle, prompt_ids, count, **options):
    prompt = torch.tensor([prompt_ids])
    output = oracle.generate(
        prompt,
        attention_mask=torch.ones_like(prompt),
        do_sample=False,
        max_new_tokens=count,
        **options,
    )
    return tuple(output[0, len(prompt_ids) :].tolist())


def test_guidance_gives_the_tokens_of_transformers(smol_engine, oracle):
    asked = request(STORY, pipeline='guidance(2.5, "Be gloomy.") -> greedy', max_tokens=12)
    guided, negative = run_engine(
        smol_engine, asked, request(STORY, system="Be gloomy.", max_tokens=1)
    )
    options = {"guidance_scale": 2.5, "negative_prompt_ids": torch.tensor([negative.prompt_ids])}
    assert guided.end.token_ids == generated(oracle, guided.prompt_ids, 12, **options)
    assert guided.end.token_ids != generated(oracle, guided.prompt_ids, 12)


@pytest.mark.parametrize(
    ("question", "pipeline", "options"),
    [
        (STORY, "beam_search(4)", {"num_beams": 4}),
        ("What is the capital of France?", "beam_search(3)", {"num_beams": 3}),
        (
            "Say hello.",
            "min_length(4) -> beam_search(2, length_penalty=0.5)",
            {"num_beams": 2, "min_new_tokens": 4, "length_penalty": 0.5},
        ),
    ],
)
def test_beam_search_gives_the_tokens_of_transformers(
    smol_engine, oracle, question, pipeline, options
):
    (beams,) = run_engine(smol_engine, request(question, pipeline=pipeline, max_tokens=16))
    assert beams.end.token_ids == generated(oracle, beams.prompt_ids, 16, **options)


def test_a_banned_phrase_is_never_streamed_and_gives_way_as_in_a_plain_loop(
    smol_engine, oracle, tokenizer
):
    pipeline = 'ban_phrases(["CAPITAL of Fr", "aris"]) -> greedy'
    (reply,) = run_engine(
        smol_engine, request("What is the capital of France?", pipeline=pipeline, max_tokens=10)
    )
    tokens, banned = [], {}
    while len(tokens) < 10 and tokenizer.eos_token_id not in tokens:
        logits = oracle(torch.tensor([reply.prompt_ids + tokens])).logits[0, -1].detach()
        logits[banned.get(tuple(tokens), [])] = -torch.inf
        tokens.append(int(logits.argmax()))
        text = tokenizer.decode(tokens).lower()
        if start := max(text.find("capital of fr"), text.find("aris")) + 1:
            at = next(
                n for n in itertools.count() if len(tokenizer.decode(tokens[: n + 1])) >= start
            )
            banned.setdefault(tuple(tokens[:at]), []).append(tokens[at])
            del tokens[at:]
    assert banned and list(reply.end.token_ids) == tokens
    assert reply.text == tokenizer.decode(tokens, skip_special_tokens=True)
    assert reply.end.route.detours[0].text == " capital of France"


def test_a_schema_holds_behind_a_cut_and_its_fixed_text_takes_fewer_passes(smol_engine):
    schema = {"properties": {"capital_city_of_the_country": {"enum": ["Paris", "Rome"]}}}
    schema |= {"type": "object", "required": [*schema["properties"]], "additionalProperties": False}
    asked = request(
        pipeline=f"top_k(5) -> json_schema({json.dumps(schema)}) -> greedy",
        stop=('"',),
        max_tokens=60,
    )
    runner = smol_engine._scheduler.runner
    with mock.patch.object(runner, "forward", wraps=runner.forward) as forward:
        (reply,) = run_engine(smol_engine, asked)
    assert json.loads(reply.text)["capital_city_of_the_country"] in ("Paris", "Rome")
    assert (reply.end.finish, reply.end.unsatisfied) == ("eos", ())
    assert forward.call_count < len(reply.end.token_ids) * 0.7


def test_batched_equals_alone(tiny_engine):
    requests = [
        request(f"Question {n}", pipeline=text, conversation=str(n), seed=n)
        for n, text in enumerate(PIPELINES)
    ]
    alone = [run_engine(tiny_engine, asked)[0] for asked in requests]
    for single, batched in zip(alone, run_engine(tiny_engine, *requests), strict=True):
        assert isinstance(single.end, Finished), single.end
        assert (batched.text, batched.end.token_ids) == (single.text, single.end.token_ids)
        assert batched.end.route == single.end.route


@pytest.mark.parametrize("pipeline", PIPELINES)
def test_explaining_a_reply_gives_its_own_draws(tiny_engine, pipeline):
    (first,) = run_engine(tiny_engine, request(pipeline=pipeline))
    tokens, route = first.end.token_ids, first.end.route
    (again,) = run_engine(
        tiny_engine,
        request(pipeline=pipeline, prefix=tokens, route=route, max_tokens=0, trace=True),
    )
    assert tuple(event.drawn for event in again.events if hasattr(event, "drawn")) == tokens
    assert again.text == first.text


@pytest.mark.parametrize("forward_pass", ["torch", "transformers"])
def test_every_runner_can_fork_and_rewind(make_engine, tiny_engine, tiny_folder, forward_pass):
    requests = [request(pipeline=text, max_tokens=8) for text in (PIPELINES[0], PIPELINES[4])]
    outcomes = [
        run_engine(engine, *requests)
        for engine in (tiny_engine, make_engine(tiny_folder, forward_pass=forward_pass))
    ]
    assert [reply.end.token_ids for reply in outcomes[0]] == [
        reply.end.token_ids for reply in outcomes[1]
    ]


def test_a_population_shows_progress_and_no_text_until_it_has_chosen(tiny_engine):
    (reply,) = run_engine(tiny_engine, request(pipeline="best_of_n(3)", max_tokens=5))
    kinds = [type(event) for event in reply.events[1:]]
    assert reply.events[1:5] == [Searching(3, tokens) for tokens in range(1, 5)]
    assert set(kinds[4:]) == {Text, Finished}


def test_a_stopped_reply_keeps_only_its_final_tokens(tiny_engine):
    tiny_engine.submit(0, request(pipeline='ban_phrases(patterns=["zzz"], window=2000)'))
    events = [event for _ in range(6) for _, event in tiny_engine.step()] + tiny_engine.stop(0)
    assert [(event.finish, event.token_ids) for event in events] == [("cancelled", ())]


def test_the_largest_population_leaves_room_for_others_and_a_larger_one_is_refused(tiny_engine):
    wide = request(pipeline="best_of_n(8)", max_tokens=30)
    assert tiny_engine.submit(0, wide)[0].room == 4
    tiny_engine.submit(1, request(max_tokens=2))
    results = [result for _ in range(4) for result in tiny_engine.step()]
    assert [job for job, event in results if isinstance(event, Finished)] == [1]
    tiny_engine.stop(0)
    (refused,) = tiny_engine.submit(2, request(pipeline="guidance(2) -> best_of_n(5)"))
    assert "needs 10 places in the batch" in refused.message


@pytest.mark.parametrize("opening", ["", "<think>"])
def test_a_closing_mark_in_a_constrained_answer_is_part_of_it(make_engine, tmp_path, opening):
    template = "{{ messages[-1].content }}" + opening
    tokenizer = family_tokenizer(template, ordinary=["<think>", "</think>"])
    engine = make_engine(save_tiny_model(tmp_path, tokenizer))
    pipeline = 'thinking_budget(0) -> choice(["x</think>y"]) -> greedy'
    (reply,) = run_engine(engine, request(pipeline=pipeline))
    assert (reply.text, reply.reasoning, reply.end.unsatisfied) == ("x</think>y", "", ())


def test_a_recurrent_model_refuses_to_go_back(make_engine, tmp_path, tokenizer):
    engine = make_engine(save_tiny_model(tmp_path, tokenizer, "mamba"))
    for pipeline in ('ban_phrases(["a"])', "best_of_n(2)"):
        assert (
            "architecture does not allow" in engine.submit(0, request(pipeline=pipeline))[0].message
        )
    assert (
        run_engine(engine, request(pipeline="guidance(2)", max_tokens=3))[0].end.finish == "length"
    )


def test_a_thousand_replies_that_rewind_fork_fail_or_stop_leak_no_page(make_engine, tmp_path):
    folder = save_tiny_model(tmp_path, byte_fallback_tokenizer())
    engine, chance = make_engine(folder, cache_megabytes=0.1), random.Random(1)
    pipelines = [
        *PIPELINES,
        'ban_phrases(patterns=["[^aeiou]{2}"], window=2) -> best_of_n(2)',
        'ban_phrases(patterns=["[a-z0-9]"], window=2)',
        'misbehave("raise") -> best_of_n(3)',
        'choice(["a"]) -> min_length(5) -> beam_search(2)',
    ]
    ends = []
    for job in range(1000):
        asked = request(
            pipeline=chance.choice(pipelines),
            seed=job,
            max_tokens=chance.randint(1, 6),
            conversation=str(job % 7),
        )
        ends += engine.submit(job, asked)
        for _ in range(chance.randint(0, 4)):
            ends += [event for _, event in engine.step()]
        if chance.random() < 0.3:
            ends += engine.stop(job - chance.randint(0, 2))
    while engine.busy:
        ends += [event for _, event in engine.step()]
    finished = [event for event in ends if isinstance(event, Finished)]
    assert len(finished) + sum(isinstance(event, Failed) for event in ends) == 1000
    assert len(finished) < 950 and any(end.finish == "cancelled" for end in finished)
    assert any(end.route.detours for end in finished)
    for state in engine._scheduler.cache._states.values():
        state.release()
    assert engine._scheduler.runner.pool.used_bytes == 0
