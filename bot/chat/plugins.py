"""The chat's way to the steps. It gets plain data, and never runs a plugin's code itself."""

import asyncio
from collections.abc import Callable, Mapping

from cachetools import LRUCache, TTLCache

from ...config.language import LANGUAGES, Language, current_language, marked, tr
from ...config.schema import Config
from ...model.pool import ModelPool
from ...strategies import PipelineError
from ...strategies.pipeline.parser import read_calls
from ...strategies.pipeline.pipeline import Pipeline
from ...strategies.plugins.registry import UnknownStepError
from ...strategies.presets.request import RequestedSteps, from_request
from ..sandbox import functions
from ..sandbox.catalog import Catalog
from ..sandbox.functions import ParsedPipeline, ParsedPreset, ParsedStep
from ..sandbox.process import Result, SandboxError
from ..sandbox.sandbox import Sandbox, unusable_pipeline
from .errors import ChatError
from .line import Line

STEP_SECONDS = 10
FILE_SECONDS = 60
# A file of this size is read in a few hundredths of a second. Most presets are smaller.
_SMALL_FILE_BYTES = 4096
_MOST_REMEMBERED = 1000
_FAULT_REMEMBERED_SECONDS = 60


class Plugins:
    """Parses and edits pipelines, and gives the models the same code after a reload.

    Built-in steps run in place. Anything else waits for the turn of `person`, an id, in a child.
    """

    def __init__(self, sandbox: Sandbox, models: ModelPool) -> None:
        self._sandbox = sandbox
        self._models = models
        self._reloading = asyncio.Lock()
        self._steps_line = Line(marked("commands with plugin steps"))
        self._files_line = Line(marked("preset files"))
        # By text and the versions of its plugins, so that messages and completion need no child.
        self._parsed = LRUCache[tuple[str, ...], ParsedPipeline](_MOST_REMEMBERED)
        # By saved text, so that not every message in its channel waits for the same hang.
        self._faults = TTLCache[tuple[str, Language], str](
            _MOST_REMEMBERED, _FAULT_REMEMBERED_SECONDS
        )

    @property
    def catalog(self) -> Catalog:
        return self._sandbox.catalog

    async def parse(self, person: str, text: str) -> ParsedPipeline:
        """Read pipeline text, or raise a PipelineError that says where and what is wrong."""
        return await self._pipeline_from(person, functions.parse, text)

    async def parse_steps(self, person: str, text: str) -> list[ParsedStep]:
        """The steps in pipeline text, with no picker added."""
        return await self._run(person, functions.parse_steps, text)

    async def parse_saved(self, person: str, text: str) -> ParsedPipeline:
        """Read a stored pipeline. It is never rewritten, so it works again with its plugin."""
        if fault := self._faults.get((text, current_language())):
            raise ChatError(fault)
        catalog = self.catalog
        try:
            key = _key(catalog, text)
            parsed = self._parsed.get(key) or await self.parse(person, text)
        except UnknownStepError as error:
            raise ChatError(
                tr(
                    "The saved pipeline uses the step {step}, and no loaded plugin supplies it. "
                    "The pipeline is kept: restore the plugin and run /plugins reload, or choose "
                    "another with /pipeline set, /pipeline reset or /preset use.",
                    step=error.step,
                )
            ) from None
        except SandboxError as error:
            self._faults[text, current_language()] = fault = tr(
                "The saved pipeline cannot be used. {error} Mend the plugin and run /plugins "
                "reload, or choose another with /pipeline set, /pipeline reset or /preset use.",
                error=error,
            )
            raise ChatError(fault) from None
        except PipelineError as error:
            raise ChatError(
                tr(
                    "The saved pipeline no longer fits its plugin. {error} Restore the plugin, or "
                    "choose another with /pipeline set, /pipeline reset or /preset use.",
                    error=error,
                )
            ) from None
        if catalog is self.catalog:
            self._parsed[key] = parsed
        return parsed

    async def edit(
        self, person: str, text: str, change: Callable[..., Pipeline], *arguments: object
    ) -> ParsedPipeline:
        """The result of `change(pipeline, *arguments)`, which must be a module's function."""
        return await self._pipeline_from(person, functions.edit, text, change, *arguments)

    async def vary(self, person: str, base: str, text: str, most: int) -> dict[str, ParsedPipeline]:
        """`base` with each of up to `most` values, as in temperature=0.3,1,1.5."""
        return await self._run(person, functions.parse_varied, base, text, most)

    async def read_preset_file(
        self,
        person: str,
        name: str,
        data: bytes,
        remedies: Mapping[str, str],
        may_save: bool = False,
    ) -> ParsedPreset:
        arguments = (name, data, remedies, may_save)
        if len(data) <= _SMALL_FILE_BYTES:
            return await self._run(person, functions.read_preset_file, *arguments)
        async with self._files_line.turn(person), self._sandbox.extra_process() as process:
            return await process.call(FILE_SECONDS, functions.read_preset_file, *arguments)

    def read_generation_config(
        self, config: Mapping[str, object], remedies: Mapping[str, str]
    ) -> ParsedPreset:
        """A model's own settings, which become built-in steps only."""
        return functions.read_generation_config(self._sandbox.trusted, config, remedies)

    async def read_request_fields(
        self, fields: Mapping[str, object], max_tokens: int, may_draw: bool
    ) -> RequestedSteps:
        """The sampler fields of an HTTP request, which become built-in steps only."""
        # In a thread, since a large grammar takes a while to check.
        return await asyncio.to_thread(
            from_request, fields, self._sandbox.trusted, max_tokens, may_draw
        )

    def fingerprints(self, pipeline: str) -> dict[str, str]:
        """The version of the code behind each plugin step of a stored pipeline."""
        return self.catalog.fingerprints(call.name for call in read_calls(pipeline))

    async def reload(self, config: Config, must_fit: bool = False) -> None:
        """Load the config's plugins afresh. `must_fit` refuses those that break its pipeline."""
        async with self._reloading:
            await self._sandbox.load(config, must_fit)
            self._faults.clear()
            await self._models.use_plugins(self.catalog.sources)

    async def check_config(self, config: Config) -> None:
        """Raise ConfigError if the config's default pipeline does not parse."""
        try:
            await self.parse("the config file", config.pipeline)
        except PipelineError as error:
            raise unusable_pipeline(error) from None

    async def _pipeline_from(
        self, person: str, function: Callable[..., ParsedPipeline], *arguments: object
    ) -> ParsedPipeline:
        catalog = self.catalog
        parsed = await self._run(person, function, *arguments)
        if catalog is self.catalog:
            self._parsed[_key(catalog, parsed.text)] = parsed
            for language in LANGUAGES:
                self._faults.pop((parsed.text, language), None)
        return parsed

    async def _run(
        self, person: str, function: Callable[..., Result], *arguments: object
    ) -> Result:
        try:
            return function(self._sandbox.trusted, *arguments)
        except UnknownStepError:
            # Only the child can build a plugin's step, or suggest one for a misspelt name.
            if self._sandbox.trusts_all:
                raise
        async with self._steps_line.turn(person):
            return await self._sandbox.process.call(STEP_SECONDS, function, *arguments)


def _key(catalog: Catalog, text: str) -> tuple[str, ...]:
    """All that parsing the text depends on. Raises UnknownStepError if a plugin is gone."""
    # The advice is in the language of whoever had it parsed.
    return (
        text,
        current_language(),
        *(catalog.find(call.name).fingerprint for call in read_calls(text)),
    )
