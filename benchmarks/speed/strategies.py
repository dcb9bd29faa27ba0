"""Tokens a second with steps that constrain, rewind, read a second context or search."""

import dataclasses
import itertools
import json
from functools import partial

import torch

from samplecord.model.request import Request

from .peers import Transformers
from .workload import (
    PIPELINE,
    SHORT,
    TOP_K,
    Figures,
    Trial,
    conversation,
    faster,
    interleaved,
    prose,
    reply,
    tokenizer,
    worker,
    worker_rate,
)

_TOKENS, _PEER_TOKENS, _PHRASES = 48, 8, 8000
_SCALE, _NEGATIVE = 1.5, "Be gloomy."
# The model writes inside one string, where the mask is the costliest and nothing is forced.
_FREE_SCHEMA = {
    "type": "object",
    "properties": {"story": {"type": "string", "minLength": 1000}},
    "required": ["story"],
}
_FACTS = ["fox_can_sail", "boat_is_wooden", "sea_is_calm", "story_ends_well", "crew_is_large"]
_FIXED_SCHEMA = {
    "type": "object",
    "properties": {fact: {"type": "boolean"} for fact in _FACTS},
    "required": _FACTS,
    "additionalProperties": False,
}
_PIPELINES = {
    "plain": PIPELINE,
    "ban": f"ban_phrases(@phrases) -> {PIPELINE}",
    "free JSON": f"json_schema({json.dumps(_FREE_SCHEMA)}) -> {PIPELINE}",
    "fixed JSON": f"json_schema({json.dumps(_FIXED_SCHEMA)}) -> {PIPELINE}",
    "guidance": f"guidance({_SCALE}, {json.dumps(_NEGATIVE)}) -> {PIPELINE}",
    "best of 4": f"{PIPELINE} -> best_of_n(4)",
    "beams": "beam_search(4)",
}


async def strategies(size: str) -> Figures:
    """Only the tokens of the reply that people get are counted."""
    story = conversation(0, SHORT, _TOKENS)
    requests = {name: _with_pipeline(story, name) for name in _PIPELINES}
    async with worker(size) as backend:
        # This also puts every prompt into the worker's cache.
        replies = {name: await reply(backend, request) for name, request in requests.items()}
        (started, plain), (_, banned) = replies["plain"], replies["ban"]
        if banned.token_ids != plain.token_ids:
            raise RuntimeError("A banned phrase has matched, and none should.")
        negative, _ = await reply(backend, dataclasses.replace(story, system=_NEGATIVE))
        generate = await faster(
            [
                Transformers(size, started.prompt_ids, dtype)
                for dtype in (torch.float32, torch.bfloat16)
            ],
            lambda peer: partial(peer.rate, 5),
        )
        trials: dict[str, Trial] = {
            name: partial(worker_rate, backend, [request]) for name, request in requests.items()
        }
        their_rate = partial(generate.rate_with, _PEER_TOKENS)
        trials["their beams"] = partial(their_rate, num_beams=4, do_sample=False)
        trials["their guidance"] = partial(
            their_rate,
            guidance_scale=_SCALE,
            negative_prompt_ids=torch.tensor([negative.prompt_ids]),
            do_sample=True,
            top_k=TOP_K,
        )
        return await interleaved(trials, rounds=5)


def _with_pipeline(story: Request, name: str) -> Request:
    files = (("phrases", _ban_list()),) if name == "ban" else ()
    return dataclasses.replace(story, conversation=name, pipeline=_PIPELINES[name], files=files)


def _ban_list() -> str:
    """Phrases of three words. Many begin as the reply's text does, but the last word is made up."""
    words = tokenizer().decode(prose()).split()
    pairs = dict.fromkeys(f"{a} {b}" for a, b in itertools.pairwise(words))
    return "\n".join(f"{pair} zorp" for pair in list(pairs)[:_PHRASES])
