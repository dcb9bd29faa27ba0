"""Searches and the prefix cache on the llama.cpp runner."""

import re

import pytest

from samplecord.model.events import Finished
from samplecord.model.forward.llama_cpp.library import is_installed
from support.gguf_files import gguf_model, write_tiny_gguf
from support.models import greedy_oracle
from support.replies import request, run_engine

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not is_installed(), reason="llama-cpp-python is not installed"),
]

STORY = "Tell me about the sea, and about the boats that sail on it in the winter."
PIPELINES = [
    'ban_phrases(["the"], patterns=["[a-zA-Z].."], window=4) -> greedy',
    'guidance(2, "Be rude.") -> greedy',
    'regex("[a-z]{3} (你好|😀) [0-9]{4}") -> greedy',
    "top_k(3) -> best_of_n(3)",
    "beam_search(3)",
]


def test_searches_side_by_side_give_the_tokens_of_the_kernel(make_engine, tmp_path):
    path = write_tiny_gguf(tmp_path / "tiny.gguf")
    asked = [request(STORY, conversation=text, pipeline=text, max_tokens=12) for text in PIPELINES]
    tokens = {}
    for forward_pass in ("auto", "llama.cpp"):
        engine = make_engine(path, forward_pass=forward_pass, threads=1)
        tokens[engine.info.runner] = [reply.end.token_ids for reply in run_engine(engine, *asked)]
    assert tokens["llama.cpp"] == tokens["kernel"]


def test_a_recurrent_model_has_searches_and_the_prefix_cache(make_engine, tmp_path):
    model = gguf_model("lfm2")
    engine = make_engine(write_tiny_gguf(tmp_path / "tiny.gguf", model), chunk_tokens=16, threads=1)
    (first,), (again,) = (run_engine(engine, request(STORY, max_tokens=8)) for _ in range(2))
    assert first.end.token_ids == again.end.token_ids
    assert list(first.end.token_ids) == greedy_oracle(model, first.prompt_ids, 8)
    assert first.end.cached_tokens == 0 < again.end.cached_tokens
    asked = [request(STORY, conversation=text, pipeline=text) for text in PIPELINES]
    replies = run_engine(engine, *asked)
    assert all(isinstance(reply.end, Finished) for reply in replies)
    assert replies[0].end.route.detours and not re.search("[a-zA-Z]..", replies[0].text)
