"""The ways in which a program names a pipeline and its plugins."""

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from ...config.text import NotTextError, read_small_text, storable
from ...strategies import PipelineError, Registry
from ...strategies.pipeline.fullwidth import plain_word
from ...strategies.pipeline.pipeline import Pipeline
from ...strategies.plugins.loader import Source, find_sources
from ...strategies.presets import BUILT_IN_PRESETS, import_preset
from ..errors import ModelError, RequestError

PathName = str | os.PathLike[str]
# Pipeline text, a built-in preset's name, the path of a preset file, or a parsed pipeline.
PipelineLike = str | os.PathLike[str] | Pipeline

_REMEDIES = {
    "seed": "the argument seed",
    "stop": "the argument stop",
    "max_tokens": "the argument max_tokens",
    "system": "a system message",
}


class PluginPaths:
    """Plugin files and folders of them. A folder is listed afresh each time."""

    def __init__(self, paths: PathName | Iterable[PathName]) -> None:
        listed = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
        if not all(isinstance(path, str | os.PathLike) for path in listed):
            raise TypeError("plugins takes the paths of files or folders. Put a step in a file.")
        self._paths = [Path(path).expanduser().absolute() for path in listed]

    def sources(self) -> list[Source]:
        """The built-in steps, the installed plugins, and then these."""
        files = [path for path in self._paths if not path.is_dir()]
        folders = [path for path in self._paths if path.is_dir()]
        found = [find_sources(files, None), *(find_sources((), folder) for folder in folders)]
        return list(dict.fromkeys(source for sources in found for source in sources))

    def registry(self) -> Registry:
        """The steps, loaded in this process."""
        registry = Registry(self.sources())
        self.require_loaded(registry.failures)
        return registry

    def require_loaded(self, failures: Sequence[tuple[str, str]]) -> None:
        """Raise for a file that failed. An installed plugin, which nobody asked for, only warns."""
        files = {source.name for source in self.sources() if source.kind == "file"}
        for name, why in sorted(failures, key=lambda failure: failure[0] in files):
            message = f"The plugin {name} did not load. {why}"
            if name in files:
                raise ModelError(message)
            warnings.warn(message, stacklevel=2)


def resolve_pipeline(pipeline: PipelineLike, plugins: PluginPaths) -> tuple[str, Mapping[str, str]]:
    """The pipeline's text, and the files that a preset brings along for it."""
    if isinstance(pipeline, str):
        return BUILT_IN_PRESETS.get(plain_word(pipeline), storable(pipeline)), {}
    if isinstance(pipeline, Pipeline):
        return str(pipeline), {}
    if not isinstance(pipeline, os.PathLike):
        raise RequestError('pipeline must be text such as "min_p(0.1)", or the Path of a preset.')
    path = Path(pipeline).expanduser()
    try:
        with path.open("rb") as file:
            preset = import_preset(read_small_text(file), plugins.registry(), _REMEDIES, True)
    except OSError as error:
        raise RequestError(f"{path} cannot be read: {error.strerror}.") from None
    except NotTextError as error:
        raise RequestError(f"{path} {error}.") from None
    except PipelineError as error:
        raise RequestError(f"{path}: {error}") from None
    for note in preset.notes:
        warnings.warn(f"{path.name}: {note}", stacklevel=2)
    return str(preset.pipeline), preset.files


def by_name(values: Mapping[str, str]) -> dict[str, str]:
    """Files or secrets, under the names by which steps look them up."""
    return {name.removeprefix("@").lower(): storable(text) for name, text in values.items()}
