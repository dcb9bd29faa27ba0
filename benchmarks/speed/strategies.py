"""Tokens a second with steps that constrain, rewind, read a second context or search."""

import dataclasses
import itertools
import json
from collections.abc import Sequence
from functools import partial

import torch

from samplecord.model.request import Request
from samplecord.model.worker.supervisor import LocalBackend

from .case import Case
from .transformers_peer import Transformers
from .workload import (
    PIPELINE,
    SHORT,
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

_TOKENS = 40
_PHRASES = 8000
# generate() reads its prompt again in each round, so it gets a short one, which favours it.
_PEER_PROMPT = 8
_PEER_TOKENS = 6
_SCALE = 1.5
_NEGATIVE = "Be gloomy."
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


async def strategies(case: Case) -> Figures:
    """Only the tokens of the reply that people get are counted."""
    story = conversation(0, SHORT, _TOKENS)
    requests = {name: _with_pipeline(story, name) for name in _PIPELINES}
    async with worker(case.model) as backend:
        # This also puts every prompt into the worker's cache.
        replies = {name: await reply(backend, request) for name, request in requests.items()}
        (started, _), (_, banned) = replies["plain"], replies["ban"]
        if banned.route.detours:
            raise RuntimeError("A banned phrase has matched, and none should.")
        trials = {name: _trial(backend, request) for name, request in requests.items()}
        trials |= await _their_trials(case, started.prompt_ids[-_PEER_PROMPT:])
        return await interleaved(trials, rounds=7)


async def _their_trials(case: Case, prompt: Sequence[int]) -> dict[str, Trial]:
    peers = [Transformers(case.model, prompt, dtype) for dtype in (torch.float32, torch.bfloat16)]
    negative = torch.tensor([tokenizer().encode(_NEGATIVE)])
    cases = {
        "their beams": {"num_beams": 4, "do_sample": False},
        "their guidance": {"guidance_scale": _SCALE, "negative_prompt_ids": negative},
    }
    trials: dict[str, Trial] = {}
    for name, options in cases.items():
        peer = await faster(peers, lambda peer, given=options: partial(peer.rate_with, 2, **given))
        trials[name] = partial(peer.rate_with, _PEER_TOKENS, **options)
    return trials


def _trial(backend: LocalBackend, request: Request) -> Trial:
    """Each round has another seed, since what speculative decoding gains depends on the text."""
    seeds = itertools.count()
    return lambda: worker_rate(backend, [dataclasses.replace(request, seed=next(seeds))])


def _with_pipeline(story: Request, name: str) -> Request:
    files = (("phrases", _ban_list()),) if name == "ban" else ()
    return dataclasses.replace(story, conversation=name, pipeline=_PIPELINES[name], files=files)


def _ban_list() -> str:
    """Phrases of three words. Many begin as the reply's text does, but the last word is made up."""
    words = tokenizer().decode(prose()).split()
    pairs = dict.fromkeys(f"{a} {b}" for a, b in itertools.pairwise(words))
    return json.dumps([f"{pair} zorp" for pair in list(pairs)[:_PHRASES]])
