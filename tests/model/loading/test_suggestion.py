"""Which model is suggested for which machine."""

import pytest

from samplecord.config.options import ModelOptions
from samplecord.model.loading.suggestion import Machine, suggest_model

GIB = 2**30


@pytest.mark.parametrize(
    ("machine", "size", "weights", "reason"),
    [
        (Machine(memory=16 * GIB, threads=1), "360M", "q8_0", "tokens a second"),
        (Machine(memory=16 * GIB, threads=2), "1.7B", "q4_0", "tokens a second"),
        (Machine(memory=16 * GIB, threads=2, has_kernel=False), "360M", "stored", "a second"),
        (Machine(memory=64 * GIB, threads=32), "3B", "q8_0", "up to 4.7 GiB"),
        (Machine(memory=2 * GIB, threads=32), "360M", "q8_0", "too little memory"),
        (Machine(memory=GIB // 2, threads=4), "135M", "q4_0", "tight"),
        (Machine(memory=4 * GIB, threads=1, gpu_memory=24 * GIB), "3B", "stored", "up to 13.9"),
        (Machine(memory=64 * GIB, threads=8, gpu_memory=8 * GIB), "1.7B", "stored", "memory"),
    ],
)
def test_the_suggestion_follows_memory_threads_and_gpu(machine, size, weights, reason):
    found = suggest_model(machine)
    assert size in found.model and reason in found.reason
    assert ModelOptions(model=found.model, weights=found.weights).weights == weights
