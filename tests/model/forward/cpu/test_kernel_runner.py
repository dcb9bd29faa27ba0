"""Whole passes over quantised weights, against the torch runner on the same weights in float32."""

import gc
import weakref

import pytest
import torch

from samplecord.config.options import ModelOptions
from samplecord.model.forward.cpu.kernel_runner import KernelRunner
from samplecord.model.forward.runner import ForwardChunk
from samplecord.model.forward.torch_runner import TorchRunner
from support.blocks import FORMATS, random_architecture, with_floats

OPTIONS = ModelOptions(cache_megabytes=1, parallel_replies=2)
# More rows than one product takes, and a last page that is not full.
TOKENS = [(7 * i * i + i) % 101 for i in range(203)]
SHORT = [name for name in FORMATS if not name.endswith("_K")]
MODELS = {
    "every format": (FORMATS, {}),
    "K formats": (["Q4_K", "Q6_K", "Q5_K"], {"kv_heads": 2}),
    "narrow heads": (SHORT, {"hidden": 32, "inner": 96, "heads": 4, "head_size": 8}),
    "odd heads": (SHORT, {"hidden": 96, "inner": 32, "heads": 12, "kv_heads": 3, "head_size": 40}),
}


def logits_of(runner, chunk_size=None, beside=()):
    state, size, logits = runner.new_state(), chunk_size or len(TOKENS), []
    for start in range(0, len(TOKENS), size):
        tokens, other = TOKENS[start : start + size], runner.new_state()
        others = [ForwardChunk(other, beside, 0)] if beside else []
        logits.append(runner.forward([*others, ForwardChunk(state, tokens, len(tokens))]))
        other.release()
    state.release()
    return torch.cat(logits)


@pytest.mark.usefixtures("build")
@pytest.mark.parametrize("name", MODELS)
def test_logits_are_near_float32_and_do_not_depend_on_batch_chunks_or_threads(name):
    formats, shape = MODELS[name]
    architecture = random_architecture(formats, **shape)
    expected = logits_of(TorchRunner(with_floats(architecture), OPTIONS, len(TOKENS)))
    one, three = (KernelRunner(architecture, OPTIONS, len(TOKENS), threads) for threads in (1, 3))
    logits = logits_of(one)
    assert (logits - expected).std() < 0.025 * expected.std()
    assert logits_of(one, 1).equal(logits)
    assert logits_of(three, 37, beside=[5, 6, 7]).equal(logits)


def test_the_runner_lets_go_of_the_weights_that_it_copied():
    architecture = random_architecture(FORMATS)
    runner = KernelRunner(architecture, OPTIONS, len(TOKENS), 1)
    before = logits_of(runner)
    tensors = [architecture.norm, *(linear.weight for linear in architecture.linears)]
    references = [weakref.ref(tensor.zero_()) for tensor in tensors]
    del architecture, tensors
    gc.collect()
    assert not any(reference() is not None for reference in references)
    assert logits_of(runner).equal(before)
