"""The keys of remote models."""

import os
import re

from .loader import ConfigError, read_dotenv
from .schema import Config


def take_keys(config: Config) -> dict[str, str]:
    """Each key by its variable's name. It leaves the environment, which workers inherit."""
    saved, keys = read_dotenv(), {}
    names = {table.api_key_env for table in config.models.values() if table.kind == "remote"}
    for name in filter(None, names):
        text = os.environ.get(name) or saved.get(name, "")
        # Workers need this one, for their downloads.
        if name != "HF_TOKEN":
            os.environ.pop(name, None)
        key = text.strip().strip("\"'“”<>").removeprefix("Bearer ").strip()
        if not re.fullmatch(r"[!-~]*", key):
            raise ConfigError(f"{name} holds a space or an odd character. Paste the key again.")
        keys[name] = key
    return keys
