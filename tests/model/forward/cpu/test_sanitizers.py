"""The kernel's tests once more, under AddressSanitizer and UndefinedBehaviorSanitizer."""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

SCRIPT = """
import sys, pytest, torch
from samplecord.model.forward.architecture import Linear
from samplecord.model.forward.cpu import kernel_runner, packing

# The sanitizer knows the ends of what malloc gives, but not of what mmap gives.
packing.reserve = kernel_runner.reserve = lambda size: torch.zeros(size, dtype=torch.uint8)
status = pytest.main(["-qs", "-k", "native", "-p", "no:cacheprovider", *sys.argv[1:]])
print("status", int(status), flush=True)

# A read beyond a matrix, which shows that the sanitizer was watching.
packed = packing.PackedWeights([Linear(torch.zeros(32, 32))])
packed.expand(packed.matrices[0], 33)
"""


@pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")
def test_the_kernel_keeps_within_its_memory():
    asked = subprocess.run(["gcc", "-print-file-name=libasan.so"], capture_output=True, check=False)
    runtime = Path(os.fsdecode(asked.stdout).strip())
    if not runtime.is_absolute() or platform.machine() != "x86_64":
        pytest.skip("needs x86 and gcc's libasan")
    sanitizing = {
        "CC": "gcc",
        "SAMPLECORD_CFLAGS": "-march=native -O1 -fsanitize=address,undefined",
        # torch throws exceptions, so the sanitizer must find the C++ library when it starts.
        "LD_PRELOAD": f"{runtime} libstdc++.so.6",
        "ASAN_OPTIONS": "detect_leaks=0",
    }
    files = [Path(__file__).with_name(f"test_{name}.py") for name in ("formats", "kernel_runner")]
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT, *files],
        env=os.environ | sanitizing,
        capture_output=True,
        text=True,
        check=False,
    )
    assert "status 0" in done.stdout and "skipped" not in done.stdout, done.stdout + done.stderr
    assert "runtime error" not in done.stderr
    assert "heap-buffer-overflow" in done.stderr
