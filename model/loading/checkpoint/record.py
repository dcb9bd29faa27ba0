"""Remembers what a first start learned about a checkpoint, so that later ones are quick.

Most of a first start goes into importing transformers' configs and models, and into the check.
"""

import contextlib
from pathlib import Path
from typing import Any

import torch
import transformers
from pydantic import BaseModel, ConfigDict

from ....config.options import ModelOptions
from . import cache
from .fast_path import Recipe
from .source import model_files

_MODEL_PACKAGE = Path(__file__).parents[2]
_CODE_SUFFIXES = (".py", ".c", ".h")
_OPTIONS = {"dtype", "context_tokens", "forward_pass", "weights", "int8_weights"}
_MOST_RECORDS = 64


class Record(BaseModel):
    """What the loader takes from transformers' configs and model."""

    model_config = ConfigDict(ser_json_inf_nan="constants")

    model_type: str
    tokenizer_class: str
    window: int
    end_ids: list[int]
    generation_config: dict[str, Any]
    # None if there is no fast path to repeat.
    recipe: Recipe | None


class RecordFile:
    """The file for exactly these checkpoint files, this code and these options."""

    def __init__(self, folder: Path, options: ModelOptions, device: torch.device) -> None:
        files = model_files(folder)
        for package in ("forward", "loading"):
            paths = (_MODEL_PACKAGE / package).rglob("*")
            files += [path for path in paths if path.suffix in _CODE_SUFFIXES]
        versions = torch.__version__, transformers.__version__
        settings = options.model_dump(include=_OPTIONS)
        name = cache.stamp(files, versions, settings, str(device))
        self._path = cache.cache_folder() / "checkpoints" / f"{name}.json"

    def read(self) -> Record | None:
        try:
            return Record.model_validate_json(self._path.read_bytes())
        except (OSError, ValueError):
            return None

    def write(self, record: Record) -> None:
        cache.store(self._path, lambda path: path.write_bytes(record.model_dump_json().encode()))
        # Another worker may be removing the same files.
        with contextlib.suppress(OSError):
            paths = sorted(self._path.parent.glob("*.json"), key=lambda path: path.stat().st_mtime)
            for old in paths[:-_MOST_RECORDS]:
                old.unlink()
