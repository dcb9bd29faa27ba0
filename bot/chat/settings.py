"""Changes to a conversation's settings, checked against its model before they are stored."""

import asyncio
import collections
import contextlib
import dataclasses
import weakref
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from typing import Any

from ...config.language import marked, tr
from ...config.schema import LiveConfig
from ...config.storage.location import Location
from ...config.storage.settings import Settings, SettingsStore
from ...model.backend import Backend
from ...model.pool import ModelPool
from ...model.remote.backend import RemoteBackend
from ...model.remote.translation import BuiltInSteps
from ...model.request import Message
from ...strategies.pipeline.pipeline import Pipeline
from ..sandbox.functions import ParsedPipeline, ParsedStep
from ..tasks import Locks
from .caller import Admitted
from .errors import NOT_STARTED, ChatError
from .line import Line
from .named_values import NameResolver
from .planning import THINKING, build_request, chosen_model, fill_placeholders
from .plugins import Plugins

# A busy model must not hold up a command. A value that escapes the check fails when it is used.
_CHECK_SECONDS = 1
# Only the model reads a file, so a mistake in one is worth a longer wait.
_FILE_CHECK_SECONDS = 10


class ChannelSettings:
    """Reads and changes the settings of a thread, a channel or a whole server."""

    def __init__(
        self,
        store: SettingsStore,
        config: LiveConfig,
        plugins: Plugins,
        named: NameResolver,
        models: ModelPool,
    ) -> None:
        self._store = store
        self._config = config
        self._plugins = plugins
        self._named = named
        self._models = models
        # Held while a pipeline is read, changed and written back.
        self._locks = Locks()
        # By conversation. An edit may wait for a plugin, so those behind it must be bounded.
        self._edits = weakref.WeakValueDictionary[str, Line]()
        # By model: the questions that commands put to it, outside the queue of replies.
        self._lines = collections.defaultdict[str, Line](
            lambda: Line(marked("commands for the model"))
        )
        self._checks: set[asyncio.Task[None]] = set()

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

    async def copy(
        self, source: Settings, location: Location, names: Sequence[str]
    ) -> tuple[Settings, Settings]:
        """Give a conversation the source's values. Returns its settings before and after.

        What the source inherits from its server is inherited here too, where that gives the same.
        """
        parent = dataclasses.replace(location, thread=None)
        async with self._locks[location.conversation]:
            before = await self.resolve(location)
            inherited = await self.resolve(parent if location.thread else location.whole_server)
            values = {
                name: getattr(source, name)
                for name in names
                if source.origins[name] in ("thread", "channel")
                or getattr(source, name) != getattr(inherited, name)
            }
            await self._store.override(location, values, *names)
            return before, await self.resolve(location)

    async def edit_pipeline(
        self, caller: Admitted, edit: Callable[..., Pipeline], *arguments: object
    ) -> tuple[ParsedPipeline, ParsedPipeline]:
        """Store `edit(latest pipeline, *arguments)`. Returns the pipeline before and after."""
        person = caller.person.id
        edits = self._edits.setdefault(
            caller.conversation, Line(marked("changes to this pipeline"))
        )
        async with edits.turn(person), self._locks[caller.conversation]:
            latest = await self.resolve(caller.location)
            before = await self._plugins.parse_saved(person, latest.pipeline)
            after = await self._plugins.edit(person, before.text, edit, *arguments)
            # A step that no longer works must not block an edit that has nothing to do with it.
            if any(step.needs_check and step not in before.steps for step in after.steps):
                await self.check_steps(caller, after.steps)
            await self._store.set(caller.location, pipeline=after.text)
        return before, after

    async def replace_pipeline(
        self, caller: Admitted, pipeline: ParsedPipeline, **others: Any
    ) -> None:
        await self.check_steps(caller, pipeline.steps)
        await self.set(caller.location, pipeline=pipeline.text, **others)

    async def undo_pipeline(self, location: Location) -> None:
        async with self._locks[location.conversation]:
            if not await self._store.undo_pipeline(location):
                raise ChatError(tr("There is no change to undo here."))

    async def check_steps(self, caller: Admitted, steps: Sequence[ParsedStep]) -> None:
        """Refuse steps that name a missing file or secret, or that the model cannot run."""
        self._require_enforceable(caller.settings, steps)
        if text := " -> ".join(step.text for step in steps if step.needs_check):
            named = await self._named.resolve(caller.location, text)
            await self._ask_briefly(
                caller,
                lambda backend: backend.check(text, named.files, named.secrets),
                has_files=bool(named.files),
            )

    async def check_system(self, caller: Admitted, system: str) -> None:
        """Refuse a system prompt that leaves no room for a message."""
        filled = fill_placeholders(system, caller.front_end.bot_name)

        def preview(backend: Backend) -> Awaitable[object]:
            request = build_request(caller, self._config.current, [Message("user", ".")])
            return backend.preview(dataclasses.replace(request, system=filled))

        await self._ask_briefly(caller, preview)

    @contextlib.asynccontextmanager
    async def turn_at_model(self, caller: Admitted) -> AsyncIterator[None]:
        """The caller's turn to put a question to the channel's model, which must not load it."""
        model = chosen_model(caller.settings, self._models)
        async with self._lines[model].turn(caller.person.id):
            # Loading it could unload another, and only a reply from the queue may do that.
            if self._models.entries[model].kind == "local" and not self._models.loaded(model):
                raise ChatError(tr(NOT_STARTED))
            yield

    async def pipeline(self, caller: Admitted) -> ParsedPipeline:
        """The channel's pipeline, from before the command."""
        return await self._plugins.parse_saved(caller.person.id, caller.settings.pipeline)

    def model_or_default(self, settings: Settings) -> str:
        """The model to check values against: the default, if the saved one is gone."""
        return settings.model if settings.model in self._models.entries else self._models.default

    def loaded_model(self, settings: Settings) -> Backend | None:
        """The model if it is running, for a check that is not worth loading it for."""
        return self._models.loaded(self.model_or_default(settings))

    def advice(self, pipeline: ParsedPipeline) -> list[str]:
        """Sentences on the steps that will not do what they seem to."""
        hung = [name for name in pipeline.names if name in self._models.switched_off]
        warnings = [
            tr("{name} hung, and is switched off until /plugins reload.", name=name)
            for name in hung
        ]
        return warnings + pipeline.advice

    def limitations(self, settings: Settings, pipeline: ParsedPipeline) -> list[str]:
        """Sentences on what the model cannot do of the pipeline."""
        model = self.model_or_default(settings)
        if self._models.entries[model].kind != "remote":
            return []
        as_sent = BuiltInSteps(self._plugins.catalog.sources).parse(pipeline.text)
        return [
            tr("On {model}: {text}", model=model, text=text)
            for text in self._models.limitations(model, as_sent)
        ]

    async def obstacles(self, caller: Admitted, settings: Settings) -> list[str]:
        """Sentences on whatever keeps the saved pipeline or thinking from working as it is set."""
        try:
            chosen_model(settings, self._models)
            pipeline = await self._plugins.parse_saved(caller.person.id, settings.pipeline)
            await self._named.resolve(caller.location, pipeline.text)
            limitations = self.limitations(settings, pipeline)
        except ChatError as error:
            return [str(error)]
        thinking, backend = THINKING[settings.thinking], self.loaded_model(settings)
        if backend and thinking is not None and thinking not in backend.info.thinking_choices:
            limitations.append(
                tr(
                    "The chat template of {model_or_default} has no switch for thinking, so the "
                    "model does as it was trained.",
                    model_or_default=self.model_or_default(settings),
                )
            )
        return limitations

    def _require_enforceable(self, settings: Settings, steps: Sequence[ParsedStep]) -> None:
        """Refuse a constraint that the channel's remote server cannot enforce."""
        model = self.model_or_default(settings)
        if not steps or self._models.entries[model].kind != "remote":
            return
        backend = self._models.loaded_or_unstarted(model)
        if isinstance(backend, RemoteBackend):
            backend.require_enforceable(" -> ".join(step.text for step in steps))

    async def _ask_briefly(
        self, caller: Admitted, ask: Callable[[Backend], Awaitable[object]], has_files: bool = False
    ) -> None:
        """Raise the refusal of the channel's model, if it is running and answers soon."""

        async def check() -> None:
            async with self._lines[self.model_or_default(caller.settings)].turn(caller.person.id):
                if backend := self.loaded_model(caller.settings):
                    await ask(backend)

        # It is not cancelled when the time is up: the model would still have the work to do, so the
        # check must keep its place in the line.
        task = asyncio.create_task(check())
        self._checks.add(task)
        task.add_done_callback(self._forget_check)
        seconds = _FILE_CHECK_SECONDS if has_files else _CHECK_SECONDS
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(asyncio.shield(task), seconds)

    def _forget_check(self, task: asyncio.Task[None]) -> None:
        self._checks.discard(task)
        if not task.cancelled():
            # A refusal that comes too late is of no use, and is not an error to log.
            task.exception()
