"""A real local Ray with two replicas. Only `samplecord serve` starts it, with its guards."""

import asyncio
import dataclasses
import ipaddress
import itertools
import os
import re
import signal
from pathlib import Path

import grpc
import psutil
import pytest
from aiohttp.test_utils import unused_port

from samplecord.config.loader import ConfigSources
from samplecord.model.errors import ModelError, RequestError
from samplecord.model.events import Failed, Finished
from samplecord.model.ray_serve.backend import RayBackend
from samplecord.model.request import Message
from samplecord.strategies import Registry
from support.models import SMOL, greedy_oracle
from support.programs import PATIENCE, SAMPLECORD, Program, Streaming, chat, on_path
from support.replies import TRICK_STEPS, eventually, request, run_backend

PLUGINS = [TRICK_STEPS, Path(__file__).with_name("whereabouts.py")]
CONFIG = """
model = "pair"
data_dir = "data"
plugins = {plugins}
step_timeout = 3
parallel_replies = 2

[models.pair]
kind = "ray"
model = "{model}"
local_port = {port}
cpus_per_replica = 0.25
queued_requests = 1

[models.elastic]
kind = "ray"
model = "{tiny}"
address = "127.0.0.1:{port}"
application = "elastic"
cpus_per_replica = 0.25
replicas = 1
max_replicas = 2
parallel_replies = 1
wait_timeout = 280
"""


def traced(file):
    """A command prefix that records every address that the command and its children dial."""
    calls = ["-e", "trace=connect", "-e", "signal=none"]
    return [on_path("strace"), "-D", "-f", "--seccomp-bpf", "-qq", *calls, "-o", str(file)]


def assert_loopback_only(file):
    found = re.findall(r'inet_(?:addr\(|pton\(AF_INET6, )"([^"]+)"', file.read_text())
    addresses = {ipaddress.ip_address(host.removeprefix("::ffff:")) for host in found}
    assert addresses and all(host.is_loopback for host in addresses), addresses


def is_ready(log):
    return "replicas are ready" in log


@pytest.fixture(scope="module")
def folder(tmp_path_factory, tiny_folder):
    folder = tmp_path_factory.mktemp("ray")
    values = {"plugins": list(map(str, PLUGINS)), "port": unused_port()}
    (folder / "samplecord.toml").write_text(CONFIG.format(model=SMOL, tiny=tiny_folder, **values))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(folder))
        patch.setenv("HF_HUB_OFFLINE", "1")
        yield folder


@pytest.fixture(scope="module")
def tables(folder):
    return ConfigSources(file=folder / "samplecord.toml").load().models


@pytest.fixture(scope="module")
def sources():
    return Registry.discover(PLUGINS).sources


@pytest.fixture(scope="module")
async def ray(folder):
    program = Program([*traced(folder / "trace"), SAMPLECORD, "serve", "pair"], folder / "log")
    try:
        await program.start(is_ready)
        yield program
        await program.terminate()
    finally:
        program.kill()


@pytest.fixture(scope="module")
async def backend(ray, tables, sources):
    backend = RayBackend(tables["pair"], sources)
    await backend.start()
    yield backend
    await backend.close()


async def replica_of(backend, conversation):
    outcome = await run_backend(backend, request(conversation=conversation, pipeline="whereabouts"))
    assert isinstance(outcome.end, Finished), outcome.end
    return int(outcome.text.split()[1])


async def one_conversation_on_each(backend):
    found = {}
    async with asyncio.timeout(PATIENCE):
        for number in itertools.count():
            found.setdefault(await replica_of(backend, str(number)), str(number))
            if len(found) == 2:
                return found


def endless(backend, conversation, seconds=0.05):
    pipeline = f"slow({seconds}) -> whereabouts(true)"
    return Streaming(
        backend, request(conversation=conversation, pipeline=pipeline, max_tokens=4000)
    )


async def test_a_replica_gives_the_tokens_of_transformers(backend, oracle):
    outcome = await run_backend(backend, request("Name a colour.", max_tokens=8))
    assert list(outcome.end.token_ids) == greedy_oracle(oracle, outcome.prompt_ids, 8)
    assert backend.info.has_logits and backend.info.max_concurrent == 4


async def test_both_serve_with_the_plugin_and_a_follow_up_hits_the_cache(backend):
    for replica, name in (await one_conversation_on_each(backend)).items():
        turns = [Message("user", f"{name} is a number that nobody else has asked about.")]
        for _ in range(3):
            asked = request(*turns, conversation=name, pipeline="whereabouts")
            outcome = await run_backend(backend, asked)
            assert outcome.text == f"replica {replica} ."
            if len(turns) == 1:
                first = outcome
            else:
                assert outcome.end.cached_tokens >= len(first.prompt_ids) > first.end.cached_tokens
            turns += [Message("assistant", outcome.text), Message("user", "Again")]


async def test_preview_check_and_plugin_reload(backend, sources):
    assert "user\nHello<|im_end|>" in (await backend.preview(request("Hello"))).text
    with pytest.raises(RequestError, match="not one token"):
        await backend.check('logit_bias({"purple cat": 1})')
    names = (await one_conversation_on_each(backend)).values()
    edited = dataclasses.replace(sources[-1], code=sources[-1].code.replace('"replica"', '"new"'))
    await backend.use_plugins([*sources[:-1], edited])
    for name in names:
        outcome = await run_backend(backend, request(conversation=name, pipeline="whereabouts"))
        assert outcome.text.startswith("new ")
    await backend.use_plugins(sources)


async def test_full_replicas_push_back_and_still_obey_stop(backend):
    running = [await endless(backend, f"busy {number}").begun() for number in range(4)]
    late = [endless(backend, f"late {number}") for number in range(2)]
    stops = [asyncio.create_task(reply.rest()) for reply in late]
    refused, (waiting,) = await asyncio.wait(stops, return_when=asyncio.FIRST_COMPLETED)
    assert "Every replica is busy" in refused.pop().result().end.message
    for reply in late:
        reply.stop()
    assert (await waiting).events == [Finished("cancelled", ())]
    for reply in running:
        end = (await reply.stopped()).end
        assert end.finish == "cancelled" and end.token_ids


async def test_a_hanging_step_is_switched_off_on_every_replica(backend, sources):
    here, there = (await one_conversation_on_each(backend)).values()
    hung = await run_backend(backend, request(conversation=here, pipeline="misbehave(hang)"))
    assert "The step misbehave hung" in hung.end.message and backend.switched_off == {"misbehave"}
    harmless = request(conversation=there, pipeline="misbehave(print)", max_tokens=2)
    assert "switched off" in (await run_backend(backend, harmless)).end.message
    await backend.use_plugins(sources)
    assert isinstance((await run_backend(backend, harmless)).end, Finished)


async def test_killing_a_replica_costs_only_its_replies_and_it_is_replaced(backend):
    (victim, its), (survivor, other) = (await one_conversation_on_each(backend)).items()
    lost = [await endless(backend, its).begun() for _ in range(2)]
    spared = await endless(backend, other).begun()
    workers = psutil.Process(victim).children()
    os.kill(victim, signal.SIGKILL)
    for reply in lost:
        assert "replica that was writing this reply has stopped" in (await reply.rest()).end.message
    assert await replica_of(backend, its) != victim
    assert not isinstance((await spared.stopped()).end, Failed)
    await eventually(lambda: all(map(has_ended, workers)))
    assert survivor in await one_conversation_on_each(backend)


async def test_the_terminal_chats_through_the_replicas(ray, folder):
    asked = ["/setmaxtokens 12", "Hello", "/pipeline set whereabouts", "Where?"]
    asked += ["/pipeline set top_k(5)", "Go on", "/explain", "/replay"]
    lines, _ = await chat(folder, *asked, prefix=traced(folder / "chat trace"))
    assert lines[3]["text"].startswith("replica ") and lines[3]["cached_tokens"] > 0
    assert "top_k" in lines[6]["message"] and lines[7]["token_ids"] == lines[5]["token_ids"]
    assert_loopback_only(folder / "chat trace")


async def test_on_an_existing_cluster_replicas_are_added_under_load(
    ray, folder, tables, sources, monkeypatch
):
    monkeypatch.setenv("RAY_AUTH_MODE", "token")
    monkeypatch.setenv("RAY_AUTH_TOKEN_PATH", str(next(folder.rglob("auth_token"))))
    program = Program([SAMPLECORD, "serve", "elastic"], folder / "elastic log")
    backend = RayBackend(tables["elastic"], sources)
    try:
        await program.start(is_ready)
        await backend.start()
        # A replica takes one reply, so the second can begin only on a new one.
        both = [await endless(backend, name, seconds=0.2).begun() for name in "ab"]
        assert [(await reply.stopped()).end.finish for reply in both] == ["cancelled"] * 2
        assert await program.terminate() == 0
    finally:
        await backend.close()
        program.kill()
    assert not ray.has_ended()


async def test_the_ports_beyond_loopback_are_the_replicas_and_need_the_token(ray, backend):
    replicas = await one_conversation_on_each(backend)
    exposed = [
        (process.pid, socket.laddr.port)
        for process in psutil.Process(ray.process.pid).children(recursive=True)
        for socket in sockets_of(process)
        if socket.status == "LISTEN" and not re.search(r"127\.0\.0\.1|^::1$", socket.laddr.ip)
    ]
    assert {pid for pid, _ in exposed} == replicas.keys()
    with grpc.insecure_channel(f"127.0.0.1:{exposed[0][1]}") as channel:
        with pytest.raises(grpc.RpcError) as caught:
            channel.unary_unary("/ray.serve.ASGIService/HandleRequest")(b"", timeout=60)
        assert caught.value.code() == grpc.StatusCode.UNAUTHENTICATED


async def test_ray_ends_cleanly_having_dialled_only_loopback(ray, backend, folder, tables, sources):
    streaming = await endless(backend, "last").begun()
    processes = psutil.Process(ray.process.pid).children(recursive=True)
    assert await ray.terminate() == 0
    assert isinstance((await streaming.rest()).end, Failed)
    await eventually(lambda: all(map(has_ended, processes)))
    assert_loopback_only(folder / "trace")
    with pytest.raises(ModelError, match="Start it with `samplecord serve`"):
        await RayBackend(tables["pair"], sources).start()


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def sockets_of(process):
    try:
        return process.net_connections()
    except psutil.NoSuchProcess:
        return []
