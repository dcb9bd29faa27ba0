"""Changes to a conversation's settings, checked against its model before they are stored."""

import asyncio
import contextlib
import dataclasses
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from ...config.schema import LiveConfig
from ...config.storage.location import Location
from ...config.storage.settings import Settings, SettingsStore
from ...model.backend import Backend
from ...model.pool import ModelPool
from ...model.request import Message
from ...strategies import Step
from ...strategies.pipeline.lint import advise
from ...strategies.pipeline.pipeline import Pipeline
from ..tasks import Locks
from .caller import Admitted
from .errors import ChatError
from .planning import build_request, chosen_model, fill_placeholders
from .plugins import Plugins

# A busy model must not hold up a command. A value that escapes the check fails when it is used.
_CHECK_SECONDS = 1


class ChannelSettings:
    """Reads and changes the settings of a thread, a channel or a whole server."""

    def __init__(
        self, store: SettingsStore, config: LiveConfig, plugins: Plugins, models: ModelPool
    ) -> None:
        self._store = store
        self._config = config
        self._plugins = plugins
        self._models = models
        # Held while a pipeline is read, changed and written back.
        self._locks = Locks()

    async def resolve(self, location: Location) -> Settings:
        """The settings as they are now. `Admitted.settings` has them from before the command."""
        return await self._store.resolve(location, self._config.current)

    async def set(self, location: Location, **values: Any) -> None:
        async with self._locks[location.conversation]:
            await self._store.set(location, **values)

    async def clear(self, location: Location, *names: str) -> bool:
        """Remove overrides, and return whether there were any."""
        async with self._locks[location.conversation]:
            return await self._store.clear(location, *names)

    async def edit_pipeline(
        self, caller: Admitted, edit: Callable[..., Pipeline], *arguments: object
    ) -> tuple[Pipeline, Pipeline]:
        """Store `edit(latest pipeline, *arguments)`. Returns the pipeline before and after."""
        async with self._locks[caller.conversation]:
            before = self.pipeline(await self.resolve(caller.location))
            after = edit(before, *arguments)
            await self.check_steps(
                caller, [step for step in after.steps if step not in before.steps]
            )
            await self._store.set(caller.location, pipeline=str(after))
        return before, after

    async def replace_pipeline(self, caller: Admitted, pipeline: Pipeline, **others: Any) -> None:
        await self.check_steps(caller, pipeline.steps)
        await self.set(caller.location, pipeline=str(pipeline), **others)

    async def undo_pipeline(self, location: Location) -> None:
        async with self._locks[location.conversation]:
            if not await self._store.undo_pipeline(location):
                raise ChatError("There is no change to undo here.")

    async def check_steps(self, caller: Admitted, steps: Sequence[Step]) -> None:
        """Ask the model about the steps that read its vocabulary before they start."""
        preparing = [step for step in steps if type(step).prepare is not Step.prepare]
        if preparing and (backend := self.loaded_model(caller.settings)):
            await _briefly(backend.check(str(Pipeline(preparing))))

    async def check_system(self, caller: Admitted, system: str) -> None:
        """Refuse a system prompt that leaves no room for a message."""
        if backend := self.loaded_model(caller.settings):
            filled = fill_placeholders(system, caller.front_end.bot_name)
            request = build_request(caller, self._config.current, [Message("user", ".")])
            await _briefly(backend.preview(dataclasses.replace(request, system=filled)))

    def pipeline(self, settings: Settings) -> Pipeline:
        return self._plugins.parse_saved(settings.pipeline)

    def model_or_default(self, settings: Settings) -> str:
        """The model to check values against: the default, if the saved one is gone."""
        return settings.model if settings.model in self._models.entries else self._models.default

    def loaded_model(self, settings: Settings) -> Backend | None:
        """The model if it is running, for a check that is not worth loading it for."""
        return self._models.loaded(self.model_or_default(settings))

    def advice(self, pipeline: Pipeline) -> list[str]:
        """Sentences on the steps that will not do what they seem to."""
        hung = [step.name for step in pipeline.steps if step.name in self._models.switched_off]
        warnings = [f"{name} hung, and is switched off until /plugins reload." for name in hung]
        return warnings + advise(pipeline)

    def limitations(self, settings: Settings, pipeline: Pipeline) -> list[str]:
        """Sentences on what the model cannot do of the pipeline."""
        model = self.model_or_default(settings)
        return [f"On {model}: {text}" for text in self._models.limitations(model, pipeline)]

    def obstacles(self, settings: Settings) -> list[str]:
        """Sentences on whatever keeps the saved pipeline from running as it is written."""
        try:
            chosen_model(settings, self._models)
            return self.limitations(settings, self.pipeline(settings))
        except ChatError as error:
            return [str(error)]


async def _briefly(check: Awaitable[object]) -> None:
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(check, _CHECK_SECONDS)
