"""Reads the header of one GGUF file, and trusts none of its counts."""

import math
import mmap
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ....config.language import marked, tr
from .formats import TENSOR_FORMATS, Format
from .names import MAGIC
from .problems import DamagedError, FileError, quoted

# Gemma 4's header, among the largest, has 16 MB and 1.3 million array items.
MOST_BYTES = 2**27
MOST_ITEMS = 2**23
MOST_ENTRIES = 2**16

# The types of values, with their codes in the struct module.
_NUMBERS = dict(enumerate("BbHhIif?")) | {10: "Q", 11: "q", 12: "d"}
_STRING, _ARRAY = 8, 9
_LENGTH = struct.Struct("<Q")
_MOST_DIMENSIONS = 4
# How the files begin that people have in place of a GGUF file.
_FOREIGN = {
    (b"version https://git-lfs",): marked("a Git LFS pointer. Run `git lfs pull` to get the model"),
    (b"<!doctype", b"<html"): marked("a web page. Download the file itself, and not its page"),
    (b"lmgg", b"fmgg", b"tjgg"): marked("in GGML, an older format. Choose a GGUF file"),
    (b"pk\x03\x04",): marked(
        "a zip archive or a PyTorch file. Choose a GGUF file or a model's folder"
    ),
}


@dataclass(frozen=True)
class TensorInfo:
    """Where one tensor is stored, and how."""

    path: Path
    offset: int
    format: Format
    # As torch has it, with a row's length last. The file has the reverse.
    shape: tuple[int, ...]

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) // self.format.block_weights * self.format.block_bytes


@dataclass(frozen=True)
class Header:
    """A file's metadata and tensors. Every tensor lies within the file."""

    metadata: dict[str, Any]
    tensors: dict[str, TensorInfo]


def read_header(path: Path) -> Header:
    """Raises FileError or OSError."""
    with path.open("rb") as file:
        _check_start(file.read(64))
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            return _Parser(path, data).parse()


def _check_start(start: bytes) -> None:
    if not start:
        raise FileError(tr("is empty. Download it again."))
    if start.startswith(MAGIC):
        return
    for signs, what in _FOREIGN.items():
        if start.lstrip().lower().startswith(signs):
            raise FileError(tr("is no GGUF file, but {what}.", what=tr(what)))
    if start[8:10] == b'{"':
        raise FileError(tr("is no GGUF file, but a safetensors file. Give the model's folder."))
    raise FileError(
        tr("is no GGUF file: it begins with {start}. Choose another file.", start=repr(start[:4]))
    )


class _Parser:
    """One pass over a header. Each read is checked against the end of the file first."""

    def __init__(self, path: Path, data: mmap.mmap) -> None:
        self._path = path
        self._data = data
        self._position = len(MAGIC)
        self._items = 0

    def parse(self) -> Header:
        _check_version(self._number("I"))
        tensor_count, key_count = self._numbers("Q", 2)
        if max(tensor_count, key_count) > MOST_ENTRIES:
            raise DamagedError(f"it claims {tensor_count:,} tensors and {key_count:,} keys")
        metadata = _unique([self._key() for _ in range(key_count)])
        entries = _unique([self._tensor() for _ in range(tensor_count)])
        alignment = metadata.get("general.alignment", 32)
        if type(alignment) is not int or alignment < 8 or alignment % 8:
            raise DamagedError(f"its alignment is {quoted(alignment)}")
        start = -(-self._position // alignment) * alignment
        tensors = {}
        for name, (offset, format, shape) in entries.items():
            if offset % alignment:
                raise DamagedError(f"the tensor {quoted(name)} is not aligned")
            tensors[name] = TensorInfo(self._path, start + offset, format, shape)
        self._check_places(tensors)
        return Header(metadata, tensors)

    def _check_places(self, tensors: dict[str, TensorInfo]) -> None:
        end = 0
        for name, tensor in sorted(tensors.items(), key=lambda item: item[1].offset):
            if tensor.offset < end:
                raise DamagedError(f"the tensor {quoted(name)} overlaps another")
            end = tensor.offset + tensor.nbytes
        if end > len(self._data):
            raise FileError(
                tr(
                    "is truncated: it has {size:,} of {end:,} bytes. Download it again.",
                    end=end,
                    size=len(self._data),
                )
            )

    def _key(self) -> tuple[str, Any]:
        [key], kind = self._strings(1), self._number("I")
        if kind != _ARRAY:
            return key, self._values(key, kind, 1)[0]
        kind, count = self._number("I"), self._number("Q")
        self._items += count
        if self._items > MOST_ITEMS:
            raise DamagedError(f"its arrays claim more than {MOST_ITEMS:,} items")
        return key, self._values(key, kind, count)

    def _values(self, key: str, kind: int, count: int) -> list[Any]:
        if kind == _STRING:
            return self._strings(count)
        if kind not in _NUMBERS:
            raise DamagedError(f"the key {quoted(key)} has a value of the unknown type {kind}")
        return list(self._numbers(_NUMBERS[kind], count))

    def _tensor(self) -> tuple[str, tuple[int, Format, tuple[int, ...]]]:
        [name], dimensions = self._strings(1), self._number("I")
        if dimensions > _MOST_DIMENSIONS:
            raise DamagedError(f"the tensor {quoted(name)} has {dimensions:,} dimensions")
        shape = self._numbers("Q", dimensions)[::-1] or (1,)
        number, offset = self._number("I"), self._number("Q")
        # A newer llama.cpp may know the format, so it counts as taking no room.
        format = TENSOR_FORMATS.get(number, Format(f"number {number}", 1, 0))
        if shape[-1] % format.block_weights:
            raise DamagedError(f"the rows of {quoted(name)} are not whole blocks of {format.name}")
        return name, (offset, format, shape)

    def _number(self, code: str) -> Any:
        return self._numbers(code, 1)[0]

    def _numbers(self, code: str, count: int) -> tuple[Any, ...]:
        start = self._position
        self._advance_to(start + count * struct.calcsize(f"<{code}"))
        return struct.unpack_from(f"<{count}{code}", self._data, start)

    def _strings(self, count: int) -> list[str]:
        """Inlined, since a vocabulary has hundreds of thousands."""
        data, end, unpack = self._data, self._position, _LENGTH.unpack_from
        limit, strings = min(len(data), MOST_BYTES), []
        for _ in range(count):
            start = end + _LENGTH.size
            end = start + unpack(data, end)[0] if start <= limit else start
            if end > limit:
                break
            strings.append(data[start:end].decode(errors="replace"))
        self._advance_to(end)
        return strings

    def _advance_to(self, position: int) -> None:
        if position > MOST_BYTES:
            raise DamagedError(f"its header claims more than {MOST_BYTES >> 20} MiB")
        if position > len(self._data):
            raise FileError(tr("is truncated: it ends inside its header. Download it again."))
        self._position = position


def _check_version(version: int) -> None:
    if version in (2 << 24, 3 << 24):
        raise FileError(tr("is made for big-endian machines. Choose the ordinary file."))
    if version not in (2, 3):
        raise FileError(
            tr(
                "is in version {version} of GGUF, and not 2 or 3. Choose another file.",
                version=version,
            )
        )


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, value in pairs:
        if name in found:
            raise DamagedError(f"it has {quoted(name)} twice")
        found[name] = value
    return found
