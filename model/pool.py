"""The configured models, each started when it is first used."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from dataclasses import dataclass

from ..config.language import Language, current_language, marked, speaking
from ..strategies.pipeline.pipeline import Pipeline
from ..strategies.plugins.loader import Source
from .backend import Backend
from .errors import ModelError
from .queue import SharedMemory


class StoppedError(Exception):
    """The caller stopped waiting for a model to start."""


@dataclass(frozen=True)
class ModelEntry:
    """A configured model: how to make its backend, and what is known before it starts."""

    make: Callable[[Sequence[Source]], Backend]
    kind: str
    # What it is, for people. Never an address.
    model: str
    context_tokens: int


class _Instance:
    """One backend, from the start of its loading to its shutdown."""

    def __init__(self, backend: Backend, replaces: "_Instance | None", language: Language) -> None:
        self.backend = backend
        self.users = 0
        self.unused = asyncio.Event()
        self._replaces = replaces
        # It serves everyone and outlives the request that needed it first.
        with speaking(language):
            self.starting = asyncio.create_task(self._start())

    @property
    def is_ready(self) -> bool:
        return self.starting.done() and not self.has_failed

    @property
    def has_failed(self) -> bool:
        task = self.starting
        return task.done() and (task.cancelled() or task.exception() is not None)

    async def started(self, stop: asyncio.Event) -> Backend:
        stopped = asyncio.create_task(stop.wait())
        try:
            # Not a plain await: one caller who gives up must not cancel the load for the others.
            await asyncio.wait([self.starting, stopped], return_when=asyncio.FIRST_COMPLETED)
        finally:
            stopped.cancel()
        if not self.starting.done():
            raise StoppedError
        if self.starting.cancelled():
            raise ModelError("The model was shut down.")
        self.starting.result()
        return self.backend

    async def close(self, when_unused: bool = False) -> None:
        if when_unused:
            await self.unused.wait()
        self.starting.cancel()
        await asyncio.gather(self.starting, return_exceptions=True)
        if self._replaces:
            await self._replaces.close(when_unused)
        await self.backend.close()

    async def _start(self) -> None:
        # The old model finishes its replies and frees its memory before this one takes any.
        if self._replaces:
            await self._replaces.close(when_unused=True)
            self._replaces = None
        try:
            await self.backend.start()
        except Exception:
            await self.backend.close()
            raise


class ModelPool:
    """Starts models on demand, and unloads a local one when another needs its memory."""

    def __init__(
        self, entries: Mapping[str, ModelEntry], most_loaded: int, sources: Sequence[Source]
    ) -> None:
        self.entries = entries
        self.default = next(iter(entries))
        self._most_loaded = most_loaded
        self._sources = sources
        # The operator's, who reads why a model does not start.
        self._language: Language = current_language()
        # The least recently used first.
        self._instances: dict[str, _Instance] = {}

    @contextlib.asynccontextmanager
    async def use(self, name: str, stop: asyncio.Event | None = None) -> AsyncIterator[Backend]:
        """The started backend, which stays loaded until the block ends.

        Raises ModelError, or StoppedError if `stop` is set while it starts.
        """
        instance = self._instances.pop(name, None)
        if instance is None or instance.has_failed:
            backend = self.entries[name].make(self._sources)
            instance = _Instance(backend, self._make_room(name), self._language)
        self._instances[name] = instance
        instance.users += 1
        instance.unused.clear()
        try:
            yield await instance.started(stop or asyncio.Event())
        finally:
            instance.users -= 1
            if not instance.users:
                instance.unused.set()

    def loaded(self, name: str) -> Backend | None:
        instance = self._instances.get(name)
        return instance.backend if instance and instance.is_ready else None

    def state(self, name: str) -> str:
        """The model's state, as a marked message."""
        if not (instance := self._instances.get(name)):
            return marked("not started")
        if instance.has_failed:
            return marked("failed to start")
        return marked("ready") if instance.is_ready else marked("starting")

    def shared_memory(self) -> SharedMemory:
        """What the queue must know to avoid reloading the local models."""
        local = {name for name, entry in self.entries.items() if entry.kind == "local"}
        if len(local) <= self._most_loaded:
            return SharedMemory()
        return SharedMemory(
            local, self._most_loaded, lambda name: self.state(name) in ("starting", "ready")
        )

    def max_concurrent(self, name: str) -> int:
        backend = self.loaded(name)
        return backend.info.max_concurrent if backend else 1

    def context_tokens(self, name: str) -> int:
        backend = self.loaded(name)
        return backend.info.context_tokens if backend else self.entries[name].context_tokens

    def limitations(self, name: str, pipeline: Pipeline) -> Sequence[str]:
        if self.entries[name].kind != "remote":
            return ()
        return self.loaded_or_unstarted(name).limitations(pipeline)

    def loaded_or_unstarted(self, name: str) -> Backend:
        """The model's backend, for a question that it can answer without being started."""
        return self.loaded(name) or self.entries[name].make(self._sources)

    @property
    def switched_off(self) -> set[str]:
        return {step for entry in self._instances.values() for step in entry.backend.switched_off}

    async def use_plugins(self, sources: Sequence[Source]) -> None:
        self._sources = sources
        for instance in list(self._instances.values()):
            if not instance.has_failed:
                await instance.backend.use_plugins(sources)

    async def aclose(self) -> None:
        while self._instances:
            await self._instances.popitem()[1].close()

    def _make_room(self, name: str) -> _Instance | None:
        """Take out the local model that must go before this one loads: an idle one if possible."""
        local = [
            other
            for other, instance in self._instances.items()
            if self.entries[other].kind == "local" and not instance.has_failed
        ]
        if self.entries[name].kind != "local" or len(local) < self._most_loaded:
            return None
        return self._instances.pop(min(local, key=lambda other: self._instances[other].users > 0))
