"""Tries a file in a process of its own, because llama.cpp aborts on many faults in a file."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

from .context import Context, LlamaCppError, Model, Row

_CELLS = 256


def try_file(path: Path, threads: int) -> int:
    """Load the model on the CPU and run one token. Returns its number of layers."""
    result = subprocess.run(
        [sys.executable, "-P", "-m", __name__, path, str(threads)],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        # Or an abort would start a debugger.
        env=os.environ | {"GGML_NO_BACKTRACE": "1", "PYTHONIOENCODING": "utf-8"},
        check=False,
    )
    if result.returncode:
        raise LlamaCppError(_cause(result.returncode, result.stderr))
    return int(result.stdout.split()[-1])


def _cause(status: int, stderr: str) -> str:
    if status == -signal.SIGILL:
        return "it was built for another processor"
    if lines := stderr.strip().splitlines():
        # An abort names its source file by the whole path.
        return re.sub(r"^\S*[/\\]", "", lines[-1].strip())
    return f"it crashed ({signal.strsignal(-status) if status < 0 else f'status {status}'})"


def main(path: str, threads: str) -> None:
    try:
        model = Model(Path(path), repack=False)
        Context(model, _CELLS, 1, int(threads)).decode([Row(0, 0, 0, has_logits=True)])
    except LlamaCppError as error:
        sys.exit(str(error))
    print(model.layers)


if __name__ == "__main__":
    main(*sys.argv[1:])
