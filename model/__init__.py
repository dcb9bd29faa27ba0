"""Language models with samplecord's pipelines, for Python programs.

The names in `__all__` are public, and docs/python.md describes them. Every submodule is private.
"""

import importlib
from typing import TYPE_CHECKING

from .errors import ModelError, RequestError

if TYPE_CHECKING:
    from .api.model import Model, load
    from .api.processor import logits_processor
    from .api.reply import Reply

__all__ = ["Model", "ModelError", "Reply", "RequestError", "load", "logits_processor"]

# Imported on first use, because every process of the bot imports this package.
_HOMES = {"Model": "model", "Reply": "reply", "load": "model", "logits_processor": "processor"}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f".api.{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
