"""The file in which `samplecord eval` keeps each reply, so that none is made twice."""

import dataclasses
import functools
import hashlib
import importlib.metadata
import json
from collections.abc import Collection, Mapping
from pathlib import Path

import pydantic

from ....model.events import ModelInfo
from ....model.request import Request
from ....strategies import Sample
from ..errors import writing

_ENTRY = pydantic.TypeAdapter(tuple[str, Sample])


def setup_key(
    model: ModelInfo, options: Mapping[str, object], plugins: Mapping[str, str], request: Request
) -> str:
    """A text that changes with all that decides a pipeline's replies, but for prompt and seed."""
    secrets = [(name, _slow_digest(value)) for name, value in request.secrets]
    asked = dataclasses.replace(request, conversation="", messages=(), seed=0)
    version = importlib.metadata.version("samplecord")
    return _digest([version, model, options, plugins, asked, secrets])


def reply_key(setup: str, prompt: str, seed: int) -> str:
    return _digest([setup, prompt, seed])


class Journal:
    """A JSON line for each finished reply, under its key. Lines are only ever added."""

    def __init__(self, path: Path, wanted: Collection[str]) -> None:
        self.path = path
        self.samples: dict[str, Sample] = {}
        with writing(path), path.open("a+b") as file:
            file.seek(0)
            line = b"\n"
            for line in file:
                self._recall(line, wanted)
            # A kill can leave half of a line, which must not spoil the next one.
            if not line.endswith(b"\n"):
                file.write(b"\n")

    def add(self, key: str, sample: Sample) -> None:
        self.samples[key] = sample
        line = json.dumps([key, dataclasses.asdict(sample)], ensure_ascii=False) + "\n"
        with writing(self.path), self.path.open("ab") as file:
            file.write(line.encode())

    def _recall(self, line: bytes, wanted: Collection[str]) -> None:
        try:
            key, sample = _ENTRY.validate_json(line)
        except pydantic.ValidationError:
            return
        if key in wanted:
            self.samples[key] = sample


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:24]


@functools.cache
def _slow_digest(secret: str) -> str:
    """Slow, so that the file is no quick way to test guesses at a secret."""
    return hashlib.pbkdf2_hmac("sha256", ascii(secret).encode(), b"samplecord", 200_000).hex()
