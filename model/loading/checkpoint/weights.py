"""A checkpoint's tensors, by name."""

from dataclasses import dataclass, field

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
