"""The kernel as a machine without a C compiler gets it."""

import pytest
import torch

from samplecord.config.options import ModelOptions
from samplecord.model.forward.cpu import compiler
from samplecord.model.forward.cpu.kernel_runner import KernelRunner
from samplecord.model.forward.runner import ForwardChunk
from support.blocks import FORMATS, random_architecture


def logits():
    runner = KernelRunner(random_architecture(FORMATS), ModelOptions(cache_megabytes=1), 64, 2)
    return runner.forward([ForwardChunk(runner.new_state(), range(40), 40)])


@pytest.mark.slow
def test_zig_builds_a_kernel_that_agrees_with_the_system_compiler_s(tmp_path, monkeypatch):
    pytest.importorskip("ziglang")
    expected = logits()
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CC", raising=False)
    assert compiler.find_compiler() == compiler.ZIG
    assert torch.equal(logits(), expected)
