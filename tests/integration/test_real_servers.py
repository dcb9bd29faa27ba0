"""A real llama-server and a real Ollama on loopback, with SmolLM2 converted to GGUF."""

import asyncio
import dataclasses
import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from aiohttp.test_utils import unused_port

from samplecord.config.servers import RemoteOptions
from samplecord.model.errors import ModelError, RequestError
from samplecord.model.events import Failed, Text
from samplecord.model.ray_serve.environment import is_listening
from samplecord.model.remote.backend import RemoteBackend
from support.models import SMOL, greedy_oracle
from support.programs import Program, Streaming, chat, on_path
from support.replies import request, run_backend

KEY = "key-of-the-test"
SYSTEM = "You are a helpful assistant."
# Minutes of nonsense, unless something ends it.
ENDLESS = request("Write a long story", pipeline="top_k(5000) -> temperature(50)", max_tokens=8000)


class Served:
    """Each server has one slot, and defaults that would show if they were left to act."""

    def __init__(self, dialect, gguf, folder):
        self.dialect, self._address = dialect, f"127.0.0.1:{unused_port()}"
        self.url = f"http://{self._address}"
        self._folder, self._gguf = folder, gguf
        self._variables = {}
        if dialect == "ollama":
            command = [on_path("ollama"), "serve"]
            self._variables = {"HOME": str(folder), "OLLAMA_MODELS": str(folder / "models")}
            self._variables |= {"OLLAMA_NO_CLOUD": "1", "OLLAMA_HOST": self._address}
            self._variables |= {"OLLAMA_NUM_PARALLEL": "1"}
        else:
            host, port = self._address.split(":")
            command = [on_path("llama-server"), "-m", gguf, "--host", host, "--port", port]
            command += ["--api-key", KEY, "-c", 8192, "-np", 1, "-t", 1]
            command += ["--top-k", 1, "--repeat-penalty", 5]
        self.program = Program(command, folder / "log", self._variables)

    async def start(self):
        if self.dialect == "llama-server":
            return await self.program.start(lambda log: "server is listening" in log)
        await self.program.start(lambda _: is_listening(self._address))
        modelfile = self._folder / "Modelfile"
        if not modelfile.exists():
            defaults = ["top_k 1", "repeat_penalty 5", "num_thread 1"]
            modelfile.write_text("\nPARAMETER ".join([f"FROM {self._gguf}", *defaults]))
            command = [on_path("ollama"), "create", "smol", "-f", modelfile]
            subprocess.run(command, env=self._variables, check=True, capture_output=True)

    def connect(self, key=KEY, **options):
        given = {"model": "smol", "context_tokens": 9000, "first_token_timeout": 200} | options
        return RemoteBackend(RemoteOptions(url=self.url, dialect=self.dialect, **given), key)


@pytest.fixture(scope="module")
async def servers(tmp_path_factory):
    gguf = tmp_path_factory.mktemp("gguf") / "smol.gguf"
    names = ("llama-server", "ollama")
    served = {name: Served(name, gguf, tmp_path_factory.mktemp(name)) for name in names}
    convert = [sys.executable, "-m", "benchmarks.speed.to_gguf", SMOL, gguf]
    subprocess.run(convert, cwd=Path(__file__).parents[2], check=True)
    try:
        await asyncio.gather(*(server.start() for server in served.values()))
        yield served
    finally:
        for server in served.values():
            server.program.kill()


@pytest.fixture
async def backend(servers, dialect):
    backend = servers[dialect].connect()
    await backend.start()
    yield backend
    await backend.close()


on_both = pytest.mark.parametrize("dialect", ["llama-server", "ollama"])
on_llama_server = pytest.mark.parametrize("dialect", ["llama-server"])


def prompt_ids(tokenizer, text):
    turns = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": text}]
    return tokenizer.apply_chat_template(turns, add_generation_prompt=True)["input_ids"]


async def first_tokens(backend, pipeline):
    asked = [
        request("Hi", system=SYSTEM, pipeline=pipeline, max_tokens=1, seed=n) for n in range(8)
    ]
    return {(await run_backend(backend, question)).text for question in asked}


@on_both
async def test_a_greedy_reply_streams_and_is_that_of_transformers(backend, oracle, tokenizer):
    question = "What is the capital of France?"
    outcome = await run_backend(backend, request(question, system=SYSTEM, max_tokens=7))
    ids = prompt_ids(tokenizer, question)
    assert outcome.text == tokenizer.decode(greedy_oracle(oracle, ids, 7))
    assert sum(isinstance(event, Text) for event in outcome.events) > 3
    assert (outcome.end.finish, outcome.end.token_count) == ("length", 7)
    assert backend.info.context_tokens == 8192


@on_both
async def test_top_k_acts_and_the_servers_default_does_not(backend):
    assert len(await first_tokens(backend, "top_k(1) -> temperature(50)")) == 1
    assert len(await first_tokens(backend, "temperature(3)")) > 3


@on_llama_server
async def test_llama_server_applies_the_order(backend, oracle, tokenizer, registry):
    with torch.no_grad():
        logits = oracle(torch.tensor([prompt_ids(tokenizer, "Hi")])).logits[0, -1]

    def allowed_by_us(pipeline):
        chances = registry.parse(pipeline).start().probabilities(logits)
        return {tokenizer.decode(token) for token in chances.nonzero()}

    cut_first = "top_k(20) -> min_p(0.3) -> temperature(50)"
    heat_first = "top_k(20) -> temperature(50) -> min_p(0.3)"
    assert not backend.limitations(registry.parse(heat_first))
    assert await first_tokens(backend, cut_first) <= allowed_by_us(cut_first)
    heated = await first_tokens(backend, heat_first)
    assert heated <= allowed_by_us(heat_first) and len(heated - allowed_by_us(cut_first)) > 2


@on_llama_server
async def test_llama_server_takes_its_other_steps(backend):
    assert await first_tokens(backend, 'logit_bias({" cat": 100})') == {" cat"}
    with pytest.raises(RequestError, match="not one token but 2"):
        await backend.check('logit_bias({" purple cat": 1})')
    for pipeline in (
        "dry(1, breakers=[]) -> top_n_sigma(1) -> typical(0.9) -> xtc(0.5) -> adaptive_p(0.5)",
        "presence_penalty(1) -> dynamic_temperature(0.2, 0.9)",
        "temperature(0.8) -> mirostat",
    ):
        assert (
            await run_backend(backend, request(pipeline=pipeline, max_tokens=3))
        ).end.token_count


@on_both
async def test_a_schema_from_a_file_holds(backend):
    schema = {"type": "object", "properties": {"cat": {"type": "boolean"}}, "required": ["cat"]}
    files = (("pet", json.dumps(schema | {"additionalProperties": False})),)
    asked = request("Answer in JSON: is Tom a cat?", pipeline='json_schema("@pet") -> greedy')
    outcome = await run_backend(backend, dataclasses.replace(asked, files=files))
    assert json.loads(outcome.text) in ({"cat": True}, {"cat": False})
    assert (outcome.end.finish, outcome.end.unsatisfied) == ("eos", ())
    cut_off = await run_backend(backend, dataclasses.replace(asked, files=files, max_tokens=1))
    assert cut_off.end.unsatisfied == ("json_schema",)


@on_llama_server
async def test_llama_server_keeps_to_a_choice_and_a_grammar(backend):
    for step, valid in (
        (r'choice(["狐 \"a\"", "b\\c"])', ('狐 "a"', "b\\c")),
        (r'grammar("root ::= \"no. \" [12]")', ("no. 1", "no. 2")),
    ):
        outcome = await run_backend(backend, request(pipeline=f"{step} -> top_k(2)"))
        assert outcome.text in valid and outcome.end.finish == "eos"


@on_both
async def test_stop_frees_the_servers_only_slot(backend):
    outcome = await (await Streaming(backend, ENDLESS).begun()).stopped()
    assert outcome.end.finish == "cancelled" and outcome.text
    assert (await asyncio.wait_for(run_backend(backend, request(max_tokens=2)), 60)).text


@on_both
async def test_a_prompt_that_the_estimate_lets_through_is_refused_and_not_cut(backend):
    end = (await run_backend(backend, request("1234567890" * 900))).end
    assert end.code == "message_too_long" and "context" in end.message


async def test_a_wrong_key_or_model_is_named_at_the_start(servers):
    for backend, told in (
        (servers["llama-server"].connect(key="wrong"), r"refused access \(401\)"),
        (servers["ollama"].connect(model="absent"), "model 'absent' not found"),
    ):
        with pytest.raises(ModelError, match=told):
            await backend.start()
        await backend.close()


async def test_a_conversation_in_the_terminal_moves_between_the_servers(servers, tmp_path):
    tables = [
        f'[models.{name}]\nmodel = "smol"\nurl = "{server.url}"\ndialect = "{name}"\n'
        'api_key_env = "THE_KEY"\ncontext_tokens = 8192\n'
        for name, server in servers.items()
    ]
    head = 'model = "llama-server"\ndata_dir = "data"\npipeline = "greedy"\nmax_tokens = 16\n'
    (tmp_path / "samplecord.toml").write_text("".join([head, *tables]))
    (tmp_path / ".env").write_text(f"THE_KEY={KEY}\n")
    asked = ["My cat is called Biscuit.", "Thanks!", "/model ollama", "What is my cat called?"]
    lines, log = await chat(tmp_path, *asked, "/pipeline set xtc(1)")
    assert lines[0]["text"] and lines[1]["cached_tokens"] > 0
    assert "Biscuit" in lines[3]["text"]
    assert "On ollama: xtc is left out" in lines[4]["message"] and KEY not in log


@on_both
async def test_a_server_killed_in_mid_reply_costs_that_reply(servers, backend, dialect):
    streaming = await Streaming(backend, ENDLESS).begun()
    servers[dialect].program.kill()
    outcome = await streaming.rest()
    assert outcome.text and isinstance(outcome.end, Failed)
    assert "model's server" in outcome.end.message
    assert "cannot be reached" in (await run_backend(backend, request())).end.message
    await servers[dialect].start()
    assert (await run_backend(backend, request(max_tokens=2))).text
