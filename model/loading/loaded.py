"""What loading gives to the engine, whatever the model's file format."""

from dataclasses import dataclass, field
from typing import Any

from ...config.options import ModelOptions
from ...strategies import Vocabulary
from ..forward.runner import Runner
from ..prompt.marks import Marks
from ..prompt.pictures import PictureProcessor


@dataclass(frozen=True, kw_only=True)
class Facts:
    """What is known about a loaded model, and how it runs here."""

    # The hub's commit, or a fingerprint of the files.
    revision: str
    device: str
    # The context in use: `context_tokens`, or the model's own window if that is smaller.
    window: int
    # The options, lowered as far as the device's memory needs.
    options: ModelOptions
    # The format of the weights in use, such as BF16 or Q4_K_M.
    weights: str = ""
    generation_config: dict[str, Any] = field(default_factory=dict)
    # Why it runs on the CPU of a machine that has a GPU, with the remedy.
    gpu_problem: str = ""


@dataclass(frozen=True)
class LoadedModel:
    """A model that is ready to run."""

    runner: Runner
    # A tokenizer of transformers, with the chat template.
    tokenizer: Any
    vocabulary: Vocabulary
    marks: Marks
    facts: Facts
    # None for a model that reads only text.
    pictures: PictureProcessor | None = None
