"""Rewinds, forks and constraints, on toy models."""

import collections
import dataclasses
import functools
import itertools
import math
import threading

import pytest
import torch

from samplecord.strategies import (
    Constraint,
    Hold,
    PipelineError,
    Population,
    Rewind,
    Rewinder,
    Step,
    StepError,
    Vocabulary,
)
from samplecord.strategies.pipeline import editing
from samplecord.strategies.pipeline.pipeline import Pipeline
from samplecord.strategies.route import Detour
from samplecord.strategies.trace import TokenTrace
from support.toy_search import random_model, search, writing

LETTERS = Vocabulary(["<end>", *"abc ", "ab", "Ca", "bc"], end_ids=[0])
MODEL = random_model(len(LETTERS))
SEARCHES = [
    'ban_phrases(["abc", "cab", "b b"]) -> xtc(0.5) -> mirostat(3, eta=0.5)',
    'ban_phrases(["abc", "cab"]) -> dry(0.8) -> xtc(0.5) -> mirostat(3) -> best_of_n(3)',
    "xtc(0.5) -> power_sampling(3, 5)",
    "no_repeat_ngram(2) -> beam_search(3)",
]


def with_steps(registry, text, *steps):
    return Pipeline([*steps, *registry.parse(text).steps])


def text_of(hypothesis):
    return hypothesis.sampler.context(0).text


class Witness(Step):
    """A released plugin's kinds of state. It fails if they ever disagree with the reply."""

    name = "witness"
    _seen: list[int]

    def prepare(self, context):
        self._seen, self._context, self._lock = [], context, threading.Lock()

    def apply(self, candidates, context):
        with self._lock:
            assert tuple(self._seen) == context.reply == self._context.reply
        return candidates

    def accept(self, token, context):
        self._seen.append(token)


class LateWitness(Step):
    """Its state is not declared, and does not exist before the first token."""

    name = "late_witness"

    def apply(self, candidates, context):
        assert getattr(self, "_seen", ()) == context.reply
        return candidates

    def accept(self, token, context):
        self._seen = (*getattr(self, "_seen", ()), token)


@pytest.mark.parametrize("text", SEARCHES)
def test_a_step_with_state_follows_every_rewind_and_fork(registry, text):
    pipeline = with_steps(registry, f"min_length(15) -> {text}", Witness(), LateWitness())
    routes = [search(pipeline, MODEL, LETTERS, seed=seed).route for seed in range(10)]
    assert any(route.detours or route.rivals for route in routes)


@pytest.mark.parametrize("text", SEARCHES)
@pytest.mark.parametrize("seed", range(5))
def test_forcing_a_reply_along_its_route_gives_the_draws_that_it_had(registry, text, seed):
    pipeline = registry.parse(f"min_length(12) -> {text}")
    first = search(pipeline, MODEL, LETTERS, seed=seed, trace=True)
    again = search(
        pipeline, MODEL, LETTERS, len(first.tokens), seed, first.tokens, first.route, trace=True
    )
    traces = [entry for entry in again.shown if isinstance(entry, TokenTrace)]
    assert again.shown == [entry for entry in first.shown if not isinstance(entry, Detour)]
    assert [trace.drawn for trace in traces] == list(first.tokens)


@pytest.mark.parametrize("cut", range(1, 20))
def test_going_on_after_a_cut_gives_the_reply_that_was_never_cut(registry, cut):
    pipeline = registry.parse(f"min_length(30) -> {SEARCHES[0]}")
    whole, start = (search(pipeline, MODEL, LETTERS, limit) for limit in (30, cut))
    rest = search(pipeline, MODEL, LETTERS, 30, prefix=start.tokens, route=start.route)
    assert whole.route.detours and (rest.tokens, rest.route) == (whole.tokens, whole.route)


def test_a_population_of_one_is_the_plain_reply(registry):
    plain, alone = (registry.parse(f"xtc(0.5) -> {end}") for end in ("multinomial", "best_of_n(1)"))
    assert search(plain, MODEL, LETTERS).tokens == search(alone, MODEL, LETTERS).tokens


def test_best_of_n_gives_the_highest_mean_log_probability_of_different_replies(registry):
    best = search(registry.parse("min_length(8) -> best_of_n(6)"), MODEL, LETTERS)
    tokens = best.tokens
    log_probs = [MODEL(tokens[:at]).log_softmax(0)[token] for at, token in enumerate(tokens)]
    assert best.route.score == pytest.approx(float(sum(log_probs)) / len(tokens), abs=1e-5)
    assert len(best.route.rivals) == 5
    assert all(rival.score < best.route.score for rival in best.route.rivals)


@pytest.mark.slow
def test_power_sampling_draws_whole_replies_in_proportion_to_their_power(registry):
    vocabulary, model = Vocabulary("xyz"), functools.cache(random_model(3, scale=0.8))

    def probability(reply, temperature=1):
        rows = ((model(reply[:at]) / temperature).softmax(0) for at in range(4))
        return math.prod(float(row[token]) for row, token in zip(rows, reply, strict=True))

    replies = list(itertools.product(range(3), repeat=4))
    total = sum(probability(reply) ** 3 for reply in replies)
    target = {reply: probability(reply) ** 3 / total for reply in replies}
    pipeline = registry.parse("power_sampling(3, 16)")
    drawn = collections.Counter(
        search(pipeline, model, vocabulary, 4, seed).tokens for seed in range(800)
    )
    distance = sum(abs(drawn[reply] / 800 - target[reply]) for reply in replies) / 2
    cold = sum(abs(probability(reply, 1 / 3) - target[reply]) for reply in replies) / 2
    assert distance < 0.13 < 0.2 < cold


def test_a_redraw_gets_a_new_random_number(registry):
    """With the first number again, the redraw after a rejected "a" would always be "b"."""
    vocabulary, pipeline = Vocabulary("abc"), registry.parse('ban_phrases(["a"])')
    replies = (
        search(pipeline, lambda _: torch.zeros(3), vocabulary, 1, seed) for seed in range(600)
    )
    redrawn = collections.Counter(text_of(reply) for reply in replies if reply.route.detours)
    assert 0.4 < redrawn["c"] / redrawn.total() < 0.6


class Never(Rewinder):
    """Takes every third token back, with those before it."""

    name = "never"

    def review(self, context):
        return Rewind(0) if len(context.reply) == 3 else Hold(0)


def test_endless_rewinding_is_refused():
    with pytest.raises(StepError, match="never went back 129 times and found no way past token 3"):
        search(Pipeline([Never()]), random_model(500), Vocabulary())


def test_a_rewind_with_no_token_left_is_a_dead_end():
    with pytest.raises(StepError, match="never allows none of the tokens"):
        search(Pipeline([Never()]), random_model(4), Vocabulary())


def test_settled_tokens_are_never_taken_back(registry):
    pipeline, model = registry.parse('ban_phrases(["abc"]) -> greedy'), writing(LETTERS, "abc")
    route = search(pipeline, model, LETTERS).route.settled_at(1)
    route = dataclasses.replace(route, detours=())
    kept = search(pipeline, model, LETTERS, prefix=LETTERS.encode("ab"), route=route)
    assert text_of(kept) == "ab"
    with pytest.raises(StepError, match="ban_phrases does not allow that as token 2"):
        search(pipeline, model, LETTERS, prefix=[5, 3], route=route.settled_at(2))


class Spell(Constraint):
    """Forces a text."""

    name = "spell"

    def forced(self, context):
        return [*context.vocabulary.encode("c ab"), 0][len(context.reply) :]


def test_a_constraint_holds_behind_a_cut_and_against_a_given_token(registry):
    pipeline = Pipeline([*registry.build_steps("top_k(1) -> temperature(0)"), Spell()])
    assert str(pipeline) == "spell -> top_k(1) -> temperature(0.0) -> multinomial"
    assert text_of(search(pipeline, MODEL, LETTERS)) == "c ab"
    with pytest.raises(StepError, match="spell does not allow that as token 1"):
        search(pipeline, MODEL, LETTERS, prefix=[1])
    with pytest.raises(PipelineError, match="spell must run before the other steps"):
        editing.move(pipeline, "spell", "2")


def test_constraints_that_exclude_each_other_fail_the_reply(registry):
    with pytest.raises(StepError, match="allows none of the tokens that are possible as token 1"):
        search(with_steps(registry, 'regex("a+")', Spell()), MODEL, LETTERS)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('ban_phrases(["a"]) -> beam_search(2)', "ban_phrases cannot take tokens back beside it"),
        ("best_of_n(2) -> top_k(3)", "best_of_n chooses the reply, so it must be last"),
        ("best_of_n(2) -> beam_search(2)", "best_of_n chooses the reply"),
        ("greedy -> mirostat -> best_of_n(2)", "greedy chooses the token"),
    ],
)
def test_steps_that_cannot_work_together_are_refused(registry, text, message):
    with pytest.raises(PipelineError, match=message):
        registry.parse(text)


@pytest.mark.parametrize("text", ['ban_phrases(["a"])', "guidance(2)", "best_of_n(2)"])
def test_a_bare_sampler_refuses_a_step_that_needs_the_model(registry, text):
    with pytest.raises(StepError, match="needs a model"):
        registry.parse(text).start(vocabulary=LETTERS)


def test_a_population_and_a_picker_are_edited_apart(registry):
    pipeline = editing.add(registry.parse("top_k(5)"), *registry.build_steps("best_of_n(2)"))
    assert str(pipeline) == "top_k(5) -> best_of_n(2)"
    greedy = editing.set_greedy(pipeline, True)
    assert str(greedy) == "top_k(5) -> greedy -> best_of_n(2)"
    assert editing.set_greedy(greedy, False) == pipeline
    assert str(editing.remove(pipeline, "best_of_n")) == "top_k(5) -> multinomial"


@pytest.mark.parametrize(
    ("select", "message"),
    [
        (lambda replies: [], "must select 1 to 8 replies"),
        (lambda replies: itertools.repeat(replies[0].go_on()), "must select 1 to 8 replies"),
        (lambda replies: [replies[0].go_on()] * 3, "kept over 2 unfinished replies"),
        (lambda replies: replies, "must select with go_on"),
        (lambda replies: [replies[0].go_on(token=99)], "picked the id 99"),
    ],
)
def test_a_population_that_breaks_the_rules_is_named(select, message):
    class Odd(Population):
        name = "odd"

        def population_size(self):
            return 2

        def select(self, replies, context):
            return select(replies)

    with pytest.raises(StepError, match=f"odd {message}"):
        search(Pipeline([Odd()]), random_model(8), Vocabulary())


def test_a_valid_reply_wins_over_a_likelier_one_that_is_cut_off(registry):
    vocabulary = Vocabulary(["<end>", "a", "b"], end_ids=[0])
    pipeline = registry.parse('regex("a{9}|b") -> beam_search(2)')
    reply = search(pipeline, lambda _: torch.tensor([0.0, 5.0, 0.0]), vocabulary, 4)
    assert (text_of(reply), reply.unsatisfied()) == ("b", [])
