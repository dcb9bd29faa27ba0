"""The size of the KV pool on a GPU, from a given amount of free memory."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from samplecord.config.options import ModelOptions
from samplecord.model.errors import ModelError
from samplecord.model.forward import gpu_memory
from samplecord.model.forward.gpu_memory import fit_pool
from samplecord.model.forward.paged_cache import PAGE, pool_size
from support.replies import request, run_engine

GIB = 2**30
# Qwen3-4B in 16 bits: 36 layers, with keys and values for 8 heads of 128.
PAGE_BYTES = PAGE * 36 * 2 * 8 * 128 * 2


def test_a_4b_model_on_a_12_gb_card_runs_fewer_replies_at_once():
    options = ModelOptions()
    assert pool_size(options, 4096, PAGE_BYTES) * PAGE_BYTES > 4.9 * GIB
    assert fit_pool(options, 4096, PAGE_BYTES, 16 * GIB) is options
    fitted = fit_pool(options, 4096, PAGE_BYTES, int(3.5 * GIB))
    assert (fitted.parallel_replies, fitted.cache_megabytes) == (4, 508)


def test_too_little_memory_for_one_reply_says_what_would_fit():
    with pytest.raises(ModelError, match=r"512 MiB free.*2,912 tokens.*Lower context_tokens"):
        fit_pool(ModelOptions(), 4096, PAGE_BYTES, GIB // 2)


@given(st.integers(GIB, 40 * GIB), st.integers(1, 64), st.integers(0, 50_000))
def test_the_pool_always_fits_and_no_option_is_raised(free, replies, megabytes):
    options = ModelOptions(parallel_replies=replies, cache_megabytes=megabytes)
    fitted = fit_pool(options, 4096, PAGE_BYTES, free)
    assert pool_size(fitted, 4096, PAGE_BYTES) * PAGE_BYTES <= 0.8 * free
    assert 1 <= fitted.parallel_replies <= replies and 0 <= fitted.cache_megabytes <= megabytes


def test_replies_beyond_a_small_pool_wait_their_turn(make_engine, tiny_folder, monkeypatch):
    monkeypatch.setattr(gpu_memory, "free_bytes", lambda device: 120_000)
    engine = make_engine(tiny_folder, forward_pass="torch", context_tokens=128, threads=1)
    assert engine.info.max_concurrent == 2
    assert engine._scheduler.runner.pool.memory.nbytes <= 96_000
    # Each takes three of the eleven pages, so all four would not fit at once.
    requests = [request(f"{word} " * 45, max_tokens=2) for word in ("red", "blue", "sky", "sea")]
    assert [len(outcome.end.token_ids) for outcome in run_engine(engine, *requests)] == [2] * 4
