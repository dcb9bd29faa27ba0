"""The steps that are available, by name."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ...config.language import listed, sentences, tr
from ..errors import PipelineError, clip, did_you_mean
from ..metric import Metric
from ..pipeline.parameters import build_step, parameters_of
from ..pipeline.parser import Call, NoBracketsError, at_character, how_to_write, read_calls
from ..pipeline.pipeline import Pipeline
from ..spelling import nearest
from ..step import Step
from ..steps import YIELDING_STEPS
from .loader import Plugin, PluginError, Source, find_sources, load


class UnknownStepError(PipelineError):
    """Pipeline text names a step that no plugin supplies."""

    def __init__(self, message: str, step: str = "") -> None:
        super().__init__(message)
        self.step = step


class Registry:
    """The built-in steps and those of the plugins. Make one with `discover`."""

    def __init__(self, sources: Iterable[Source], previous: "Registry | None" = None) -> None:
        self.plugins: list[Plugin] = []
        self._steps: dict[str, type[Step]] = {}
        # The plugin that supplies each step, by the step's name.
        self.suppliers: dict[str, Plugin] = {}
        self._failures: list[tuple[str, str]] = []
        loaded = [plugin for source in sources if (plugin := self._load(source, previous))]
        if previous:
            # Those with new names come last, so that an edit cannot take another plugin's name.
            loaded.sort(key=previous._has_new_names)
        for plugin in loaded:
            self._add(plugin, previous)

    @classmethod
    def discover(
        cls,
        files: Iterable[str | os.PathLike[str]] = (),
        folder: str | os.PathLike[str] | None = None,
    ) -> "Registry":
        """Load the built-in steps, installed plugins, then `files` and the files in `folder`."""
        return cls(find_sources(map(Path, files), Path(folder) if folder else None))

    @property
    def steps(self) -> Mapping[str, type[Step]]:
        return dict(self._steps)

    @property
    def metrics(self) -> list[type[Metric]]:
        """The metrics that the plugins add to an evaluation."""
        return [kind for plugin in self.plugins for kind in plugin.metrics]

    @property
    def failures(self) -> list[tuple[str, str]]:
        """The name of each plugin that did not load, and why."""
        return list(self._failures)

    @property
    def replaced(self) -> list[str]:
        """The names of the built-in steps that a plugin's step has taken the place of."""
        return [
            kind.name for kind in YIELDING_STEPS if self._steps.get(kind.name, kind) is not kind
        ]

    @property
    def sources(self) -> list[Source]:
        """What another process needs in order to load the same code."""
        return [plugin.source for plugin in self.plugins]

    def parse(self, text: str) -> Pipeline:
        """Read pipeline text, or raise a PipelineError that says where and what is wrong."""
        return Pipeline(self.build_steps(text))

    def reloaded(self, files: Iterable[Path], folder: Path | None) -> "Registry":
        """Everything loaded afresh. A plugin whose new code fails keeps its old steps."""
        return Registry(find_sources(files, folder), previous=self)

    def fingerprints(self, pipeline: Pipeline) -> dict[str, str]:
        """For each of the pipeline's steps that a plugin supplies, the version of its code."""
        found = {step.name: self.suppliers[step.name].fingerprint for step in pipeline.steps}
        return {name: fingerprint for name, fingerprint in found.items() if fingerprint}

    def build_steps(self, text: str) -> list[Step]:
        """The steps in pipeline text, with no picker added."""
        try:
            calls = read_calls(text)
        except NoBracketsError as error:
            # If the name is wrong too, one answer mends both.
            with self._located(error.call):
                self.find(error.call.name)
            raise
        steps = []
        for call in calls:
            with self._located(call):
                steps.append(self.build_call(call))
        return steps

    def find(self, name: str) -> type[Step]:
        if name not in self._steps:
            hint = did_you_mean(name, self._steps)
            raise UnknownStepError(
                sentences(tr("There is no step called {name}.", name=clip(name)), hint.strip()),
                name,
            )
        return self._steps[name]

    def build_call(self, call: Call) -> Step:
        """The step for one call in pipeline text."""
        kind = self.find(call.name)
        return build_step(kind, _bind(kind, call))

    @contextlib.contextmanager
    def _located(self, call: Call) -> Iterator[None]:
        """Adds the call's position to an error, and to a misspelt step its right spelling."""
        try:
            yield
        except PipelineError as error:
            meant = nearest(call.name, self._steps) if isinstance(error, UnknownStepError) else ""
            problem = sentences(str(error), meant and how_to_write(meant, call))
            error.args = (at_character(call.position, problem),)
            raise

    def _load(self, source: Source, previous: "Registry | None") -> Plugin | None:
        try:
            return load(source, again=previous is not None)
        except PluginError as error:
            return self._fall_back(source, str(error), previous)

    def _add(self, plugin: Plugin, previous: "Registry | None") -> None:
        clash = self._clash(plugin)
        usable = self._fall_back(plugin.source, clash, previous) if clash else plugin
        if usable:
            self.plugins.append(usable)
            for kind in usable.steps:
                self._steps[kind.name] = kind
                self.suppliers[kind.name] = usable

    def _fall_back(self, source: Source, why: str, previous: "Registry | None") -> Plugin | None:
        """Record a failure, and return the plugin's earlier version if that can stay."""
        old = previous._loaded_from(source) if previous else None
        stays = old is not None and not self._clash(old)
        self._failures.append((source.name, f"The earlier version stays. {why}" if stays else why))
        return old if stays else None

    def _loaded_from(self, source: Source) -> Plugin | None:
        same = (plugin for plugin in self.plugins if plugin.source.location == source.location)
        return next(same, None)

    def _has_new_names(self, plugin: Plugin) -> bool:
        old = self._loaded_from(plugin.source)
        return old is None or any(self.suppliers.get(kind.name) is not old for kind in plugin.steps)

    def _clash(self, plugin: Plugin) -> str | None:
        names = [kind.name for kind in plugin.steps]
        for name in names:
            if name in self._steps and self._steps[name] not in YIELDING_STEPS:
                owner = self.suppliers[name].source.name
                return f"The step name {name} is already taken ({owner})."
            if names.count(name) > 1:
                return f"It has two steps called {name}."
        return None


def _bind(kind: type[Step], call: Call) -> dict[str, Any]:
    names = [parameter.name for parameter in parameters_of(kind) if not parameter.keyword_only]
    if len(call.arguments) > len(names):
        if not names:
            raise PipelineError(tr("{step} takes no value without a name.", step=kind.name))
        problem = tr(
            "{step} takes only {names} without a name.", step=kind.name, names=listed(names)
        )
        decimal_comma = all(type(value) is int for value in call.arguments[:2])
        hint = tr("Write decimals with a point.") if decimal_comma else ""
        raise PipelineError(sentences(problem, hint))
    values = dict(zip(names, call.arguments, strict=False))
    spelling = {name.lower(): name for name in kind.model_fields}
    for keyword, value in call.keywords.items():
        name = spelling.get(keyword, keyword)
        if name in values:
            raise PipelineError(tr("{step}: {name} is given twice.", step=kind.name, name=name))
        values[name] = value
    return values
