"""The real worker process under its supervisor."""

import asyncio
import os
import signal

import pytest

from samplecord.config.options import ModelOptions
from samplecord.model.errors import RequestError
from samplecord.model.events import Finished, Text
from samplecord.model.worker.supervisor import LocalBackend
from support.replies import Outcome, request, run_backend, say

pytestmark = pytest.mark.slow

ENDLESS = request(pipeline="slow -> greedy", max_tokens=1500)


@pytest.fixture(scope="module")
async def backend(tiny_folder, registry):
    backend = LocalBackend(ModelOptions(model=tiny_folder, step_timeout=1.5), registry.sources)
    await backend.start()
    yield backend
    await backend.close()


async def begin(backend, stop=None):
    """A reply that is streaming and would go on for over a minute."""
    events = backend.generate(ENDLESS, stop or asyncio.Event())
    while not isinstance(await anext(events), Text):
        pass
    return events


async def rest_of(events):
    return Outcome([event async for event in events])


async def test_requests_overlap_and_stop_ends_one_with_its_tokens(backend):
    stop = asyncio.Event()
    endless = await begin(backend, stop)
    assert (await run_backend(backend, request(pipeline=say("Beside 🦊")))).text == "Beside 🦊"
    stop.set()
    end = (await rest_of(endless)).end
    assert end.finish == "cancelled" and end.token_ids


async def test_preview_and_check(backend):
    assert "user\nHello<|im_end|>" in (await backend.preview(request("Hello"))).text
    await backend.check('logit_bias({" cat": 1})')
    with pytest.raises(RequestError, match="not one token"):
        await backend.check('logit_bias({"purple cat": 1})')


async def test_a_step_that_prints_does_not_disturb_the_protocol(backend):
    outcome = await run_backend(backend, request(pipeline="misbehave(print)", max_tokens=3))
    assert isinstance(outcome.end, Finished)


async def test_a_killed_worker_comes_back(backend):
    endless, pid = await begin(backend), backend.worker_pid
    os.kill(pid, signal.SIGKILL)
    sent_meanwhile = await run_backend(backend, request(pipeline=say("Back")))
    assert "was killed" in (await rest_of(endless)).end.message
    assert sent_meanwhile.text == "Back" and backend.worker_pid != pid


async def test_a_hanging_step_is_named_and_switched_off_until_a_reload(backend, registry):
    bystander = await begin(backend)
    hung = await run_backend(backend, request(pipeline="misbehave(hang)"))
    for outcome in (hung, await rest_of(bystander)):
        assert "The step misbehave hung for more than 1.5 s" in outcome.end.message
    harmless = request(pipeline="misbehave(print)", max_tokens=2)
    assert "switched off" in (await run_backend(backend, harmless)).end.message
    assert backend.switched_off == {"misbehave"}
    await backend.use_plugins(registry.sources)
    assert isinstance((await run_backend(backend, harmless)).end, Finished)


async def test_a_step_that_raises_keyboard_interrupt_fails_its_reply_alone(backend):
    pid = backend.worker_pid
    outcome = await run_backend(backend, request(pipeline="misbehave(interrupt)"))
    assert "failed: KeyboardInterrupt" in outcome.end.message
    assert (await run_backend(backend, request(pipeline=say("Fine")))).text == "Fine"
    assert backend.worker_pid == pid
