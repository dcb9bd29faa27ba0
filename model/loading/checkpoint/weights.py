"""A checkpoint's tensors, by name."""

import json
from dataclasses import dataclass, field
from pathlib import Path

from safetensors.torch import load_file
from torch import Tensor

from ...forward.architecture import Linear


@dataclass(frozen=True)
class Weights:
    """Tensors under their names in a checkpoint."""

    tensors: dict[str, Tensor]
    # The formats of the matrices that are quantised.
    block_formats: dict[str, str] = field(default_factory=dict)

    def has(self, module: str) -> bool:
        return f"{module}.weight" in self.tensors

    def linear(self, module: str) -> Linear:
        name = f"{module}.weight"
        bias = self.tensors.get(f"{module}.bias")
        return Linear(self.tensors[name], bias, self.block_formats.get(name))

    def find(self, ending: str) -> str:
        """The whole name of a module. What comes before it differs between checkpoints."""
        for name in self.tensors:
            if name.endswith(f"{ending}.weight"):
                return name.removesuffix(".weight")
        raise KeyError(ending)


def map_weights(folder: Path) -> Weights:
    """The tensors of a folder's safetensors files, which are read only as they are used."""
    names = {"model.safetensors"}
    if not (folder / "model.safetensors").is_file():
        index = json.loads((folder / "model.safetensors.index.json").read_bytes())
        names = {*index["weight_map"].values()}
    tensors: dict[str, Tensor] = {}
    for name in sorted(names):
        tensors |= load_file(folder / name)
    return Weights(tensors)
