"""Reads the API keys of remote models, and keeps them from the worker."""

import os

from .loader import read_secret
from .schema import Config


def take_keys(config: Config) -> dict[str, str]:
    """Each key by its variable's name. The variables leave the environment that workers inherit."""
    names = {table.api_key_env for table in config.models.values() if table.kind == "remote"}
    keys = {name: read_secret(name, scheme="Bearer") for name in names if name}
    # Workers need HF_TOKEN for their downloads.
    for name in keys.keys() - {"HF_TOKEN"}:
        os.environ.pop(name, None)
    return keys
