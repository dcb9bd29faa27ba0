"""The generator, with its real queue, pool and metrics, on a scripted backend."""

import asyncio
import contextlib

import pytest

from samplecord.model.errors import ErrorCode, ModelError, RequestError
from samplecord.model.events import Failed, Finished, Queued, Started, Text
from samplecord.model.generator import Generator, Requester
from samplecord.model.metrics import Metrics
from samplecord.model.pool import ModelEntry, ModelPool, StoppedError
from samplecord.model.queue import FairQueue
from support.replies import Outcome, eventually, request
from support.scripted import ScriptedBackend

CHAT, WEB = Requester("chat", "ana"), Requester("web", "ben")


class CountedBackend(ScriptedBackend):
    """Counts its starts, of which the first `failures` fail."""

    def __init__(self, *script, failures=0, **info):
        super().__init__(*script, **info)
        self.failures = failures
        self.starts = 0

    async def start(self):
        self.starts += 1
        await asyncio.sleep(0)
        if self.starts <= self.failures:
            raise ModelError("The weights are missing.")
        await super().start()


@pytest.fixture
async def make_generator():
    async with contextlib.AsyncExitStack() as stack:

        def make(backend, capacity=10, per_person=10):
            entry = ModelEntry(lambda sources: backend, "local", "scripted", 4096)
            models = ModelPool({"main": entry}, 1, ())
            stack.push_async_callback(models.aclose)
            queue = FairQueue(models.max_concurrent, capacity, per_person)
            return Generator(models, queue, Metrics())

        yield make


def stream(generator, text, requester=CHAT):
    return generator.generate(request(text, conversation=text), requester)


async def rest_of(events):
    return Outcome([event async for event in events])


def metric(generator, name):
    return generator.metrics.registry.get_sample_value(f"samplecord_{name}")


async def test_two_front_ends_share_one_load_of_the_model(make_generator):
    backend = CountedBackend()
    generator = make_generator(backend)
    assert backend.starts == 0
    outcomes = await asyncio.gather(
        rest_of(stream(generator, "a", CHAT)), rest_of(stream(generator, "b", WEB))
    )
    assert [outcome.text for outcome in outcomes] == ["You said: a", "You said: b"]
    assert backend.starts == 1


async def test_front_ends_take_turns_however_many_requests_one_sends(make_generator):
    gate = asyncio.Event()
    backend = ScriptedBackend(lambda _: [gate, "Done"], max_concurrent=1)
    generator = make_generator(backend)
    arrivals = {"chat 1": CHAT, "chat 2": CHAT, "chat 3": CHAT, "web 1": WEB, "web 2": WEB}
    replies = asyncio.gather(*(rest_of(stream(generator, *asked)) for asked in arrivals.items()))
    await eventually(lambda: generator.queue.waiting == 4)
    gate.set()
    await replies
    served = [asked.conversation for asked in backend.requests]
    assert served == ["chat 1", "web 1", "chat 2", "web 2", "chat 3"]


async def test_a_waiting_request_is_told_each_new_position(make_generator):
    generator = make_generator(ScriptedBackend(max_concurrent=1))
    first, second, third = (stream(generator, text) for text in "abc")
    assert isinstance(await anext(first), Started)
    assert [await anext(second), await anext(third)] == [Queued(1), Queued(2)]
    assert (metric(generator, "queue_depth"), metric(generator, "replies_running")) == (2, 1)
    await rest_of(first)
    assert await anext(third) == Queued(1)
    await rest_of(second)
    kinds = [type(event) for event in (await rest_of(third)).events]
    assert kinds == [Started, Text, Text, Text, Finished]


@pytest.mark.parametrize("limit", [{"capacity": 1}, {"per_person": 2}])
async def test_a_full_queue_refuses_with_its_code_and_serves_the_rest(make_generator, limit):
    generator = make_generator(ScriptedBackend(max_concurrent=1), **limit)
    running, waiting = stream(generator, "a"), stream(generator, "b")
    await anext(running)
    await anext(waiting)
    with pytest.raises(RequestError) as raised:
        await anext(stream(generator, "c"))
    assert raised.value.code == ErrorCode.QUEUE_FULL
    assert (await rest_of(running)).text == "You said: a"
    assert (await rest_of(waiting)).text == "You said: b"


async def test_a_model_that_fails_to_start_costs_one_request_and_is_tried_again(make_generator):
    generator = make_generator(CountedBackend(failures=1))
    with pytest.raises(ModelError, match="weights are missing"):
        await anext(stream(generator, "a"))
    assert generator.models.state("main") == "failed to start"
    assert (generator.queue.running, metric(generator, "failures_total")) == (0, 1)
    assert (await rest_of(stream(generator, "a"))).text == "You said: a"


async def test_closing_a_stream_early_frees_its_room(make_generator):
    backend = ScriptedBackend(max_concurrent=1)
    generator = make_generator(backend)
    running, abandoned, last = (stream(generator, text) for text in "abc")
    for events in (running, abandoned, last):
        await anext(events)
    await abandoned.aclose()
    assert await anext(last) == Queued(1)
    await running.aclose()
    assert (await rest_of(last)).text == "You said: c"
    assert [asked.conversation for asked in backend.requests] == ["a", "c"]
    assert (generator.queue.waiting, generator.queue.running) == (0, 0)


async def test_a_job_that_is_stopped_in_line_never_starts_the_model(make_generator):
    backend = CountedBackend()
    generator = make_generator(backend)
    ahead = generator.enqueue(CHAT, "a", "main")
    async with contextlib.aclosing(generator.enqueue(CHAT, "a", "main")) as job:
        positions = job.wait()
        assert await anext(positions) == Queued(1)
        job.stop()
        assert (await rest_of(positions)).events == []
        with pytest.raises(StoppedError):
            await job.start_model()
    ahead.withdraw()
    assert (backend.starts, generator.queue.waiting, generator.queue.running) == (0, 0, 0)


async def test_metrics_count_replies_failures_and_tokens(make_generator):
    scripts = {"good": "one two three", "bad": [Failed("Broken", ErrorCode.UNAVAILABLE)]}
    generator = make_generator(ScriptedBackend(lambda asked: scripts[asked.conversation]))
    good = await rest_of(stream(generator, "good"))
    bad = await rest_of(stream(generator, "bad"))
    assert bad.end == scripts["bad"][0]
    assert (metric(generator, "replies_total"), metric(generator, "failures_total")) == (2, 1)
    assert metric(generator, "generated_tokens_total") == len(good.end.token_ids) == 4
    assert metric(generator, "prompt_tokens_total") == len(good.prompt_ids)
    assert metric(generator, "time_to_first_token_seconds_count") == 1
    assert "replies: 2, with 1 failures" in generator.metrics.summary()


async def test_two_channels_that_alternate_between_local_models_drain_by_model():
    backends = {name: CountedBackend() for name in "ab"}
    entries = {
        name: ModelEntry(lambda sources, backend=backend: backend, "local", name, 4096)
        for name, backend in backends.items()
    }
    async with contextlib.aclosing(ModelPool(entries, 1, ())) as models:
        queue = FairQueue(models.max_concurrent, 99, 99, models.shared_memory())
        generator = Generator(models, queue, Metrics())
        streams = [
            generator.generate(request(conversation=name), Requester(name, name), name)
            for name in "ab" * 6
        ]
        outcomes = await asyncio.gather(*map(rest_of, streams))
    assert all(isinstance(outcome.end, Finished) for outcome in outcomes)
    assert [backend.starts for backend in backends.values()] == [1, 1]


@pytest.mark.parametrize("count", [-1, 10**400, None])
async def test_a_count_that_cannot_be_true_is_left_out_of_the_metrics(make_generator, count):
    end = Finished("eos", (), token_count=count, prompt_count=count, cached_tokens=count)
    generator = make_generator(ScriptedBackend(lambda _: ["Hello", end]))
    assert (await rest_of(stream(generator, "a"))).end is end
    assert (metric(generator, "replies_total"), metric(generator, "failures_total")) == (1, 0)
    assert metric(generator, "generated_tokens_total") == 0


async def test_a_stream_with_no_end_fails(make_generator):
    class Abrupt(ScriptedBackend):
        async def generate(self, request, stop):
            yield Text("Half")

    generator = make_generator(Abrupt())
    assert "broke off" in (await rest_of(stream(generator, "a"))).end.message
    assert (generator.queue.running, metric(generator, "failures_total")) == (0, 1)
