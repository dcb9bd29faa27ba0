"""Runs the installed `samplecord` command, away from this machine's own settings."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path

SAMPLECORD = str(Path(sys.executable).with_name("samplecord"))


def environment(**variables):
    own = ("SAMPLECORD_", "DISCORD_")
    return {key: value for key, value in os.environ.items() if not key.startswith(own)} | variables


@contextlib.contextmanager
def started(folder, *arguments, program=(SAMPLECORD,), **variables):
    """The running process, with a pipe for each stream. Its data goes to `folder`/data."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    variables = environment(**{"SAMPLECORD_DATA_DIR": "data"} | variables)
    with subprocess.Popen([*program, *arguments], cwd=folder, env=variables, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def run(folder, *arguments, typed=b"", **options):
    with started(folder, *arguments, **options) as process:
        streams = process.communicate(typed, timeout=240)
    texts = (stream.decode(errors="replace") for stream in streams)
    return subprocess.CompletedProcess(arguments, process.returncode, *texts)
