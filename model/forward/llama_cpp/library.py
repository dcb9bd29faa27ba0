"""Finds llama-cpp-python, which is optional, and keeps llama.cpp's log off the terminal."""

import collections
import contextlib
import ctypes
import functools
import importlib
import importlib.util
import logging
import re
import shlex
import sys
from typing import Any

log = logging.getLogger(__name__)

# The same as the extra in pyproject.toml.
REQUIREMENT = "llama-cpp-python>=0.3.16,<0.4"
_ERROR_LEVEL = 4
# The C functions that a line of the log names before it comes to the point.
_PREFIXES = re.compile(r"^(?:(?:\w*_\w*|init|decode|error loading model|error): )+")

_errors: collections.deque[str] = collections.deque(maxlen=64)


def is_installed() -> bool:
    return importlib.util.find_spec("llama_cpp") is not None


def has_gpu() -> bool:
    """Whether llama.cpp is installed, was built for a GPU, and finds one."""
    with contextlib.suppress(ImportError):
        return bool(load_library().llama_supports_gpu_offload())
    return False


def install_command() -> str:
    return shlex.join([sys.executable, "-m", "pip", "install", REQUIREMENT])


@functools.cache
def load_library() -> Any:
    """The module with llama.cpp's C functions, ready for use. Raises ImportError."""
    try:
        llama = importlib.import_module("llama_cpp")
        _bind_saving(llama)
    except (AttributeError, OSError, RuntimeError) as error:
        raise ImportError(str(error)) from error
    llama.llama_log_set(_on_log, None)
    llama.llama_backend_init()
    return llama


def _bind_saving(llama: Any) -> None:
    """The calls that save a part of a state. Release 0.3.16 has them in C, but not in Python."""
    pointer, sequence = ctypes.c_void_p, (ctypes.c_int32, ctypes.c_uint32)
    for name, arguments in {
        "llama_state_seq_get_size_ext": (pointer, *sequence),
        "llama_state_seq_get_data_ext": (pointer, pointer, ctypes.c_size_t, *sequence),
        "llama_state_seq_set_data_ext": (pointer, pointer, ctypes.c_size_t, *sequence),
    }.items():
        setattr(llama, name, llama.ctypes_function(name, arguments, ctypes.c_size_t)(lambda: None))


def forget_errors() -> None:
    _errors.clear()


def first_error() -> str:
    """The cause of a failed call. The errors that are logged after it only pass it on."""
    return _errors[0] if _errors else "it gives no reason"


@ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.c_char_p, ctypes.c_void_p)
def _on_log(level: int, text: bytes, _: object) -> None:
    line = " ".join(text.decode(errors="replace").split())
    log.debug("%s", line)
    if level == _ERROR_LEVEL and line:
        _errors.append(_PREFIXES.sub("", line).rstrip("."))
