"""Sets up .venv in this checkout with the Python that runs it, on any system.

`make` calls it. It reports on standard error, which leaves the program a clean output, and it
must start on Pythons that are too old, in order to say so.
"""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
import venv
from pathlib import Path

# The Pythons for which every version in constraints.txt has a wheel.
OLDEST, NEWEST = (3, 11), (3, 14)

ROOT = Path(__file__).resolve().parents[1]
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
INSTALLED = VENV / ".installed"
# It exists from the environment's creation until its first installation has succeeded.
HALF_BUILT = VENV / ".half-built"
LOG = VENV / "install.log"

_IDENTITY = "import os, sys, pip; print(os.path.realpath(sys.base_prefix), sys.version_info[:2])"
_BAR_WIDTH = 24
_LINES_SHOWN = 25


def main() -> None:
    if not OLDEST <= sys.version_info[:2] <= NEWEST:
        sys.exit(
            f"samplecord installs on Python {dotted(OLDEST)} to {dotted(NEWEST)}, for which its "
            f"version of torch exists, and this is {dotted(sys.version_info)}. {other_python()}"
        )
    if HALF_BUILT.exists() or not is_made_by_this_python():
        create_environment()
    if not is_up_to_date():
        install()


def dotted(version: tuple) -> str:
    return f"{version[0]}.{version[1]}"


def other_python() -> str:
    """Advice on how to run this again with another Python."""
    if os.name == "nt":
        return r"Install Python 3.12, then run: py -3.12 deploy\install.py"
    for minor in range(OLDEST[1], NEWEST[1] + 1):
        if minor != sys.version_info[1] and runs(f"python3.{minor}"):
            return f"Run: make PYTHON=python3.{minor}"
    return "Install Python 3.12, then run: make PYTHON=python3.12"


def runs(python: str) -> bool:
    """A version manager puts commands on PATH for Pythons that are not active, and those fail."""
    found = shutil.which(python)
    return found is not None and subprocess.run([found, "-V"], capture_output=True).returncode == 0


def is_made_by_this_python() -> bool:
    try:
        ran = subprocess.run([PYTHON, "-c", _IDENTITY], capture_output=True, text=True)
    except OSError:
        return False
    return ran.stdout.strip() == f"{os.path.realpath(sys.base_prefix)} {sys.version_info[:2]}"


def is_up_to_date() -> bool:
    sources = [ROOT / "pyproject.toml", ROOT / "constraints.txt"]
    changed = max(source.stat().st_mtime for source in sources)
    return INSTALLED.exists() and INSTALLED.stat().st_mtime >= changed


def create_environment() -> None:
    verb = "Replacing" if VENV.exists() else "Creating"
    report(f"{verb} .venv, with Python {dotted(sys.version_info)}.")
    try:
        venv.create(VENV, clear=True, symlinks=os.name != "nt", with_pip=True)
    except (OSError, ValueError, subprocess.CalledProcessError) as error:
        sys.exit(f"Could not create .venv ({error}). On Debian or Ubuntu, install python3-venv.")
    HALF_BUILT.touch()


def install() -> None:
    report("Installing the packages. The first time, torch makes that take some minutes.")
    arguments = ["install", "--constraint", "constraints.txt", "--editable", f".[{extras()}]"]
    progress = Progress()
    with LOG.open("wb", buffering=0) as log:
        pip = subprocess.Popen(
            [PYTHON, "-u", "-m", "pip", *arguments],
            cwd=ROOT,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        for line in pip.stdout or ():
            log.write(line)
            progress.follow(line.decode(errors="replace").strip())
    progress.end()
    if pip.wait():
        fail()
    INSTALLED.touch()
    HALF_BUILT.unlink(missing_ok=True)
    report("Installed.")


def extras() -> str:
    """With a C compiler from a wheel only if it is needed, since it takes 400 MB."""
    # The kernel does not run on Windows.
    if os.name == "nt" or os.environ.get("CC") or has_compiler():
        return "test"
    report("There is no C compiler for the fast forward pass, so the package ziglang is added.")
    return "test,compiler"


def has_compiler() -> bool:
    """The same question as in model/forward/cpu/compiler.py, which cannot be imported yet."""
    ask = ["cc", "-include", "math.h", "-E", "-xc", os.devnull]
    return bool(shutil.which("cc")) and subprocess.run(ask, capture_output=True).returncode == 0


def fail() -> None:
    output = LOG.read_text(encoding="utf-8", errors="replace")
    report("\n".join(output.splitlines()[-_LINES_SHOWN:]))
    advice = ""
    if re.search("No matching distribution|ResolutionImpossible", output):
        advice = f" If the network is up, a package is missing for this Python. {other_python()}"
    sys.exit(f"\npip failed, and all that it said is in {LOG}.{advice}")


def report(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


class Progress:
    """Shows how far pip is: as a bar on a terminal, and elsewhere as a line now and then."""

    def __init__(self) -> None:
        self._is_terminal = sys.stderr.isatty()
        # An estimate, since the extras' packages are pinned too.
        self._expected = (ROOT / "constraints.txt").read_text(encoding="utf-8").count("==")
        self._found = 0

    def follow(self, line: str) -> None:
        """Take one line of pip's output."""
        if line.startswith("Installing collected packages"):
            self._show(0.9, f"Unpacking {line.count(',') + 1} packages", is_milestone=True)
        elif line.startswith(("Collecting", "Processing", "Downloading")):
            is_new = not line.startswith("Downloading")
            if is_new:
                self._found += 1
            share = 0.8 * min(1, self._found / self._expected)
            text = line if self._is_terminal else f"Found {self._found} packages"
            self._show(share, text, is_milestone=is_new and self._found % 25 == 0)

    def end(self) -> None:
        self._draw("")

    def _show(self, share: float, text: str, is_milestone: bool) -> None:
        bar = "#" * round(share * _BAR_WIDTH)
        line = f"[{bar:<{_BAR_WIDTH}}] {text}"
        self._draw(line)
        if is_milestone and not self._is_terminal:
            report(line)

    def _draw(self, line: str) -> None:
        if self._is_terminal:
            width = shutil.get_terminal_size().columns - 1
            print(f"\r{line[:width]:<{width}}\r", end="", file=sys.stderr, flush=True)


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
