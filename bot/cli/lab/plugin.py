"""`samplecord plugin new` and `samplecord plugin check`, the tools for a plugin's author."""

import re
import shlex
import string
import sys
from collections.abc import Sequence
from pathlib import Path

from ....config.language import listed, sentences, tr
from ....strategies import PipelineError, Registry, Step
from ....strategies.contract import examine
from ....strategies.contract.values import example_step
from ....strategies.errors import clip, did_you_mean
from ....strategies.pipeline.pipeline import show_step
from ....strategies.plugins.loader import BUILT_IN, Source
from ...console import printable
from ..errors import UsageError, writing

_SKELETON = Path(__file__).with_name("skeleton")


def write_package(name: str, registry: Registry, kind: str = "step") -> None:
    """Write a package with one step of this kind and its test into a new folder of this name."""
    folder = Path(name)
    step = re.sub(r"[\s-]+", "_", folder.name.lower()).removeprefix("samplecord_")
    if not re.fullmatch(r"[a-z]([a-z0-9_]{0,46}[a-z0-9])?", step):
        raise UsageError(
            tr(
                "A plugin cannot be called {name}. Use up to 48 letters, digits and underscores, "
                "starting with a letter.",
                name=clip(name),
            )
        )
    if step in registry.steps:
        raise UsageError(
            tr("There is a step called {step} already. Choose another name.", step=step)
        )
    module = f"samplecord_{step}"
    names = {"step": step, "module": module, "distribution": module.replace("_", "-")}
    # With a suffix, so that no name can be a keyword or hide an import.
    names["kind"] = step.title().replace("_", "") + "Step"
    # The skeleton's files, and the names that they get.
    files = {"pyproject.toml": "pyproject.toml", f"{kind}.py": f"{module}.py"}
    files[f"test_{kind}.py"] = f"test_{step}.py"
    with writing(folder):
        folder.mkdir(parents=True)
        for source, target in files.items():
            template = string.Template((_SKELETON / f"{source}.txt").read_text("utf-8"))
            (folder / target).write_text(template.substitute(names), "utf-8")
    install = [sys.executable, "-m", "pip", "install", "-e", str(folder.absolute())]
    program = shlex.quote(sys.argv[0])
    file = shlex.quote(str(folder / f"{module}.py"))
    print(
        tr("Wrote {folder}: {files}.", folder=folder, files=listed(files.values())),
        tr("Check it:    {command}", command=f"{program} plugin check {file}"),
        tr("Chat:        {command}", command=f"{program} chat --plugin {file}"),
        tr("  and type:  {command}", command=f"/pipeline add {step}"),
        tr("Install it:  {command}", command=shlex.join(install)),
        sep="\n",
    )


def check_plugin(wanted: str, registry: Registry, file: Path | None = None) -> int:
    """Print the result of each check of each step. Returns the exit code."""
    text = None if file is None else _read(file)
    if not (steps := _steps(wanted, registry)):
        raise UsageError(tr("{plugin} has only metrics, and no step to check.", plugin=wanted))
    failures = 0
    for step in steps:
        print(printable(show_step(step)))
        for finding in examine(step, text):
            verdict = "ok" if finding.passed else "FAIL"
            line = f"  {verdict:<4}  {finding.check:<16}  {finding.detail}"
            print(printable(line.rstrip()), flush=True)
            if not finding.passed:
                failures += 1
    print(
        tr("Failed checks: {failures}.", failures=failures)
        if failures
        else tr("Every check passed.")
    )
    return 1 if failures else 0


def _read(file: Path) -> str:
    try:
        return file.expanduser().read_text("utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise UsageError(
            tr("{file} cannot be read as UTF-8 text: {error}", file=file, error=error)
        ) from None


def _steps(wanted: str, registry: Registry) -> list[Step]:
    """The steps that a file, a folder, a plugin's name, a step's name or pipeline text means."""
    try:
        if "(" in wanted and not Path(wanted).exists():
            return registry.build_steps(wanted)
        return [example_step(kind, {}) for kind in _kinds(wanted, registry)]
    except (PipelineError, OSError) as error:
        raise UsageError(str(error)) from None


def _kinds(wanted: str, registry: Registry) -> Sequence[type[Step]]:
    path = Path(wanted).expanduser()
    in_folder = [
        file for file in sorted(path.glob("*.py")) if b"sampling_steps" in file.read_bytes()
    ]
    if path.is_file() or in_folder:
        # It is loaded alone, so that it does not clash with an installed copy of itself.
        files = [Source("file", file.name, str(file.resolve())) for file in in_folder or [path]]
        registry = Registry([Source("built-in", BUILT_IN), *files])
        for plugin, problem in registry.failures:
            raise UsageError(
                sentences(tr("The plugin {plugin} did not load.", plugin=plugin), problem)
            )
        return [kind for plugin in registry.plugins[1:] for kind in plugin.steps]
    name = wanted.strip().lower()
    plugins = {plugin.source.name.lower(): plugin.steps for plugin in registry.plugins}
    if name in plugins or name in registry.steps:
        return plugins.get(name) or [registry.steps[name]]
    for plugin, problem in registry.failures:
        if plugin.lower() == name:
            raise UsageError(
                sentences(tr("The plugin {plugin} did not load.", plugin=plugin), problem)
            )
    hint = did_you_mean(name, [*plugins, *registry.steps]) or tr(
        " `samplecord plugins` lists them."
    )
    raise UsageError(
        tr(
            "There is no file, plugin or step called {wanted}.{hint}",
            wanted=clip(wanted),
            hint=hint,
        )
    )
