"""Compiles the kernel for this processor, once, and keeps the library in the user's cache."""

import ctypes
import functools
import hashlib
import importlib.util
import os
import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import platformdirs

from ....strategies.errors import clip

# Clang with the C library's headers, from the ziglang wheel. -P: not a file in the current folder.
ZIG = (sys.executable, "-P", "-m", "ziglang", "cc")

_SOURCE_FOLDER = Path(__file__).parent
# No contraction: the compiler would round a loop's body and its remainder differently.
_FLAGS = ("-O2", "-ftree-vectorize", "-ffp-contract=off", "-fno-math-errno", "-fPIC")
_LIST_MACROS = ("-dM", "-E", "-xc", os.devnull)
_SECONDS = 240
_MOST_LIBRARIES = 16


class CompilerError(Exception):
    """The C compiler is missing, or it failed."""


def load_kernel() -> ctypes.CDLL:
    """The compiled kernel. SAMPLECORD_CFLAGS replaces the choice of processor."""
    native = "-march=native" if platform.machine() == "x86_64" else "-mcpu=native"
    target = shlex.split(os.environ.get("SAMPLECORD_CFLAGS") or native)
    return _load((*find_compiler(), *_FLAGS, *target))


def find_compiler() -> tuple[str, ...]:
    """The command of a C compiler: the one that CC names, or else the system's, or else Zig's."""
    if named := shlex.split(os.environ.get("CC", "")):
        return tuple(named)
    if _has_system_compiler(os.environ.get("PATH")):
        return ("cc",)
    if importlib.util.find_spec("ziglang"):
        return ZIG
    install = shlex.join([sys.executable, "-m", "pip", "install", "ziglang"])
    raise CompilerError(f"there is no C compiler. To get one, run: {install}")


def compiler_name(command: tuple[str, ...]) -> str:
    return "ziglang" if command[: len(ZIG)] == ZIG else command[0]


@functools.cache
def _has_system_compiler(search_path: str | None) -> bool:
    """A `cc` may lack the C library's headers, and on a Mac it may only offer to install them."""
    try:
        _run(shutil.which("cc", path=search_path) or "cc", "-include", "math.h", *_LIST_MACROS)
    except CompilerError:
        return False
    return True


@functools.lru_cache(_MOST_LIBRARIES)
def _load(command: tuple[str, ...]) -> ctypes.CDLL:
    # The predefined macros name the compiler's version and the processor's features, so that
    # machines that share a home folder do not share a library.
    digest = hashlib.sha256(repr(command).encode() + _run(*command, *_LIST_MACROS))
    for source in sorted(_SOURCE_FOLDER.glob("*.[ch]")):
        digest.update(source.read_bytes())
    name = f"{digest.hexdigest()[:24]}.so"
    try:
        return _load_from(platformdirs.user_cache_path("samplecord") / "kernels" / name, command)
    except OSError:
        # The cache is read-only, is not private, or holds a damaged file.
        with tempfile.TemporaryDirectory() as folder:
            return _load_from(Path(folder) / name, command)


def _load_from(library: Path, command: tuple[str, ...]) -> ctypes.CDLL:
    _make_private(library.parent)
    if not library.exists():
        # Built aside and then renamed, since another worker may be starting too.
        with tempfile.TemporaryDirectory(dir=library.parent) as folder:
            built = Path(folder) / library.name
            _run(*command, "-shared", str(_SOURCE_FOLDER / "kernel.c"), "-o", str(built))
            built.replace(library)
        libraries = sorted(library.parent.glob("*.so"), key=lambda path: path.stat().st_mtime)
        for old in libraries[:-_MOST_LIBRARIES]:
            old.unlink(missing_ok=True)
    return ctypes.CDLL(str(library))


def _make_private(folder: Path) -> None:
    """Whoever can write here can run code as the bot. In some containers, home is /tmp."""
    folder.mkdir(0o700, parents=True, exist_ok=True)
    status = folder.stat()
    if os.name == "posix" and (status.st_uid != os.geteuid() or status.st_mode & 0o022):
        raise PermissionError(f"others can write to {folder}")


def _run(*command: str) -> bytes:
    name = compiler_name(command)
    try:
        # Zig would leave 50 MB in the home folder, and fail where that is read-only.
        with tempfile.TemporaryDirectory() as cache:
            environment = os.environ | {"ZIG_GLOBAL_CACHE_DIR": cache, "ZIG_LOCAL_CACHE_DIR": cache}
            done = subprocess.run(
                command, capture_output=True, timeout=_SECONDS, check=False, env=environment
            )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise CompilerError(f"the C compiler {name} could not be run") from error
    if done.returncode:
        raise CompilerError(f"{name} said: {clip(done.stderr.decode(errors='replace'), 200)}")
    return done.stdout
