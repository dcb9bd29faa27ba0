"""A model that will not fit is refused."""

import pytest

from samplecord.config.options import ModelOptions
from samplecord.model.errors import ModelError
from samplecord.model.forward.machine import memory_bytes
from samplecord.model.loading import memory
from samplecord.model.loading.memory import require_memory

GIB = 2**30
ON_CPU = ModelOptions(device="cpu")


def test_weights_as_large_as_the_memory_are_refused_in_one_line():
    with pytest.raises(ModelError, match=r"^big needs at least .* check_memory = false\.$"):
        require_memory("big", memory_bytes(), ON_CPU)
    require_memory("small", memory_bytes() - GIB, ON_CPU)


def test_the_check_can_be_switched_off():
    require_memory("big", 2 * memory_bytes(), ModelOptions(device="cpu", check_memory=False))


def test_on_a_gpu_only_its_free_memory_counts(monkeypatch):
    monkeypatch.setattr(memory, "free_bytes", lambda device: 4 * GIB)
    monkeypatch.setattr(memory, "memory_bytes", lambda: GIB)
    require_memory("small", 3 * GIB, ModelOptions())
    with pytest.raises(ModelError, match=r'4\.5 GiB .* the GPU has 4\.0 GiB free.*device = "cpu"'):
        require_memory("big", 4 * GIB, ModelOptions())
