"""The supervisor with a small child process that speaks the protocol badly."""

import asyncio
import contextlib
import sys

import pytest

from samplecord.config.options import ModelOptions
from samplecord.model.errors import ModelError
from samplecord.model.events import Finished
from samplecord.model.worker import heartbeat, process
from samplecord.model.worker.supervisor import LocalBackend
from support.replies import eventually, request, run_backend

# A request's pipeline is Python code for it to run.
CHILD = """
import json, os, sys, time
def send(*message):
    print(json.dumps(message), flush=True)
load = json.loads(input())[2]
exec(sys.argv[1])
send(0, "ModelInfo", dict(name="m", revision="", device="", context_tokens=9, max_concurrent=1))
for line in sys.stdin:
    job, kind, body = json.loads(line)
    if kind == "Request":
        send(job, "Text", {"text": "Hi"})
        exec(body["pipeline"])
        send(job, "Finished", {"finish": "eos", "token_ids": []})
"""


class SmallBackend(LocalBackend):
    while_loading = "print('a library prints')"

    async def _spawn(self):
        pipes = {"stdin": asyncio.subprocess.PIPE, "stdout": asyncio.subprocess.PIPE}
        command = [sys.executable, "-S", "-c", CHILD, self.while_loading]
        return process.WorkerProcess(await asyncio.create_subprocess_exec(*command, **pipes))


@pytest.fixture
async def backend(monkeypatch):
    monkeypatch.setattr(process, "_POLL_SECONDS", 0.01)
    backend = SmallBackend(ModelOptions(), ())
    yield backend
    await backend.close()


async def end_of(backend, code="pass"):
    async with asyncio.timeout(60):
        return (await run_backend(backend, request(pipeline=code))).end


@pytest.mark.parametrize(
    ("code", "told", "logged"),
    [
        ("send(job, 'Text', 7)", "could not be read", "does not decode"),
        ("send(job, 'Unknown', {})", "could not be read", "does not decode"),
        ("print('noise')", "could not be read", "noise"),
        ("os.close(1); time.sleep(0.05); os._exit(3)", "crashed (code 3)", "crashed"),
        ("os.kill(os.getpid(), 9)", "lack of memory", "was killed"),
    ],
)
async def test_a_fault_is_named_truly_and_the_next_reply_works(backend, caplog, code, told, logged):
    await backend.start()
    assert told in (await end_of(backend, code)).message
    assert logged in caplog.text
    assert isinstance(await end_of(backend), Finished)


async def test_a_worker_that_the_bot_killed_is_not_blamed_on_memory(backend, monkeypatch):
    monkeypatch.setattr(process, "_EXIT_SECONDS", 0.01)
    await backend.start()
    assert "closed its connection" in (await end_of(backend, "os.close(1); time.sleep(99)")).message


@pytest.mark.slow
async def test_the_supervisor_outlives_errors_of_its_own(backend, monkeypatch, caplog):
    def fail():
        raise RuntimeError("a bug")

    await backend.start()
    with monkeypatch.context() as patch:
        patch.setattr(backend, "_on_restart", fail)
        patch.setattr(backend, "_spawn", fail)
        assert "crashed" in (await end_of(backend, "os._exit(1)")).message
        await eventually(lambda: backend.outage)
    await eventually(lambda: not backend.outage)
    assert isinstance(await end_of(backend), Finished)
    assert caplog.text.count("RuntimeError: a bug") == 2


async def test_a_launch_that_makes_no_progress_ends(backend):
    backend.while_loading = "time.sleep(99)"
    backend._launch_seconds = 0.05
    with pytest.raises(ModelError, match="made no progress"):
        await backend.start()


def test_work_while_loading_counts_as_progress(tmp_path, monkeypatch):
    monkeypatch.setattr(heartbeat, "_WATCH_SECONDS", 0.01)
    (tmp_path / "beat").touch()
    with contextlib.closing(heartbeat.Heartbeat(tmp_path / "beat")) as beat, beat.marking_work():
        assert any(beat.read()[0] >= 2 for _ in range(10**8))
