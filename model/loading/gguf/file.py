"""A model in GGUF: the metadata and tensors of one file, or of all its parts."""

import collections
import math
import mmap
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ....config.language import tr
from .formats import FILE_TYPES
from .header import Header, read_header
from .names import part_names
from .problems import DamagedError, FileError, quoted

_REQUIRED: Any = object()


class GgufFile:
    """A file whose header has been read and checked. Making one raises FileError or OSError."""

    def __init__(self, path: Path) -> None:
        self.paths = [path.with_name(name) for name in part_names(path.name)]
        if missing := [part.name for part in self.paths if not part.is_file()]:
            raise FileError(
                tr(
                    "lacks {missing} of its {count} parts, such as {part}. Put them all into "
                    "one folder.",
                    missing=len(missing),
                    count=len(self.paths),
                    part=missing[0],
                )
            )
        headers = [self._read_part(index) for index in range(len(self.paths))]
        self.metadata = headers[0].metadata
        self.tensors = {name: info for header in headers for name, info in header.tensors.items()}
        stored = sum(len(header.tensors) for header in headers)
        if not stored == len(self.tensors) == self.get("split.tensors.count", int, stored):
            raise FileError(tr("has parts that do not belong together. Download them again."))
        self._maps: dict[Path, mmap.mmap] = {}

    @property
    def architecture(self) -> str:
        return self.get("general.architecture", str)

    @property
    def nbytes(self) -> int:
        return sum(path.stat().st_size for path in self.paths)

    @property
    def quantization(self) -> str:
        """The file's own name for its formats, such as Q4_K_M, or else the commonest one."""
        weights = collections.Counter[str]()
        for tensor in self.tensors.values():
            weights[tensor.format.name] += math.prod(tensor.shape)
        return FILE_TYPES.get(self.get("general.file_type", int, -1)) or weights.most_common()[0][0]

    def get(self, key: str, kind: type, default: Any = _REQUIRED) -> Any:
        """A key's value, which must be of this kind. Without a default, the key must exist."""
        if key not in self.metadata:
            if default is _REQUIRED:
                raise DamagedError(f"it lacks the key {quoted(key)}")
            return default
        value = self.metadata[key]
        if kind is float and type(value) is int:
            return float(value)
        if type(value) is not kind or (kind is float and not math.isfinite(value)):
            raise DamagedError(f"the key {quoted(key)} cannot be {quoted(value)}")
        return value

    def get_list(self, key: str, kind: type, default: Any = _REQUIRED) -> Any:
        values = self.get(key, list, default)
        # An array's items are all of one type.
        if values and type(values[0]) is not kind:
            raise DamagedError(f"the key {quoted(key)} cannot hold {quoted(values[0])}")
        return values

    def bytes_of(self, name: str) -> Tensor:
        """A tensor's rows as uint8, mapped from the file. The map ends with its last tensor."""
        tensor = self.tensors.get(name)
        if tensor is None or not tensor.nbytes:
            raise DamagedError(f"it lacks the tensor {name}")
        if tensor.path not in self._maps:
            with tensor.path.open("rb") as file:
                # Copy on write, because torch has no read-only tensors.
                self._maps[tensor.path] = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
        data = torch.frombuffer(
            self._maps[tensor.path], dtype=torch.uint8, count=tensor.nbytes, offset=tensor.offset
        )
        return data.view(*tensor.shape[:-1], -1)

    def _read_part(self, index: int) -> Header:
        path, count = self.paths[index], len(self.paths)
        try:
            header = read_header(path)
        except FileError as error:
            if count == 1:
                raise
            raise FileError(
                tr("has a part, {name}, that {error}", name=path.name, error=error)
            ) from None
        # Parts that were merged again have a count of 0.
        claimed = header.metadata.get("split.no", 0), header.metadata.get("split.count") or 1
        if claimed == (index, count):
            return header
        if count == 1:
            raise FileError(
                tr(
                    "is one of {count} parts. Give them all their own names again, which end "
                    "like -00001-of-00002.gguf.",
                    count=quoted(claimed[1]),
                )
            )
        raise FileError(
            tr("has a part, {name}, whose name does not fit it. Download it again.", name=path.name)
        )
