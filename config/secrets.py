"""Reads the API keys of remote models, and keeps every secret's variable from the worker."""

import os

from .language import tr
from .loader import API_KEY_VARIABLE, TOKEN_VARIABLE, ConfigError, read_secret
from .schema import Config

# No child process inherits these.
OWN_SECRETS = (TOKEN_VARIABLE, API_KEY_VARIABLE)


def take_keys(config: Config) -> dict[str, str]:
    """Each key by its variable's name. The variables leave the environment that workers inherit."""
    keys = {name: read_secret(name, scheme="Bearer") for name in _key_variables(config)}
    # Workers need HF_TOKEN for their downloads.
    for name in {*keys, *config.secrets_env.values()} - {"HF_TOKEN"}:
        os.environ.pop(name, None)
    return keys


def require_step_secrets(config: Config) -> None:
    """Raise ConfigError if a variable that `secrets_env` names is not set."""
    if missing := sorted(config.secrets_env.keys() - config.secret_values.keys()):
        # The variable is not named, because it may be the secret, pasted in its place.
        raise ConfigError(
            tr(
                "The variable for secrets_env.{missing} is not set. Put it in .env.",
                missing=missing[0],
            )
        )


def secret_variables(config: Config) -> set[str]:
    """The names of all the environment variables that may hold a secret."""
    return {*OWN_SECRETS, "HF_TOKEN", *_key_variables(config), *config.secrets_env.values()}


def _key_variables(config: Config) -> set[str]:
    remote = (table for table in config.models.values() if table.kind == "remote")
    return {table.api_key_env for table in remote if table.api_key_env}
