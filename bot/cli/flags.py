"""The options that the command line's commands share, and how they become a config."""

import os
from pathlib import Path
from typing import Annotated, Any

import typer

from ...config.language import choose_language, set_language, shell_locales
from ...config.loader import ConfigSources, read_dotenv
from ...config.schema import Config
from ..console import set_up_logging

Model = Annotated[
    str | None,
    typer.Option("--model", metavar="MODEL", help="A hub id, folder, FILE.gguf or REPO:Q4_K_M."),
]
ConfigFile = Annotated[
    Path | None, typer.Option("--config", metavar="FILE", help="Instead of ./samplecord.toml.")
]
DataDir = Annotated[
    Path | None, typer.Option("--data-dir", metavar="DIR", help="Where the database is kept.")
]
Plugins = Annotated[
    list[Path] | None, typer.Option("--plugin", metavar="FILE.py", help="A plugin; repeatable.")
]


def gather_sources(
    context: typer.Context,
    model: Model = None,
    config: ConfigFile = None,
    data_dir: DataDir = None,
    plugin: Plugins = None,
) -> ConfigSources:
    """The config's sources: these options, and those that stood before the command's name."""
    earlier: ConfigSources = context.obj or ConfigSources()
    given: dict[str, Any] = {"model": model, "data_dir": data_dir}
    given["plugins"] = [*earlier.flags.get("plugins", []), *(plugin or [])]
    flags = dict(earlier.flags) | {key: value for key, value in given.items() if value}
    return ConfigSources(flags, config or earlier.file)


def prepare(sources: ConfigSources, timestamps: bool = False) -> Config:
    """Load the config, and set up the language, the environment and the log for it."""
    config = sources.load()
    set_language(choose_language(config.language, *shell_locales()))
    # The hub's client reads its own settings, such as HF_TOKEN, from the environment.
    for name, value in read_dotenv().items():
        if name.startswith("HF_"):
            os.environ.setdefault(name, value)
    own = [config.discord_token, config.api_key, *config.secret_values.values()]
    secrets = [secret.get_secret_value() for secret in own if secret]
    secrets += filter(None, [os.environ.get("HF_TOKEN")])
    set_up_logging(config.log_level, secrets, timestamps)
    return config
