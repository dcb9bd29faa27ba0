"""Finds plugins and loads them one at a time, so that a broken one cannot harm the others."""

import contextlib
import hashlib
import importlib
import importlib.metadata
import importlib.util
import inspect
import io
import re
import sys
import traceback
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import ModuleType
from typing import Any, Literal

import pluggy

from .. import hooks
from .. import steps as built_in_steps
from ..errors import describe_fault, did_you_mean, raise_if_interrupt
from ..metric import Metric
from ..pipeline.parameters import parameters_of
from ..primitives import Constraint
from ..step import Picker, Step

BUILT_IN = "built-in"
_HOOKS = ("sampling_steps", "evaluation_metrics")


@dataclass(frozen=True)
class Source:
    """Where a plugin comes from."""

    kind: Literal["built-in", "package", "file"]
    name: str
    # An entry point's target, or a file's path.
    location: str = ""
    # A file's text once it has been read. The worker runs this, and not whatever is on disk by
    # the time it restarts, so that it always has the same code as the bot.
    code: str | None = None
    # The names of its steps once it has loaded, and of the constraints among them. They are for a
    # remote backend, which runs no plugin's code.
    steps: tuple[str, ...] = field(default=(), compare=False)
    constraints: tuple[str, ...] = field(default=(), compare=False)


@dataclass(frozen=True)
class Plugin:
    """A loaded plugin, with its steps and its metrics."""

    source: Source
    steps: tuple[type[Step], ...]
    metrics: tuple[type[Metric], ...] = ()
    # Changes when the code does. Empty for the built-in steps.
    fingerprint: str = ""


class PluginError(Exception):
    """A plugin could not be loaded. The message says why."""


def find_sources(files: Iterable[Path], folder: Path | None) -> list[Source]:
    """The built-in steps, the installed packages and then the files, in loading order."""
    entry_points = importlib.metadata.entry_points(group=hooks.PROJECT)
    return [
        Source("built-in", BUILT_IN),
        *(Source("package", point.name, point.value) for point in sorted(entry_points, key=str)),
        *(Source("file", path.name, str(path)) for path in plugin_files(files, folder)),
    ]


def plugin_files(files: Iterable[Path], folder: Path | None) -> list[Path]:
    """The named files and then the folder's, each once."""
    in_folder = sorted(folder.glob("[!._]*.[pP][yY]")) if folder else []
    return list(dict.fromkeys(path.resolve() for path in (*files, *in_folder)))


def load(source: Source, again: bool = False) -> Plugin:
    """Import the plugin and ask what it supplies. `again` imports a package afresh."""
    try:
        if source.kind == "built-in":
            return _ask(source, built_in_steps)
        if source.kind == "package":
            plugin = _load_package(source, again)
            return _described(plugin, _digest(_package_code(source)))
        code = _read_code(Path(source.location)) if source.code is None else source.code
        plugin = _ask(replace(source, code=code), _run_file(source.location, code))
        return _described(plugin, _digest(code))
    except PluginError:
        raise
    except BaseException as fault:
        raise_if_interrupt(fault)
        raise PluginError(describe_fault(fault) + _line_of(fault, source)) from fault


def _described(plugin: Plugin, fingerprint: str) -> Plugin:
    """The plugin with its fingerprint, and with the names of its steps in its source."""
    steps = tuple(kind.name for kind in plugin.steps)
    constraints = tuple(kind.name for kind in plugin.steps if issubclass(kind, Constraint))
    source = replace(plugin.source, steps=steps, constraints=constraints)
    return replace(plugin, source=source, fingerprint=fingerprint)


def _load_package(source: Source, again: bool) -> Plugin:
    point = importlib.metadata.EntryPoint(source.name, source.location, hooks.PROJECT)
    importlib.invalidate_caches()
    previous = {name: sys.modules.pop(name) for name in _modules_of(point.module) if again}
    for module in previous.values():
        # Cached bytecode misses an edit that keeps the file's size, within the same second.
        cached = getattr(module, "__cached__", None)
        if cached and cached != module.__file__:
            with contextlib.suppress(OSError):
                Path(cached).unlink()
    try:
        return _ask(source, point.load())
    except BaseException:
        sys.modules.update(previous)
        raise


def _modules_of(module: str) -> list[str]:
    """The imported modules of the package that holds `module`."""
    package = module.partition(".")[0]
    root = module if package == hooks.PROJECT else package
    return [name for name in sys.modules if name == root or name.startswith(root + ".")]


def _package_code(source: Source) -> list[bytes]:
    modules = sorted(_modules_of(source.location.partition(":")[0]))
    files = (Path(getattr(sys.modules[name], "__file__", None) or "") for name in modules)
    return [file.read_bytes() for file in files if file.is_file()]


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]


def _read_code(path: Path) -> str:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise PluginError(f"{path} cannot be read: {error.strerror}") from None
    if data.startswith((b"\xff\xfe", b"\xfe\xff")):
        return io.StringIO(data.decode("utf-16"), newline=None).read()
    return importlib.util.decode_source(data)


def _run_file(path: str, code: str) -> ModuleType:
    # A name of its own, so that a file called random.py cannot shadow the standard library.
    module = ModuleType("_samplecord_plugin_" + _digest(path))
    module.__file__ = path
    sys.modules[module.__name__] = module
    exec(compile(code, path, "exec"), module.__dict__)
    return module


def _ask(source: Source, module: object) -> Plugin:
    """Call the module's hooks, and check what they return."""
    manager = pluggy.PluginManager(hooks.PROJECT)
    manager.add_hookspecs(hooks)
    manager.register(module)
    callers = manager.get_hookcallers(module) or []
    for caller in callers:
        if not caller.has_spec():
            hint = did_you_mean(caller.name, _HOOKS) or f" The hooks are {' and '.join(_HOOKS)}."
            raise PluginError(f"There is no hook called {caller.name}.{hint}")
    if not callers:
        raise PluginError(
            "It has no function sampling_steps() or evaluation_metrics() marked with @hookimpl."
        )
    steps = tuple(_classes(manager.hook.sampling_steps, Step))
    metrics = tuple(_classes(manager.hook.evaluation_metrics, Metric))
    if not steps and not metrics:
        if manager.hook.sampling_steps.get_hookimpls():
            raise PluginError("Its sampling_steps() returned no steps.")
        raise PluginError("Its evaluation_metrics() returned no metrics.")
    for kind in steps:
        _check_step(kind)
    for kind in metrics:
        if kind.score is Metric.score and kind.score_prompt is Metric.score_prompt:
            raise PluginError(f"{kind.__name__} has no score() method.")
    return Plugin(source, steps, metrics)


def _classes(hook: pluggy.HookCaller, base: type) -> Iterator[Any]:
    """The classes that a hook returns, each of which must extend `base` and have a name."""
    wanted = base.__name__
    for answer in hook():
        if not isinstance(answer, Iterable) or isinstance(answer, base):
            raise PluginError(f"Its {hook.name}() must return a list of {wanted} classes.")
        for kind in answer:
            if not (inspect.isclass(kind) and issubclass(kind, base)):
                raise PluginError(f"Its {hook.name}() returned {kind!r:.60}, not a {wanted} class.")
            name = getattr(kind, "name", None)
            if not isinstance(name, str) or not re.fullmatch(r"[a-z][a-z0-9_]{0,47}", name):
                raise PluginError(
                    f'{kind.__name__} needs a name such as name = "my_{wanted.lower()}": up to 48 '
                    "lower-case letters, digits and underscores, with no type annotation."
                )
            yield kind


def _check_step(kind: type[Step]) -> None:
    if not issubclass(kind, Picker) and kind.apply is Step.apply:
        raise PluginError(f"{kind.__name__} has no apply() method.")
    if issubclass(kind, Constraint) and kind.apply is not Constraint.apply:
        raise PluginError(f"{kind.__name__} is a constraint: give it allowed(), and no apply().")
    # Fails now, and not in someone's command, if a parameter cannot be written as JSON.
    parameters_of(kind)


def _line_of(fault: BaseException, source: Source) -> str:
    frames = traceback.extract_tb(fault.__traceback__)
    lines = [frame.lineno for frame in frames if frame.filename == source.location]
    return f" (line {lines[-1]})" if lines else ""
