"""Reads the API keys of remote models, and keeps every secret's variable from the worker."""

import os

from .loader import read_secret
from .schema import Config


def take_keys(config: Config) -> dict[str, str]:
    """Each key by its variable's name. The variables leave the environment that workers inherit."""
    keys = {name: read_secret(name, scheme="Bearer") for name in _key_variables(config)}
    # Workers need HF_TOKEN for their downloads.
    for name in {*keys, *config.secrets_env.values()} - {"HF_TOKEN"}:
        os.environ.pop(name, None)
    return keys


def secret_variables(config: Config) -> set[str]:
    """The names of all the environment variables that may hold a secret."""
    return {"DISCORD_TOKEN", "HF_TOKEN", *_key_variables(config), *config.secrets_env.values()}


def _key_variables(config: Config) -> set[str]:
    remote = (table for table in config.models.values() if table.kind == "remote")
    return {table.api_key_env for table in remote if table.api_key_env}
