"""The real openai SDK, against `samplecord web` with the real model."""

import json

import openai
import psutil
import pydantic
import pytest
import torch

from samplecord.model import load
from support.models import SMOL
from support.replies import TRICK_STEPS, say
from support.scripted import Borrowed, running_app
from support.terminal import Typist
from support.web import web_process

# The SDK calls completions deprecated.
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:deprecated")]

KEY = "key-of-the-operator"
QUESTION = "Name a colour of the sea."
ASK = {"model": SMOL, "messages": [{"role": "user", "content": QUESTION}], "max_tokens": 8}
TEXT = {"model": SMOL, "prompt": "The capital of France is", "max_tokens": 6, "temperature": 0}
# The kernel keeps its KV cache in float16.
ROUNDING = 0.02
IDS = {"return_token_ids": True}


@pytest.fixture(scope="module")
async def server(tmp_path_factory):
    variables = {"SAMPLECORD_API_KEY": KEY, "SAMPLECORD_DEVICE": "cpu"}
    variables |= {"SAMPLECORD_LOG_LEVEL": "debug", "SAMPLECORD_CONTEXT_TOKENS": "512"}
    arguments = ("--model", SMOL, "--plugin", TRICK_STEPS)
    async with web_process(tmp_path_factory.mktemp("web"), *arguments, variables=variables) as web:
        yield web
        assert await web.program.terminate() == 0
    for unwanted in (KEY, QUESTION, "ERROR", "Traceback"):
        assert unwanted not in web.program.log.read_text()


@pytest.fixture(scope="module")
def sdk(server):
    # Strictly, so that each answer must fit the SDK's own types.
    options = {"max_retries": 0, "_strict_response_validation": True}
    with openai.OpenAI(base_url=f"{server.url}/v1", api_key=KEY, **options) as sdk:
        yield sdk


@pytest.fixture(scope="module")
def lax_sdk(sdk):
    """The SDK's types have no place for the nulls that OpenAI itself sends with completions."""
    return openai.OpenAI(base_url=sdk.base_url, api_key=KEY, max_retries=0)


def log_probs(oracle, ids):
    with torch.no_grad():
        return oracle(torch.tensor([ids])).logits[0].log_softmax(-1)


def test_models(sdk):
    first, *presets = sdk.models.list()
    assert first.id == "SmolLM2-135M-Instruct" and "creative" in [model.id for model in presets]
    assert "xtc" in sdk.chat.completions.create(**ASK | {"model": "creative"}).pipeline
    with pytest.raises(openai.NotFoundError, match="SmolLM2-135M-Instruct"):
        sdk.models.retrieve("gpt-4")
    with pytest.raises(openai.AuthenticationError):
        sdk.with_options(api_key="wrong").models.list()


def test_a_chat_completion_is_what_transformers_gives(sdk, oracle, tokenizer):
    answer = sdk.chat.completions.create(**ASK, temperature=0, logprobs=True, top_logprobs=3)
    prompt = tokenizer.apply_chat_template(
        ASK["messages"], add_generation_prompt=True, return_tensors="pt"
    )
    ids = oracle.generate(**prompt, do_sample=False, max_new_tokens=8)[0].tolist()
    read = prompt["input_ids"].shape[1]
    (choice,) = answer.choices
    assert choice.message.content == tokenizer.decode(ids[read:])
    assert choice.finish_reason == "length"
    assert (answer.usage.prompt_tokens, answer.usage.completion_tokens) == (read, 8)
    for entry, row in zip(
        choice.logprobs.content, log_probs(oracle, ids)[read - 1 : -1], strict=True
    ):
        values, tokens = row.topk(3)
        assert [top.token for top in entry.top_logprobs] == [tokenizer.decode(t) for t in tokens]
        given = [top.logprob for top in entry.top_logprobs]
        assert given == pytest.approx(values.tolist(), abs=ROUNDING)
        assert entry.logprob == entry.top_logprobs[0].logprob


def test_streamed_choices_are_the_whole_ones(sdk):
    fields = ASK | {"n": 2, "seed": 5, "temperature": 1.2}
    whole = sdk.chat.completions.create(**fields)
    with sdk.chat.completions.stream(**fields, stream_options={"include_usage": True}) as stream:
        list(stream)
        streamed = stream.current_completion_snapshot
    texts = [choice.message.content for choice in whole.choices]
    assert [choice.message.content for choice in streamed.choices] == texts
    assert streamed.usage.total_tokens == whole.usage.total_tokens
    second = sdk.chat.completions.create(**fields | {"n": 1, "seed": 6})
    assert texts[0] != texts[1] == second.choices[0].message.content
    assert second.usage.prompt_tokens_details.cached_tokens > 0


def test_a_plugins_step_and_the_bytes_of_its_reply(sdk):
    fields = ASK | {"max_tokens": 30, "extra_body": {"pipeline": say("Ça va 🦊. END more")}}
    chunks = list(sdk.chat.completions.create(**fields, stream=True, logprobs=True))
    entries = [chunk.choices[0].logprobs.content for chunk in chunks[1:-1]]
    assert b"".join(bytes(entry.bytes) for (entry,) in entries).decode() == "Ça va 🦊. END more"
    (choice,) = sdk.chat.completions.create(**fields, stop=" END").choices
    assert (choice.message.content, choice.finish_reason) == ("Ça va 🦊.", "stop")


def test_a_response_format_gives_the_sdk_its_object(sdk):
    class Shade(pydantic.BaseModel):
        is_dark: bool

    class Colour(pydantic.BaseModel):
        shade: Shade
        rank: int = pydantic.Field(ge=1, le=9)

    fields = ASK | {"max_tokens": 40, "seed": 1}
    parsed = sdk.chat.completions.parse(**fields, response_format=Colour).choices[0].message.parsed
    assert isinstance(parsed.shade, Shade)


def test_scoring_a_batch_of_token_ids_as_lm_eval_does(lax_sdk, oracle, tokenizer):
    # After the second, the most likely token is the end token.
    texts = [
        "Le café est chaud 🦊",
        "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\nHello!",
    ]
    texts[1] += " How can I help you today?"
    batch = [tokenizer.encode(text) for text in texts]
    fields = {"prompt": batch, "max_tokens": 1, "echo": True, "logprobs": 1}
    answer = lax_sdk.completions.create(**TEXT | fields)
    for choice, ids, text in zip(answer.choices, batch, texts, strict=True):
        rows, given = log_probs(oracle, ids), choice.logprobs
        expected = [*rows[range(len(ids) - 1), ids[1:]].tolist(), rows[-1].max().item()]
        assert given.token_logprobs[0] is given.top_logprobs[0] is None
        assert given.token_logprobs[1:] == pytest.approx(expected, abs=ROUNDING)
        pairs = zip(given.token_logprobs[1:-1], given.top_logprobs[1:-1], strict=True)
        is_greedy = [value == max(top.values()) for value, top in pairs]
        assert is_greedy == (rows[:-1].argmax(-1) == torch.tensor(ids[1:])).tolist()
        assert choice.text.startswith(text)
        for token, offset in zip(given.tokens[:-1], given.text_offset, strict=False):
            assert token.startswith("bytes:") or choice.text[offset:].startswith(token)
    assert answer.choices[1].logprobs.tokens[-1] == "<|im_end|>"


def test_a_streamed_completion_has_one_token_in_each_chunk(lax_sdk):
    (whole,) = lax_sdk.completions.create(**TEXT, echo=True).choices
    assert whole.text.startswith("The capital of France is Paris")
    stream = lax_sdk.completions.create(**TEXT, echo=True, logprobs=2, stream=True)
    *sent, last = [chunk.choices[0] for chunk in stream]
    assert all(choice.logprobs.tokens == [choice.text] for choice in sent)
    assert "".join(choice.text for choice in sent) == whole.text and last.finish_reason == "length"
    (scored,) = lax_sdk.completions.create(
        **TEXT | {"max_tokens": 0}, echo=True, logprobs=0
    ).choices
    assert "".join(scored.logprobs.tokens) == scored.text == TEXT["prompt"]


def test_a_population_scores_its_prompt_and_its_winner(lax_sdk):
    fields = {"echo": True, "logprobs": 0, "extra_body": {"pipeline": "best_of_n(2)"}}
    (choice,) = lax_sdk.completions.create(**TEXT | fields, seed=1).choices
    assert "".join(choice.logprobs.tokens) == choice.text != TEXT["prompt"]
    assert choice.text.startswith(TEXT["prompt"])


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"messages": [{"role": "user", "content": "a b " * 300}] * 2}, "in a context of 512"),
        ({"extra_body": {"pipeline": "top_k(-3)"}}, "top_k"),
        ({"extra_body": {"pipeline": "best_of_n(64)"}}, "needs 64 places"),
        ({"logit_bias": {"999999": 1}}, "past this model's last token"),
    ],
)
def test_what_cannot_run_is_a_400_before_any_stream(sdk, fields, cause):
    with pytest.raises(openai.BadRequestError, match=cause):
        sdk.chat.completions.create(**ASK | fields, stream=True)


async def test_the_tokenizer_routes(server, tokenizer):
    text = "Où est le 🦊?"
    ids = (await server.json("/v1/internal/encode", {"text": text}))["tokens"]
    assert ids == tokenizer.encode(text)
    assert await server.json("/v1/internal/decode", {"tokens": ids}) == {"text": text}
    assert await server.json("/v1/internal/token-count", {"text": text}) == {"length": len(ids)}
    assert (await server.json("/v1/internal/model/info"))["model_name"] == "SmolLM2-135M-Instruct"
    for path, field in (("/v1/internal/decode", "tokens"), ("/v1/completions", "prompt")):
        assert "no token -1" in json.dumps(await server.json(path, {field: [-1]}, status=400))


def test_no_child_process_has_the_key(server):
    children = psutil.Process(server.program.process.pid).children(recursive=True)
    assert children and not any(KEY in str(child.environ()) for child in children)


async def test_a_seed_gives_the_same_tokens_in_the_terminal_the_api_python_and_the_playground(
    server, sdk, worker, registry, tmp_path
):
    pipeline = "dry(0.8) -> min_p(0.02) -> xtc(0.5) -> temperature(1.4)"
    answer = sdk.chat.completions.create(
        **ASK | {"max_tokens": 16}, seed=11, extra_body={"pipeline": pipeline} | IDS
    )
    (choice,) = answer.choices

    async with running_app(tmp_path, Borrowed(worker), registry=registry) as app:
        typist = Typist(app)
        for line in (f"/pipeline set {pipeline}", "/setseed 11", "/setmaxtokens 16"):
            await typist.command(line)
        typed = await typist.line(QUESTION)
        explained = [await typist.explained(index) for index in range(len(choice.token_ids))]
    assert (typed["prompt_ids"], typed["token_ids"]) == (choice.prompt_token_ids, choice.token_ids)

    recipe = {"pipeline": pipeline, "seed": "11", "max_tokens": 16}
    recipe["messages"] = [{"role": "user", "text": QUESTION}]
    events = await server.events("/playground/reply", recipe)
    shown = [event["token"] for event in events if "token" in event]
    assert [token["id"] for token in shown] == choice.token_ids
    tables = [[(row["label"], row["figures"]) for row in token["rows"]] for token in shown]
    assert tables == explained

    with load(SMOL, device="cpu") as model:
        reply = model.generate(ASK["messages"], pipeline=pipeline, seed=11, max_tokens=16)
        other = model.generate(ASK["messages"], pipeline=pipeline, seed=12, max_tokens=16)
    assert list(reply.token_ids) == choice.token_ids != list(other.token_ids)
