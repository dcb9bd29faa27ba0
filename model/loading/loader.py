"""Loads a model with the loader for its file format."""

from ...config.options import ModelOptions
from ..errors import ModelError
from .gguf.names import is_gguf, is_gguf_repository
from .loaded import LoadedModel


def load_model(options: ModelOptions, offline: bool = False) -> LoadedModel:
    """Load the model that the options name, or raise ModelError.

    `offline` uses the downloaded copy without asking the hub for a newer one.
    """
    # Each loader is imported only if it is needed, which saves time and memory at the start.
    if not is_gguf(options.model):
        from .checkpoint.loader import load_checkpoint

        try:
            return load_checkpoint(options, offline)
        except ModelError:
            # A few repositories that are named for GGUF hold a checkpoint too.
            if not is_gguf_repository(options.model):
                raise
    from .gguf.loader import load_gguf

    return load_gguf(options, offline)
