"""The Python API on a real worker."""

import asyncio
import dataclasses
import gc
import json
import re
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
import torch
import transformers

import samplecord.model
from samplecord.model import ModelError, RequestError, load, logits_processor
from samplecord.model.api.arguments import Options
from support.models import greedy_oracle
from support.replies import TRICK_STEPS, eventually, say

pytestmark = pytest.mark.slow

GUIDE = Path(__file__).parents[3] / "docs" / "python.md"
HI = [{"role": "user", "content": "Hi"}]
ENDLESS = {"pipeline": "min_length(2000) -> slow(0.05)", "max_tokens": 2000}
PLUGIN = """
from samplecord.strategies import Picker, hookimpl

class Always(Picker):
    name = "always"

    def pick(self, candidates, context):
        return TOKEN

@hookimpl
def sampling_steps():
    return [Always]
"""


@pytest.fixture(scope="module")
def plugin_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("plugins")


@pytest.fixture(scope="module")
def model(tiny_folder, plugin_folder):
    with load(Path(tiny_folder), plugins=[TRICK_STEPS, plugin_folder], parallel_replies=3) as model:
        yield model


@pytest.fixture(scope="module")
def network(tiny_folder):
    return transformers.AutoModelForCausalLM.from_pretrained(tiny_folder)


async def falls_idle(model):
    await eventually(lambda: not model._session.generator.queue.running, 20)


def workers():
    children = psutil.Process().children()
    return {child for child in children if "samplecord.model.worker.child" in child.cmdline()}


def test_a_reply_is_that_of_transformers(model, network, tokenizer):
    messages = [{"role": "system", "content": "Be brief."}, *HI, *HI]
    reply = model.generate(messages, pipeline="greedy", max_tokens=8)
    prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
    assert (reply.prompt_ids, reply.finish) == (prompt, "length")
    assert reply.token_ids == greedy_oracle(network, prompt, 8)
    assert reply.text == tokenizer.decode(reply.token_ids) == model.decode(reply.token_ids)
    assert (reply.usage.prompt_tokens, reply.usage.completion_tokens) == (len(prompt), 8)
    assert (reply.logprobs, reply.prompt_logprobs, reply.explanation) == (None, None, None)
    again = model.generate(torch.tensor(prompt), pipeline="greedy", max_tokens=8)
    assert again.token_ids == reply.token_ids


def test_a_seed_gives_the_same_tokens_inside_transformers(model, network, tokenizer):
    pipeline = "dry(0.8) -> top_k(6) -> xtc(0.5) -> mirostat"
    reply = model.generate(HI, pipeline=pipeline, seed=4, max_tokens=10)
    output = network.generate(
        torch.tensor([reply.prompt_ids]),
        logits_processor=[logits_processor(pipeline, tokenizer, seed=4)],
        max_new_tokens=10,
    )
    assert output[0].tolist() == reply.prompt_ids + reply.token_ids


async def test_every_form_gives_the_same_reply_in_a_running_loop(model):
    first = model.generate(HI, pipeline="precise", max_tokens=6)
    options = {"pipeline": first.pipeline, "seed": first.seed, "max_tokens": 6}
    stream, astream = model.stream(HI, **options), model.astream(HI, **options)
    assert "".join(stream) == "".join([piece async for piece in astream]) == first.text
    replies = [stream.reply, astream.reply, await model.agenerate(HI, **options)]
    replies += model.generate_batch([HI], **options) + await model.agenerate_batch([HI], **options)
    assert [reply.token_ids for reply in replies] == [first.token_ids] * 5
    assert list(stream) == []


def test_a_batch_may_outgrow_the_queue_and_keeps_its_order(model):
    prompts = [[100 + index] for index in range(300)]
    replies = model.generate_batch(prompts, seeds=range(300), max_tokens=0)
    assert [(reply.prompt_ids, reply.seed) for reply in replies] == [
        (prompt, seed) for seed, prompt in enumerate(prompts)
    ]


async def test_a_failure_stops_a_batch_unless_errors_are_returned(model):
    prompts = ["a", [5] * 3000]
    with pytest.raises(RequestError, match=r"prompts\[1\]: The prompt is too long"):
        model.generate_batch(prompts, **ENDLESS)
    await falls_idle(model)
    reply, error = model.generate_batch(prompts, max_tokens=1, return_errors=True)
    assert (reply.finish, error.code) == ("length", "context_full")


def test_threads_share_a_model(model):
    with ThreadPoolExecutor(4) as threads:
        texts = threads.map(lambda text: model.generate(HI, pipeline=say(text)).text, "abcdefgh")
    assert "".join(texts) == "abcdefgh"


def test_reasoning_stop_strings_prefixes_and_files(model):
    reply = model.generate(HI, pipeline=say("<think>Hm</think>Yes. No"), stop=".")
    assert (reply.reasoning, reply.text, reply.finish) == ("Hm", "Yes", "stop")
    files = {"@Rule": 'root ::= "Dear " [a-z]{99}'}
    reply = model.generate(HI, pipeline="grammar(@rule)", files=files, prefix="Dear", max_tokens=1)
    assert reply.text.startswith("Dear")
    assert (reply.usage.completion_tokens, reply.unsatisfied) == (1, ["grammar"])
    assert "\ufffd" in model.decode(model.generate("a\ud83d", max_tokens=0).prompt_ids)


def test_the_explanation_is_plain_data(model, network):
    reply = model.generate(HI, pipeline="top_k(2)", max_tokens=3, explain=True, logprobs=2)
    explanation = json.loads(json.dumps(dataclasses.asdict(reply.explanation)))
    assert explanation["stages"] == ["model", "top_k", "multinomial"]
    assert [token["token"] for token in explanation["tokens"]] == reply.token_ids
    with torch.no_grad():
        best = network(torch.tensor([reply.prompt_ids])).logits[0, -1].softmax(0).topk(3)
    first, _, third, *_ = explanation["tokens"][0]["candidates"]
    one, two, three = best.values.tolist()
    assert first["probabilities"] == pytest.approx([one, *[one / (one + two)] * 2], rel=0.02)
    assert third["probabilities"] == pytest.approx([three], rel=0.02)
    assert (first["removed_by"], third["removed_by"]) == (None, "top_k")
    assert [entry.token for entry in reply.logprobs[0].top] == best.indices[:2].tolist()


def test_a_preset_file_is_read_with_its_notes(model, tmp_path):
    preset = tmp_path / "generation_config.json"
    preset.write_text('{"do_sample": true, "top_k": 3, "max_new_tokens": 9}', encoding="utf-16")
    with pytest.warns(UserWarning, match="the argument max_tokens"):
        assert "top_k(3)" in model.generate(HI, pipeline=preset, max_tokens=1).pipeline


def test_plugins_are_reloaded_and_a_broken_one_keeps_its_steps(model, plugin_folder):
    file = plugin_folder / "always.py"
    for token in (300, 400):
        file.write_text(PLUGIN.replace("TOKEN", str(token)))
        model.reload_plugins()
        assert model.generate(HI, pipeline="always", max_tokens=1).token_ids == [token]
    file.write_text("\n1 / 0")
    with pytest.raises(ModelError, match=r"always.py .*ZeroDivisionError.*line 2"):
        model.reload_plugins()
    assert model.generate(HI, pipeline="always", max_tokens=1).token_ids == [400]


@pytest.mark.parametrize(
    ("prompt", "options", "words"),
    [
        (HI[0], {}, "A prompt must be"),
        (["Hi"], {}, "A prompt must be"),
        (b"Hi", {}, "A prompt must be"),
        (torch.tensor([[5], [6]]), {}, "A prompt must be"),
        ([{"role": "user", "content": [{"type": "image"}]}], {}, 'Message 1: "image" must be'),
        ([], {}, "empty"),
        ([*HI, {"role": "tool", "content": "1"}], {}, "Message 2 needs"),
        (HI, {"max_tokens": -1}, "max_tokens"),
        (HI, {"logprobs": 21}, "logprobs"),
        (HI, {"prefix": [10**6]}, "no token 1000000"),
        (HI, {"pipeline": "top_q(5)"}, "Did you mean top_p"),
        (HI, {"pipeline": 5}, "pipeline must be"),
        (HI, {"pipeline": Path("absent.json")}, "absent.json cannot be read"),
    ],
)
def test_bad_input_is_refused_with_its_cause(model, prompt, options, words):
    for ask in (model.generate, lambda *given, **named: list(model.stream(*given, **named))):
        with pytest.raises(RequestError, match=words) as raised:
            ask(prompt, **options)
        assert raised.value.code == "invalid_request"


def test_a_wrong_argument_gets_a_hint(model):
    with pytest.raises(TypeError, match="Did you mean max_tokens"):
        model.generate(HI, max_new_tokens=3)
    for name in ("temperature", "top_k", "top_p"):
        with pytest.raises(TypeError, match="Sampling is set in pipeline"):
            model.generate(HI, **{name: 1})
    with pytest.raises(TypeError, match="Did you mean context_tokens"):
        load(context_token=99)
    with pytest.raises(ModelError, match="threads"):
        load(threads=-1)
    with pytest.raises(RequestError, match="a seed for each prompt"):
        model.generate_batch([HI], seeds=[1, 2])
    with pytest.raises(RequestError, match=r"prompts\[1\]: A prompt must be"):
        model.generate_batch([HI, None])
    with pytest.raises(RequestError, match="takes text"):
        model.encode([1])
    with pytest.raises(RequestError, match="takes token ids"):
        model.decode("Hi")


def test_none_is_an_options_default(model):
    nothing = dict.fromkeys(Options.__annotations__.keys() - {"seed", "max_tokens"})
    given, plain = (model.generate(HI, seed=1, max_tokens=3, **each) for each in (nothing, {}))
    assert (given.token_ids, given.pipeline) == (plain.token_ids, plain.pipeline)


def test_prompts_may_have_the_shapes_that_other_libraries_give(model, tokenizer):
    def ids_of(prompt):
        return model.generate(prompt, max_tokens=0).prompt_ids

    parts = [{"type": "text", "text": "Be"}, {"type": "text", "text": "brief"}]
    assert ids_of([{"role": "developer", "content": parts}, *HI]) == ids_of(
        [{"role": "system", "content": "Be\nbrief"}, *HI]
    )
    assert ids_of(tokenizer("Hi you", return_tensors="pt").input_ids) == ids_of("Hi you")


def test_a_huge_prompt_is_refused_without_being_tokenized(model):
    for prompt in ("a " * 10**6, [{"role": "user", "content": "a " * 10**6}]):
        with pytest.raises(RequestError, match="2,000,000 characters") as raised:
            model.generate(prompt)
        assert raised.value.code == "context_full"


async def test_a_reply_stops_when_nobody_waits_for_it(model):
    for _ in model.stream(HI, **ENDLESS):
        break
    await falls_idle(model)
    async with model.astream(HI, **ENDLESS) as stream:
        await anext(stream)
    await falls_idle(model)
    assert stream.reply is None
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(model.agenerate(HI, **ENDLESS), 0.2)
    await falls_idle(model)


def test_ctrl_c_stops_the_reply_and_leaves_the_model(model):
    def interrupt():
        asyncio.run(eventually(lambda: model._session.generator.queue.running))
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.1, interrupt).start()
    try:
        with pytest.raises(KeyboardInterrupt):
            model.generate(HI, **ENDLESS)
    finally:
        signal.signal(signal.SIGINT, previous)
    asyncio.run(falls_idle(model))
    assert model.generate(HI, pipeline=say("Yes")).text == "Yes"


def test_closing_ends_the_worker_and_the_replies(tiny_folder):
    before = workers()
    model = load(tiny_folder, plugins=TRICK_STEPS, parallel_replies=1)
    [worker] = workers() - before
    running, waiting = model.stream(HI, **ENDLESS), model.stream(HI, **ENDLESS)
    next(running)
    close = model._close
    del model
    gc.collect()
    assert next(running)
    close()
    assert not worker.is_running()
    for stream in (running, waiting):
        with pytest.raises(RequestError, match="The model is closed"):
            list(stream)


def test_the_guides_examples_run_as_a_script_that_never_closes_its_model(tmp_path):
    script = tmp_path / "guide.py"
    blocks = re.findall(r"```python\n(.*?)```", GUIDE.read_text(), re.DOTALL)
    ending = "import psutil; print(psutil.Process().children()[0].pid)"
    script.write_text("\n".join([*blocks, ending]))
    ran = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=280)
    assert ran.returncode == 0, ran.stderr
    assert "Paris" in ran.stdout
    assert "Traceback" not in ran.stderr
    assert not psutil.pid_exists(int(ran.stdout.split()[-1]))


def test_the_package_exports_little_and_imports_no_torch():
    names = ["Model", "ModelError", "Reply", "RequestError", "load", "logits_processor"]
    assert [getattr(samplecord.model, name).__name__ for name in samplecord.model.__all__] == names
    code = "import sys, samplecord.model; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
