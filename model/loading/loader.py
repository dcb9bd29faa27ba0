"""Loads a model with the loader for its file format."""

from ...config.options import ModelOptions
from .checkpoint.loader import load_checkpoint
from .loaded import LoadedModel


def load_model(options: ModelOptions, offline: bool = False) -> LoadedModel:
    """Load the model that the options name, or raise ModelError.

    `offline` uses the downloaded copy without asking the hub for a newer one.
    """
    return load_checkpoint(options, offline)
