"""`samplecord plugin new` and `samplecord plugin check`."""

import re
import shlex
import string
import sys
from collections.abc import Sequence
from pathlib import Path

from ....strategies import PipelineError, Registry, Step
from ....strategies.contract import examine
from ....strategies.contract.values import example_step
from ....strategies.errors import clip, did_you_mean
from ....strategies.pipeline.pipeline import show_step
from ....strategies.plugins.loader import BUILT_IN, Source
from ...console import printable
from .errors import LabError

_SKELETON = Path(__file__).with_name("skeleton")


def write_package(name: str, registry: Registry) -> None:
    """Into a new folder of that name."""
    folder = Path(name)
    step = re.sub(r"[\s-]+", "_", folder.name.lower()).removeprefix("samplecord_")
    if not re.fullmatch(r"[a-z]([a-z0-9_]{0,46}[a-z0-9])?", step):
        raise LabError(
            f"A plugin cannot be called {clip(name)}. Use up to 48 letters, digits and "
            "underscores, starting with a letter."
        )
    if step in registry.steps:
        raise LabError(f"There is a step called {step} already. Choose another name.")
    module = f"samplecord_{step}"
    names = {"step": step, "module": module, "distribution": module.replace("_", "-")}
    # With a suffix, so that no name can be a keyword or hide an import.
    names["kind"] = step.title().replace("_", "") + "Step"
    targets = {"pyproject.toml": "pyproject.toml", "step.py": f"{module}.py"}
    targets["test_step.py"] = f"test_{step}.py"
    try:
        folder.mkdir(parents=True)
        for source, target in targets.items():
            template = string.Template((_SKELETON / f"{source}.txt").read_text("utf-8"))
            (folder / target).write_text(template.substitute(names), "utf-8")
    except FileExistsError:
        raise LabError(f"{folder} exists and is kept. Choose another name.") from None
    except OSError as error:
        raise LabError(f"{folder} cannot be written: {error.strerror}.") from None
    program, file = shlex.quote(sys.argv[0]), shlex.quote(str(folder / f"{module}.py"))
    print(
        f"Wrote {folder}: {', '.join(targets.values())}.\n"
        f"Check it:    {program} plugin check {file}\n"
        f"Chat:        {program} chat --plugin {file}\n"
        f"  and type:  /pipeline add {step}\n"
        f"Install it:  {shlex.quote(sys.executable)} -m pip install -e "
        + shlex.quote(str(folder.absolute()))
    )


def check_plugin(wanted: str, registry: Registry) -> int:
    """Returns the exit code."""
    failures = 0
    for step in _steps(wanted, registry):
        print(printable(show_step(step)))
        for finding in examine(step):
            failures += not finding.passed
            line = (
                f"  {'ok' if finding.passed else 'FAIL':<4}  {finding.check:<16}  {finding.detail}"
            )
            print(printable(line.rstrip()), flush=True)
    print(f"Failed checks: {failures}." if failures else "Every check passed.")
    return int(failures > 0)


def _steps(wanted: str, registry: Registry) -> list[Step]:
    """Those of a file, a package's folder or a loaded plugin; or one, by its name or its text."""
    try:
        if "(" in wanted and not Path(wanted).exists():
            return registry.build_steps(wanted)
        return [example_step(kind, {}) for kind in _kinds(wanted, registry)]
    except (PipelineError, OSError) as error:
        raise LabError(str(error)) from None


def _kinds(wanted: str, registry: Registry) -> Sequence[type[Step]]:
    path, name = Path(wanted).expanduser(), wanted.strip().lower()
    in_folder = [
        file for file in sorted(path.glob("*.py")) if b"sampling_steps" in file.read_bytes()
    ]
    if path.is_file() or in_folder:
        # Alone, so that it does not clash with an installed copy of itself.
        files = [Source("file", file.name, str(file.resolve())) for file in in_folder or [path]]
        registry = Registry([Source("built-in", BUILT_IN), *files])
        for plugin, problem in registry.failures:
            raise LabError(f"The plugin {plugin} did not load. {problem}")
        return [kind for plugin in registry.plugins[1:] for kind in plugin.steps]
    plugins = {plugin.source.name.lower(): plugin.steps for plugin in registry.plugins}
    if name in plugins or name in registry.steps:
        return plugins.get(name) or [registry.steps[name]]
    for plugin, problem in registry.failures:
        if plugin.lower() == name:
            raise LabError(f"The plugin {plugin} did not load. {problem}")
    hint = did_you_mean(name, [*plugins, *registry.steps]) or " `samplecord plugins` lists them."
    raise LabError(f"There is no file, plugin or step called {clip(wanted)}.{hint}")
