"""A slow pipeline slows only its own reply. The clock moves only as these tests say."""

import pytest

from samplecord.model.events import Failed, Finished
from support.replies import Outcome, request

pytestmark = pytest.mark.slow

PASS_SECONDS = 0.01
SLOW = "top_k(5)"


class TimedEngine:
    """A real engine, in which a pass takes 10 ms and top_k takes half a second."""

    def __init__(self, make_engine, folder, slow_in="apply", **options):
        self.now = 0.0
        self.outcomes = {}
        self.passes = []
        self.engine = make_engine(folder, clock=lambda: self.now, speculate=False, **options)
        runner = self.engine._scheduler.runner
        forward = runner.forward

        def timed_forward(chunks):
            self.now += PASS_SECONDS
            self.passes.append(len(chunks))
            return forward(chunks)

        runner.forward = timed_forward
        self.step_type = type(self.engine.registry.parse(SLOW).steps[0])
        self.slow_in = slow_in
        self.method = getattr(self.step_type, slow_in)

    def submit(self, **fields):
        job = len(self.outcomes)
        asked = request(conversation=str(job), **fields)
        self.outcomes[job] = Outcome(self.engine.submit(job, asked))
        return self.outcomes[job]

    def step(self):
        for job, event in self.engine.step():
            self.outcomes[job].events.append(event)

    def finish(self, outcome):
        for _ in range(10_000):
            if outcome.events and isinstance(outcome.end, Finished | Failed):
                return
            self.step()
        pytest.fail("The reply never ended.")

    def seconds_for(self, tokens, meanwhile=lambda: None):
        began = self.now
        outcome = self.submit(max_tokens=tokens)
        meanwhile()
        self.finish(outcome)
        assert len(outcome.end.token_ids) == tokens
        return self.now - began


@pytest.fixture
def make_timed(make_engine, tiny_folder, monkeypatch):
    def make(**options):
        timed = TimedEngine(make_engine, tiny_folder, **options)

        def slowly(*arguments):
            timed.now += 0.5
            return timed.method(*arguments)

        monkeypatch.setattr(timed.step_type, timed.slow_in, slowly)
        return timed

    return make


@pytest.mark.parametrize("slow_replies", [1, 6])
@pytest.mark.parametrize("fields", [{}, {"trace": True, "prefix": (5,) * 200}])
def test_a_reply_beside_slow_ones_takes_at_most_twice_as_long(make_timed, slow_replies, fields):
    timed = make_timed()
    lengths = [3, 30, 49, 5, 51, 160, 2]
    alone = [timed.seconds_for(tokens) for tokens in lengths]
    for index in range(slow_replies):
        timed.submit(pipeline=f"top_k({5 + index})", max_tokens=200, **fields)
    for _ in range(2 * slow_replies):
        began = timed.now
        timed.step()
        assert timed.now - began < 0.6
    for tokens, seconds in zip(lengths, alone, strict=True):
        assert timed.seconds_for(tokens) <= 2 * seconds


@pytest.mark.parametrize("slow_in", ["prepare", "apply"])
def test_a_burst_of_slow_requests_surprises_a_reply_only_once(make_timed, slow_in):
    timed = make_timed(slow_in=slow_in)
    alone = timed.seconds_for(40)
    burst = []

    def submit_burst():
        burst.extend(timed.submit(pipeline=f"top_k({5 + n})", max_tokens=2) for n in range(6))

    assert timed.seconds_for(40, submit_burst) <= alone + 0.51
    for outcome in burst:
        timed.finish(outcome)
        assert len(outcome.end.token_ids) == 2


def test_a_pipeline_that_was_slow_to_prepare_waits_and_can_be_stopped(make_timed):
    timed = make_timed(slow_in="prepare")
    timed.finish(timed.submit(pipeline=SLOW, max_tokens=1))
    alone = timed.seconds_for(5)
    timed.submit(max_tokens=5)
    assert timed.submit(pipeline=SLOW).events == []
    assert timed.seconds_for(5) == pytest.approx(alone)
    assert timed.engine.stop(3) == [Finished("cancelled", ())]


def test_slow_replies_go_on_under_a_stream_of_short_ones_and_draw_the_same(make_timed):
    timed = make_timed()
    alone = timed.submit(pipeline=SLOW, max_tokens=2)
    timed.finish(alone)
    timed.submit(max_tokens=9)
    slow = timed.submit(pipeline=SLOW, max_tokens=2)
    for _ in range(210):
        timed.seconds_for(5)
    assert slow.end.token_ids == alone.end.token_ids


def test_ordinary_replies_share_every_pass(make_timed):
    timed = make_timed(chunk_tokens=8192)
    outcomes = [timed.submit(pipeline=f"min_p(0.{n + 1})", max_tokens=6) for n in range(8)]
    timed.finish(outcomes[-1])
    assert timed.passes == [8] * 6


def test_the_time_budget_counts_the_steps_and_not_the_model(make_timed):
    timed = make_timed(sampling_seconds=1.2)
    slow, ordinary = timed.submit(pipeline=SLOW, max_tokens=50), timed.submit(max_tokens=200)
    timed.finish(ordinary)
    timed.finish(slow)
    assert (slow.end.finish, slow.end.out_of_time, len(slow.end.token_ids)) == ("length", True, 3)
    assert slow.text and not ordinary.end.out_of_time and len(ordinary.end.token_ids) == 200
    assert not timed.engine.busy and not timed.engine._shares._accounts
