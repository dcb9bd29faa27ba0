"""What one run of a part measures, and the files that it needs, which are made once."""

import dataclasses
import io
import subprocess
import tarfile
from pathlib import Path

from .to_gguf import quantize, write_gguf
from .workload import FOLDER, MODELS

FORMATS = ("Q8_0", "Q4_0", "Q4_K_M")
# llama.cpp prefills only about ten tokens a second with the larger models on two cores.
_PROMPT_TOKENS = {"135M": 200, "360M": 128, "1.7B": 64, "3B": 64}


@dataclasses.dataclass(frozen=True)
class Case:
    """A model and, for the parts that run GGUF files, a format."""

    size: str
    format: str
    # Where the GGUF files are kept.
    folder: Path
    # The samplecord to compare with: a checkout's folder, or a commit of this one.
    baseline: str

    def __str__(self) -> str:
        return f"{self.size} {self.format}".strip()

    @property
    def model(self) -> str:
        return MODELS[self.size]

    @property
    def prompt_tokens(self) -> int:
        return _PROMPT_TOKENS[self.size]

    def file(self, format: str = "") -> Path:
        """The model as a GGUF file, in this case's format unless another is given."""
        format = format or self.format
        name = Path(self.model).name.removesuffix("-Instruct")
        path = self.folder.resolve() / f"{name}-{format}.gguf"
        if path.exists():
            return path
        if format == "F16":
            write_gguf(self.model, path)
        else:
            quantize(self.file("F16"), path, format)
        return path

    def baseline_checkout(self) -> Path:
        if Path(self.baseline).is_dir():
            return Path(self.baseline).resolve()
        commit = _git("rev-parse", "--verify", f"{self.baseline}^{{commit}}").decode().strip()
        folder = FOLDER.resolve() / commit
        if not folder.exists():
            partial = folder.with_suffix(".partial")
            with tarfile.open(fileobj=io.BytesIO(_git("archive", commit))) as archive:
                archive.extractall(partial, filter="data")
            partial.rename(folder)
        return folder


def _git(*arguments: str) -> bytes:
    return subprocess.run(["git", *arguments], stdout=subprocess.PIPE, check=True).stdout
