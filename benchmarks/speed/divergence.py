"""How far the token probabilities are from those of the same weights in float32."""

import asyncio
import dataclasses
import json
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import gguf
import numpy
import torch
import transformers
from torch import Tensor

from samplecord.model.request import Request
from samplecord.model.worker.supervisor import LocalBackend

from .case import Case
from .llama_peer import LlamaCpp, load
from .workload import PIPELINE, Figures, conversation, reply, worker

_REPLIES, _PROMPT_TOKENS, _REPLY_TOKENS = 2, 56, 64


class Recorded(NamedTuple):
    """A prompt and all but the last token of its reply, and the logits behind the reply."""

    tokens: list[int]
    logits: Tensor


async def divergence(case: Case) -> Figures:
    """The mean KL of the worker and of llama.cpp, on the tokens that the worker has written."""
    stories = [conversation(number, _PROMPT_TOKENS, _REPLY_TOKENS) for number in range(_REPLIES)]
    async with worker(case.file()) as backend:
        replies = await record(backend, stories)
    expected = oracle_logits(_expanded(case), replies)
    model, theirs = load(case.file()), {}
    for flash in (False, True):
        logits = [LlamaCpp(model, tokens, 1, flash).logits(len(own)) for tokens, own in replies]
        theirs[flash] = mean_divergence(expected, logits)
    ours = mean_divergence(expected, [logits for _, logits in replies])
    return {"ours": ours, "llama.cpp": min(theirs.values()), "tokens": len(expected)}


async def record(backend: LocalBackend, requests: Sequence[Request]) -> list[Recorded]:
    """Generate the replies side by side."""
    return await asyncio.gather(*(_record(backend, request) for request in requests))


@torch.no_grad()
def oracle_logits(oracle: Any, replies: Sequence[Recorded]) -> Tensor:
    return torch.cat(
        [oracle(torch.tensor([ids]), logits_to_keep=len(own)).logits[0] for ids, own in replies]
    )


def mean_divergence(expected: Tensor, logits: list[Tensor]) -> float:
    found, exact = torch.cat(logits).double().log_softmax(1), expected.double().log_softmax(1)
    return float((exact.exp() * (exact - found)).sum(1).mean())


async def _record(backend: LocalBackend, request: Request) -> Recorded:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "logits"
        pipeline = f"record({json.dumps(str(path))}) -> {PIPELINE}"
        started, end = await reply(backend, dataclasses.replace(request, pipeline=pipeline))
        logits = torch.from_numpy(numpy.fromfile(path, numpy.float32))
    tokens = [*started.prompt_ids, *end.token_ids[:-1]]
    return Recorded(tokens, logits.view(len(end.token_ids), -1))


@torch.no_grad()
def _expanded(case: Case) -> Any:
    """The model in transformers, with the file's weights as the gguf package expands them."""
    model = transformers.AutoModelForCausalLM.from_pretrained(case.model, dtype=torch.float32)
    config = model.config
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    stored = {tensor.name: tensor for tensor in gguf.GGUFReader(case.file()).tensors}
    for name, weight in model.named_parameters():
        tensor = stored[names.get_name(name, try_suffixes=(".weight",))]
        values = torch.tensor(gguf.dequantize(tensor.data, tensor.tensor_type))
        if "q_proj" in name or "k_proj" in name:
            # The file has each head's rotary halves in pairs.
            heads = config.num_attention_heads if "q_proj" in name else config.num_key_value_heads
            values = values.unflatten(0, (heads, -1, 2)).transpose(1, 2).flatten(0, 2)
        weight.copy_(values)
    return model
