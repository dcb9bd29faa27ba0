import platform

import pytest

from samplecord.model.forward.cpu.compiler import CompilerError, find_compiler

NARROWER = {"avx2": "-march=haswell", "portable": "-march=x86-64 -DPORTABLE"}


@pytest.fixture(autouse=True)
def needs_compiler():
    try:
        find_compiler()
    except CompilerError as error:
        pytest.skip(str(error))


@pytest.fixture(params=["native", *(pytest.param(n, marks=pytest.mark.slow) for n in NARROWER)])
def build(request, monkeypatch):
    """The kernel for this processor, and for those with narrower vectors."""
    if request.param in NARROWER:
        if platform.machine() != "x86_64":
            pytest.skip("these targets are x86's")
        monkeypatch.setenv("SAMPLECORD_CFLAGS", NARROWER[request.param])
