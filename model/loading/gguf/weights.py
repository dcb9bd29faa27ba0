"""A GGUF file's sizes and weights, in the forms that an Architecture holds."""

from typing import Any

from torch import Tensor

from ...forward.architecture import FLOAT_FORMATS, Linear
from .file import GgufFile
from .problems import DamagedError

_DTYPES = {name: dtype for dtype, name in FLOAT_FORMATS.items()}


class Weights:
    """Keys are named without the architecture, and tensors without ".weight"."""

    def __init__(self, file: GgufFile) -> None:
        self._file = file

    def setting(self, key: str, kind: type, *default: Any) -> Any:
        return self._file.get(f"{self._file.architecture}.{key}", kind, *default)

    def positive(self, key: str, kind: type, *default: Any) -> Any:
        value = self.setting(key, kind, *default)
        if value <= 0:
            raise DamagedError(f"its {key} is {value}")
        return value

    def has(self, name: str) -> bool:
        return f"{name}.weight" in self._file.tensors

    def vector(self, name: str, part: str = "weight") -> Tensor:
        """A float32 copy, which does not keep the file mapped."""
        values, block_format = self._read(f"{name}.{part}", 1)
        if block_format or not values.isfinite().all():
            raise DamagedError(f"{name}.{part} does not hold plain, finite numbers")
        return values.float().clone()

    def linear(self, name: str) -> Linear:
        weight, block_format = self._read(f"{name}.weight", 2)
        bias = self.vector(name, "bias") if f"{name}.bias" in self._file.tensors else None
        if bias is not None and len(bias) != len(weight):
            raise DamagedError(f"{name} has {len(weight)} rows and {len(bias)} biases")
        return Linear(weight, bias, block_format)

    def _read(self, name: str, dimensions: int) -> tuple[Tensor, str | None]:
        data, stored = self._file.bytes_of(name), self._file.tensors[name]
        if len(stored.shape) != dimensions:
            raise DamagedError(f"the tensor {name} has the shape {stored.shape}")
        format = stored.format.name
        return (data.view(_DTYPES[format]), None) if format in _DTYPES else (data, format)
