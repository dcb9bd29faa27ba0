"""The command line. It imports the heavy parts only once it knows that it needs them."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from ...config.loader import ConfigError
from ...config.storage.backup import back_up
from ...config.storage.database import StorageError
from ...config.template import config_template
from ..console import reserve_standard_output, tolerate_any_character
from .flags import ConfigFile, DataDir, Model, Plugins, gather_sources, prepare
from .lab import commands as lab
from .lab.errors import LabError

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


@app.callback(invoke_without_command=True)
def default(
    context: typer.Context,
    model: Model = None,
    config: ConfigFile = None,
    data_dir: DataDir = None,
    plugin: Plugins = None,
) -> None:
    """A Discord chat bot that gives each channel its own token sampler.

    With no command it runs the bot if DISCORD_TOKEN is set, and otherwise chats in the terminal.
    """
    context.obj = sources = gather_sources(context, model, config, data_dir, plugin)
    if context.invoked_subcommand is not None:
        return
    if sources.load().discord_token:
        run(context)
    else:
        hint = "To connect Discord, put DISCORD_TOKEN=... in .env (see docs/discord.md)."
        print(f"Chatting in the terminal. {hint}", file=sys.stderr)
        chat(context)


@app.command()
def run(
    context: typer.Context,
    model: Model = None,
    config: ConfigFile = None,
    data_dir: DataDir = None,
    plugin: Plugins = None,
) -> None:
    """Run the Discord bot."""
    sources = gather_sources(context, model, config, data_dir, plugin)
    loaded = prepare(sources, timestamps=True)
    if not loaded.discord_token:
        raise ConfigError(
            "DISCORD_TOKEN is not set. Put DISCORD_TOKEN=... in .env (see docs/discord.md), or try "
            "`samplecord chat`."
        )
    from ..app import assembly

    assembly.run(assembly.serve_discord(sources, loaded, loaded.discord_token.get_secret_value()))


@app.command()
def chat(
    context: typer.Context,
    model: Model = None,
    config: ConfigFile = None,
    data_dir: DataDir = None,
    plugin: Plugins = None,
    json: Annotated[
        bool, typer.Option("--json", help="One JSON line for each input line.")
    ] = False,
) -> None:
    """Chat in the terminal, with the same commands as in Discord."""
    sources = gather_sources(context, model, config, data_dir, plugin)
    json_stream = reserve_standard_output() if json else None
    loaded = prepare(sources)
    from ..app import assembly

    assembly.run(assembly.serve_terminal(sources, loaded, json_stream))


@app.command()
def serve(
    context: typer.Context,
    name: Annotated[str | None, typer.Argument(help="Needed if several models are on Ray.")] = None,
    config: ConfigFile = None,
) -> None:
    """Run a model's replicas on Ray."""
    loaded = prepare(gather_sources(context, None, config, None, None), timestamps=True)
    from ...model.errors import ModelError
    from .serve import serve_replicas

    try:
        serve_replicas(loaded, name)
    except ModelError as error:
        sys.exit(f"samplecord: {error}")


@app.command()
def plugins(context: typer.Context, config: ConfigFile = None, plugin: Plugins = None) -> None:
    """List the plugins that load and those that fail."""
    loaded = prepare(gather_sources(context, None, config, None, plugin))
    from ...strategies import Registry
    from ..commands.plugins import plugin_report

    print(plugin_report(Registry.discover(loaded.plugins, loaded.plugins_dir)))


@app.command()
def doctor(
    context: typer.Context,
    model: Model = None,
    config: ConfigFile = None,
    data_dir: DataDir = None,
    plugin: Plugins = None,
) -> None:
    """Check the config, token, intent, model, plugins and database."""
    from ..app import assembly
    from .doctor import examine

    sources = gather_sources(context, model, config, data_dir, plugin)
    assembly.run(examine(lambda: prepare(sources)))


@app.command()
def init(context: typer.Context, config: ConfigFile = None) -> None:
    """Write a commented config file."""
    path = gather_sources(context, None, config, None, None).path
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(config_template())
    except FileExistsError:
        raise ConfigError(f"{path} exists and is kept. Name another with --config.") from None
    except OSError as error:
        raise ConfigError(f"{path} cannot be written: {error.strerror}.") from None
    print(f"Wrote {path}. Edit it, then check it with `samplecord doctor`.")


@app.command()
def backup(
    context: typer.Context,
    target: Annotated[Path, typer.Argument(help="A new file, or a folder.")] = Path(),
    config: ConfigFile = None,
    data_dir: DataDir = None,
) -> None:
    """Copy the database, also while the bot runs."""
    loaded = prepare(gather_sources(context, None, config, data_dir, None))
    print(f"Backed up to {back_up(loaded.data_dir, target.expanduser())}.")


app.command("try")(lab.try_pipeline)
app.command()(lab.sweep)
app.add_typer(lab.plugin_app, name="plugin")


def main() -> None:
    tolerate_any_character()
    try:
        app(prog_name="samplecord")
    except (ConfigError, LabError, StorageError) as error:
        sys.exit(f"samplecord: {error}")
