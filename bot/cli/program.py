"""The command line: every command with its options.

A command imports the heavy parts only when it runs, so that `--help` is quick.
"""

import dataclasses
import enum
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ...config.language import choose_language, sentences, set_language, shell_locales, tr
from ...config.loader import ConfigError
from ...config.schema import DEFAULT_WEB_PORT, Config
from ...config.storage.backup import back_up
from ...config.storage.database import StorageError
from ...config.template import config_template
from ...model.errors import ModelError
from ..console import reserve_standard_output, tolerate_any_character
from .errors import UsageError, writing
from .flags import ConfigFile, DataDir, Model, Plugins, gather_sources, prepare
from .head_start import head_start
from .help_text import translate_help

if TYPE_CHECKING:
    from ...strategies import Registry

Pipeline = Annotated[
    str | None,
    typer.Argument(help="Pipeline text or a built-in preset; else the config's pipeline."),
]

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
plugin_app = typer.Typer(help="Start a plugin, or check one.", no_args_is_help=True)
app.add_typer(plugin_app, name="plugin")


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
        hint = tr("To connect Discord, put DISCORD_TOKEN=... in .env (see docs/discord.md).")
        print(sentences(tr("Chatting in the terminal."), hint), file=sys.stderr)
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
            tr(
                "DISCORD_TOKEN is not set. Put DISCORD_TOKEN=... in .env (see docs/discord.md), "
                "or try `samplecord chat`."
            )
        )
    token = loaded.discord_token.get_secret_value()
    with head_start(loaded) as runner:
        from ..app import assembly

        assembly.run(assembly.serve_discord(sources, loaded, token), runner)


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
    with head_start(loaded) as runner:
        from ..app import assembly

        assembly.run(assembly.serve_terminal(sources, loaded, json_stream), runner)


@app.command()
def web(
    context: typer.Context,
    host: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Else the config's web_host.")
    ] = None,
    port: Annotated[
        int | None,
        typer.Option(
            min=0, max=65535, help=f"Else web_port, or {DEFAULT_WEB_PORT}. 0 is any free one."
        ),
    ] = None,
    model: Model = None,
    config: ConfigFile = None,
    data_dir: DataDir = None,
    plugin: Plugins = None,
) -> None:
    """Serve the playground and the OpenAI-compatible API."""
    sources = gather_sources(context, model, config, data_dir, plugin)
    sources = dataclasses.replace(sources, flags={**sources.flags, "web_host": host})
    loaded = prepare(sources, timestamps=True)
    if port is None:
        port = loaded.web_port or DEFAULT_WEB_PORT
    with head_start(loaded) as runner:
        from ..app import assembly

        assembly.run(assembly.serve_web(sources, loaded, port), runner)


@app.command()
def serve(
    context: typer.Context,
    name: Annotated[str | None, typer.Argument(help="Needed if several models are on Ray.")] = None,
    config: ConfigFile = None,
) -> None:
    """Run a model's replicas on Ray."""
    loaded = prepare(gather_sources(context, config=config), timestamps=True)
    from .serve import serve_replicas

    serve_replicas(loaded, name)


@app.command()
def plugins(context: typer.Context, config: ConfigFile = None, plugin: Plugins = None) -> None:
    """List the plugins that load and those that fail."""
    loaded = prepare(gather_sources(context, config=config, plugin=plugin))
    from ...strategies import Registry
    from ..commands.plugins import plugin_report
    from ..sandbox.catalog import Catalog

    print(plugin_report(Catalog.of(Registry.discover(loaded.plugins, loaded.plugins_dir))))


@app.command()
def doctor(
    context: typer.Context,
    model: Model = None,
    config: ConfigFile = None,
    data_dir: DataDir = None,
    plugin: Plugins = None,
) -> None:
    """Check the config, token, intent, model, plugins and database, and suggest a model."""
    from ..app import assembly
    from .doctor import examine

    sources = gather_sources(context, model, config, data_dir, plugin)
    assembly.run(examine(lambda: prepare(sources)))


@app.command()
def init(context: typer.Context, config: ConfigFile = None) -> None:
    """Write a commented config file."""
    path = gather_sources(context, config=config).path
    with writing(path, tr("Name another with --config.")), path.open("x", encoding="utf-8") as file:
        file.write(config_template())
    print(tr("Wrote {path}. Edit it, then check it with `samplecord doctor`.", path=path))


@app.command()
def backup(
    context: typer.Context,
    target: Annotated[Path, typer.Argument(help="A new file, or a folder.")] = Path(),
    config: ConfigFile = None,
    data_dir: DataDir = None,
) -> None:
    """Copy the database, also while the bot runs."""
    loaded = prepare(gather_sources(context, config=config, data_dir=data_dir))
    print(tr("Backed up to {path}.", path=back_up(loaded.data_dir, target.expanduser())))


@app.command("try")
def try_pipeline(
    context: typer.Context,
    pipeline: Pipeline = None,
    prompt: Annotated[str, typer.Option(help="What to say. With --logits, earlier tokens.")] = "",
    logits: Annotated[
        str | None,
        typer.Option(metavar="TABLE", help='As in "cat=2, dog=1", or a file; uses no model.'),
    ] = None,
    seed: Annotated[int | None, typer.Option(min=0, max=2**63 - 1, help="Else random.")] = None,
    max_tokens: Annotated[int | None, typer.Option(min=1, help="Else the config's.")] = None,
    token: Annotated[
        str | None, typer.Option(metavar="N", help="A token, or all; else the most contested.")
    ] = None,
    picture: Annotated[Path | None, typer.Option(metavar="FILE.png", help="Save it too.")] = None,
    model: Model = None,
    config: ConfigFile = None,
    plugin: Plugins = None,
) -> None:
    """Print one reply, and why its tokens were chosen."""
    loaded = prepare(gather_sources(context, model, config, plugin=plugin))
    with head_start(loaded, needs_model=logits is None) as runner:
        from ..app import assembly
        from .lab.trial import run_trial

        registry = _discover(loaded)
        trial = run_trial(
            loaded, registry, pipeline, prompt, logits, seed, max_tokens, token, picture
        )
        assembly.run(trial, runner)


@app.command()
def sweep(
    context: typer.Context,
    vary: Annotated[
        str,
        typer.Option(
            metavar="STEP[.PARAMETER]=VALUES", help="As in temperature=0.5,1 or top_p=0.5:1:0.1."
        ),
    ],
    pipeline: Pipeline = None,
    prompt: Annotated[list[str] | None, typer.Option(help="Repeatable.")] = None,
    prompts: Annotated[Path | None, typer.Option(metavar="FILE", help="One to a line.")] = None,
    seeds: Annotated[int, typer.Option(min=1, max=1000, help="Seeds 1 to N for each.")] = 4,
    max_tokens: Annotated[int, typer.Option(min=1, help="The length of each reply.")] = 64,
    out: Annotated[Path, typer.Option(metavar="NAME", help="Writes NAME.csv and NAME.png.")] = Path(
        "sweep"
    ),
    model: Model = None,
    config: ConfigFile = None,
    plugin: Plugins = None,
) -> None:
    """Vary one parameter over prompts and seeds, for a CSV and a plot."""
    loaded = prepare(gather_sources(context, model, config, plugin=plugin))
    with head_start(loaded) as runner:
        from ..app import assembly
        from .lab.sweep import read_prompts, run_sweep

        registry, asked = _discover(loaded), read_prompts(prompt or [], prompts)
        work = run_sweep(loaded, registry, pipeline, vary, asked, seeds, max_tokens, out)
        assembly.run(work, runner)


@app.command("eval")
def evaluate(
    context: typer.Context,
    pipelines: Annotated[
        str, typer.Argument(help='Pipelines or presets, as in "current | top_k(5) -> greedy".')
    ],
    prompts: Annotated[
        Path, typer.Option(metavar="FILE.jsonl", help='Lines of {"prompt": ..., "expect": ...}.')
    ],
    seeds: Annotated[int, typer.Option(min=1, max=1000, help="Replies to each prompt.")] = 4,
    max_tokens: Annotated[int, typer.Option(min=1, help="The limit of each reply.")] = 128,
    out: Annotated[
        Path, typer.Option(metavar="NAME", help="Writes NAME.csv, NAME.png and two more.")
    ] = Path("eval"),
    json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    model: Model = None,
    config: ConfigFile = None,
    plugin: Plugins = None,
) -> None:
    """Measure which pipeline is better, with 95% intervals."""
    stream = reserve_standard_output() if json else None
    loaded = prepare(gather_sources(context, model, config, plugin=plugin))
    with head_start(loaded) as runner:
        from ..app import assembly
        from .lab.evaluation import run_evaluation

        registry = _discover(loaded)
        work = run_evaluation(loaded, registry, pipelines, prompts, seeds, max_tokens, out, stream)
        assembly.run(work, runner)


class StepKind(enum.StrEnum):
    """The kinds of step for which `plugin new` has a skeleton."""

    STEP = "step"
    CONSTRAINT = "constraint"
    REWINDER = "rewinder"
    COMPANION = "companion"
    POPULATION = "population"


@plugin_app.command()
def new(
    context: typer.Context,
    name: Annotated[str, typer.Argument(help="The step's name.")],
    kind: Annotated[StepKind, typer.Option(help="What the step does.")] = StepKind.STEP,
) -> None:
    """Write an installable package with a step and its test."""
    from .lab.plugin import write_package

    registry = _discover(prepare(gather_sources(context)))
    write_package(name, registry, kind)


@plugin_app.command()
def check(
    context: typer.Context,
    wanted: Annotated[
        str,
        typer.Argument(
            metavar="FILE_OR_NAME",
            help="A file, a folder, a plugin's or a step's name, or a step with its parameters.",
        ),
    ],
    file: Annotated[
        Path | None, typer.Option(help="Stands for each file that a step names with @.")
    ] = None,
    config: ConfigFile = None,
    plugin: Plugins = None,
) -> None:
    """Check that steps keep the contract. It needs no model."""
    from .lab.plugin import check_plugin

    registry = _discover(prepare(gather_sources(context, config=config, plugin=plugin)))
    sys.exit(check_plugin(wanted, registry, file))


def _discover(config: Config) -> "Registry":
    """The steps of the config's plugins."""
    from ...strategies import Registry
    from ..sandbox.sandbox import log_failures

    registry = Registry.discover(config.plugins, config.plugins_dir)
    log_failures(registry.failures)
    return registry


def main() -> None:
    """Run the command line. A known problem is one line, and never a traceback."""
    tolerate_any_character()
    # Until the config is read.
    set_language(
        choose_language("auto", os.environ.get("SAMPLECORD_LANGUAGE", ""), *shell_locales())
    )
    command = typer.main.get_command(app)
    translate_help(command)
    try:
        command(prog_name="samplecord")
    except (ConfigError, ModelError, StorageError, UsageError) as error:
        sys.exit(f"samplecord: {error}")
