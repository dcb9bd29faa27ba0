"""The lab's commands on the command line. They import the heavy parts once they run."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ....config.schema import Config
from ..flags import ConfigFile, Model, Plugins, gather_sources, prepare

if TYPE_CHECKING:
    from ....strategies import Registry

Pipeline = Annotated[
    str | None,
    typer.Argument(help="Pipeline text or a built-in preset; else the config's pipeline."),
]

plugin_app = typer.Typer(help="Start a plugin, or check one.", no_args_is_help=True)


@plugin_app.command()
def new(
    context: typer.Context, name: Annotated[str, typer.Argument(help="The step's name.")]
) -> None:
    """Write an installable package with a step and its test."""
    from .authoring import write_package

    write_package(name, _load(context, None, None, None)[1])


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
    config: ConfigFile = None,
    plugin: Plugins = None,
) -> None:
    """Check that steps keep the contract. It needs no model."""
    from .authoring import check_plugin

    sys.exit(check_plugin(wanted, _load(context, None, config, plugin)[1]))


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
    loaded, registry = _load(context, model, config, plugin)
    from ...app import assembly
    from .runs import run_trial

    trial = run_trial(loaded, registry, pipeline, prompt, logits, seed, max_tokens, token, picture)
    assembly.run(trial)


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
    loaded, registry = _load(context, model, config, plugin)
    from ...app import assembly
    from .runs import read_prompts, run_parameter_sweep

    asked = read_prompts(prompt or [], prompts)
    assembly.run(
        run_parameter_sweep(loaded, registry, pipeline, vary, asked, seeds, max_tokens, out)
    )


def _load(
    context: typer.Context, model: str | None, config: Path | None, plugin: list[Path] | None
) -> tuple[Config, "Registry"]:
    loaded = prepare(gather_sources(context, model, config, None, plugin))
    from ....strategies import Registry
    from ...chat.plugins import log_failures

    registry = Registry.discover(loaded.plugins, loaded.plugins_dir)
    log_failures(registry)
    return loaded, registry
