"""Pipelines on kept logits. The oracle is the reply that the model really writes."""

import dataclasses
import itertools
from unittest import mock

import pytest

from samplecord.model.errors import ErrorCode, RequestError
from samplecord.model.events import Failed, Redrawn, Text
from samplecord.model.request import Redraw
from samplecord.strategies import Registry
from samplecord.strategies.trace import TokenTrace
from support.replies import request, run_engine

pytestmark = pytest.mark.slow

ROW_BYTES = 49152 * 4
HALVE = """
from samplecord.strategies import Step, hookimpl

class Halve(Step):
    name = "halve"

    def apply(self, candidates, context):
        candidates.logits.mul_(0.5)
        return candidates

@hookimpl
def sampling_steps():
    return [Halve]
"""


def written(engine, pipeline, **fields):
    """A reply with kept logits, as a redraw of itself, and its traces."""
    defaults = {"max_tokens": 12, "trace": True, "keep_logits": True}
    asked = request(pipeline=pipeline, **defaults | fields)
    [outcome] = run_engine(engine, asked)
    traces = [event for event in outcome.events if isinstance(event, TokenTrace)]
    return Redraw(asked, outcome.end.token_ids, outcome.end.route), traces


def redrawn(engine, redraw, index=None, **fields):
    changed = dataclasses.replace(redraw.request, **fields)
    engine.redraw(99, dataclasses.replace(redraw, request=changed, index=index))
    with mock.patch.object(engine._scheduler.runner, "forward") as forward:
        [(_, result)] = engine.step()
    forward.assert_not_called()
    assert not engine.busy
    return result


@pytest.mark.parametrize(
    "pipeline",
    [
        "temperature(0.7) -> repetition_penalty(1.1) -> top_k(50)",
        "dry(0.8) -> top_k(40) -> mirostat",
        'logit_bias({" the": 20, " a": 20}) -> dry(0.8)',
        'guidance(2, "Be rude.") -> top_k(8)',
        'regex("[a-z ]{200}")',
        'ban_phrases(["e"]) -> top_k(30)',
        'min_length(5) -> say("One two three four five six seven eight nine ten and more")',
    ],
)
def test_the_same_pipeline_gives_the_same_traces_and_no_change(tiny_engine, pipeline):
    redraw, traces = written(tiny_engine, pipeline)
    assert [redrawn(tiny_engine, redraw, index).trace for index in range(12)] == traces
    assert redrawn(tiny_engine, redraw) == Redrawn(None, None)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("temperature(0.7) -> top_k(5)", "temperature(0.5) -> top_k(5)"),
        ("top_k(5) -> mirostat(3)", "top_k(5) -> mirostat(1.2)"),
        ('guidance(2, "No.") -> top_k(4)', 'guidance(2.1, "No.") -> top_k(4)'),
        ('ban_phrases(["qqq"]) -> top_k(30)', 'ban_phrases(["s"]) -> top_k(30)'),
    ],
)
def test_the_first_change_is_where_the_real_replies_part(tiny_engine, before, after):
    found = []
    for seed in range(4):
        redraw, _ = written(tiny_engine, before, seed=seed, prefix=(198,))
        result = redrawn(tiny_engine, redraw, pipeline=after)
        other, _ = written(tiny_engine, after, seed=seed, prefix=(198,), keep_logits=False)
        pairs = enumerate(zip(redraw.token_ids, other.token_ids, strict=True))
        assert result.index == next((at for at, (old, new) in pairs if old != new), None)
        if result.trace and result.is_certain:
            assert result.trace.token == redraw.token_ids[result.index]
            assert result.trace.drawn == other.token_ids[result.index]
        found.append(result.index or 0)
    assert max(found) > 1


def test_a_token_that_a_new_constraint_forbids_is_shown_as_removed(tiny_engine):
    redraw, _ = written(tiny_engine, "greedy")
    result = redrawn(tiny_engine, redraw, pipeline='regex("7{9}")')
    assert (result.index, result.trace.final(result.trace.taken)) == (0, 0)
    assert (
        "does not allow that" in redrawn(tiny_engine, redraw, 5, pipeline='regex("7{9}")').message
    )


def test_a_populations_reply_is_traced_after_a_pass_over_it(tiny_engine):
    redraw, traces = written(tiny_engine, "top_k(8) -> best_of_n(3)", seed=7)
    assert redrawn(tiny_engine, redraw, 5).code == ErrorCode.NOT_KEPT
    again = {"prefix": redraw.token_ids, "route": redraw.route, "max_tokens": 0}
    run_engine(tiny_engine, dataclasses.replace(redraw.request, **again))
    drawn = [redrawn(tiny_engine, redraw, index).trace.drawn for index in range(12)]
    assert drawn == [trace.token for trace in traces]
    assert "several replies" in redrawn(tiny_engine, redraw).message


def test_a_step_that_writes_into_its_logits_spoils_neither_kept_logits_nor_logprobs(
    make_engine, tiny_folder, tmp_path
):
    (tmp_path / "halve.py").write_text(HALVE)
    engine = make_engine(tiny_folder)
    engine.registry = Registry.discover(folder=tmp_path)
    redraw, traces = written(engine, "greedy")
    redrawn(engine, redraw, 3, pipeline="halve -> greedy")
    assert redrawn(engine, redraw, 3).trace == traces[3]
    [outcome] = run_engine(engine, request(pipeline="halve -> greedy", max_tokens=1, logprobs=0))
    assert outcome.events[1].taken.logprob == pytest.approx(traces[0].log_probability, abs=0.01)


@pytest.mark.parametrize("index", [-1, 12])
def test_a_token_outside_the_reply_is_refused(tiny_engine, index):
    redraw, _ = written(tiny_engine, "greedy")
    assert redrawn(tiny_engine, redraw, index) == Failed(mock.ANY, ErrorCode.INVALID_REQUEST)


def test_kept_logits_stay_within_their_bound(make_engine, tiny_folder):
    engine = make_engine(tiny_folder, kept_logits_megabytes=2)
    written(engine, "greedy", keep_logits=False)
    assert engine.kept_logits.nbytes == 0
    redraw, traces = written(engine, "greedy")
    assert engine.kept_logits.nbytes == 2 * 2**20 // ROW_BYTES * ROW_BYTES
    assert redrawn(engine, redraw, 11).trace == traces[11]
    assert redrawn(engine, redraw, 0).code == ErrorCode.NOT_KEPT
    assert "kept_logits_megabytes allows 2." in redrawn(engine, redraw).message


def test_redraws_leave_time_for_replies_and_can_be_stopped(make_engine, tiny_folder):
    ticks = itertools.count()
    engine = make_engine(tiny_folder, clock=lambda: next(ticks) * 0.004, speculate=False)
    redraw, _ = written(engine, "top_k(5)", max_tokens=30)
    for job in range(1, 65):
        engine.redraw(job, redraw)
    with pytest.raises(RequestError, match="Too many redraws"):
        engine.redraw(65, redraw)
    engine.submit(0, request(max_tokens=20))
    early = [event for _ in range(20) for _, event in engine.step()]
    assert sum(isinstance(event, Text) for event in early) >= 8
    engine.stop(0)
    for job in range(2, 65):
        engine.stop(job)
    rest = []
    while engine.busy:
        rest += engine.step()
    assert rest == [(1, Redrawn(None, None))]
