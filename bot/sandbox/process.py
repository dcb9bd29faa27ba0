"""The handle on a sandbox's child process. It runs in the bot."""

import asyncio
import base64
import dataclasses
import functools
import json
import logging
import os
import pickle
import sys
from collections.abc import AsyncIterator, Callable, Collection, Sequence
from typing import Any, TypeVar, get_type_hints

from pydantic import TypeAdapter

from ...config.language import ENGLISH, current_language, marked, speaking, tr
from ...model.worker.launch import kill
from ...strategies import PipelineError
from ...strategies.plugins.loader import Source
from ...strategies.plugins.registry import UnknownStepError
from . import child
from .catalog import Catalog
from .child import Child

log = logging.getLogger(__name__)

Result = TypeVar("Result")

# For each plugin. One may import a large library.
IMPORT_SECONDS = 30
_START_SECONDS = 120
_LONGEST_LINE = 2**28
_SHUT_DOWN = marked("has stopped, because the bot is shutting down")


class SandboxError(PipelineError):
    """The child hung, ended or raised. `suspects` are the plugins whose code it was running."""

    def __init__(self, problem: str, suspects: Sequence[Source] = (), **values: object) -> None:
        """`problem` is the marked end of a sentence, and `values` fill its placeholders."""
        super().__init__(_blame(suspects, tr(problem, **values)))
        with speaking(ENGLISH):
            self.problem = tr(problem, **values)
            self.for_log = _blame(suspects, self.problem)


class _ImportFault(SandboxError):
    """The fault came while one plugin was imported."""

    def __init__(self, problem: str, source: Source, **values: object) -> None:
        super().__init__(problem, [source], **values)
        self.source = source


class SandboxProcess:
    """Runs one function at a time in a child, which starts on first need and after a fault."""

    def __init__(self, sources: Sequence[Source], secrets: Collection[str]) -> None:
        # The plugins that a new child loads.
        self._sources = list(sources)
        self._secrets = secrets
        self._process: asyncio.subprocess.Process | None = None
        self._lock = asyncio.Lock()
        self._is_closed = False

    async def call(
        self, seconds: float, function: Callable[..., Result], *arguments: object
    ) -> Result:
        """The result of `function(registry, *arguments)`, if it comes within the time."""
        async with self._lock:
            await self._ensure_started()
            result = await self._ask(seconds, Child.call, function, *arguments)
        return _reader(function).validate_python(result)

    async def load(self, sources: Sequence[Source], pipeline: str | None) -> Catalog:
        """Change to these plugins. Raises PipelineError if `pipeline` does not parse with them."""
        wanted, failures = list(sources), []
        async with self._lock:
            while True:
                await self._ensure_started()
                try:
                    catalog = await self._load(wanted, pipeline)
                    break
                except _ImportFault as error:
                    failures.append(self._fall_back(wanted, error))
            self._sources = catalog.sources
        return dataclasses.replace(catalog, failures=catalog.failures + failures)

    async def stop(self, sources: Sequence[Source]) -> None:
        """End the child once it is free. The next one loads these plugins."""
        async with self._lock:
            self._sources = list(sources)
            await self._kill()

    async def aclose(self) -> None:
        self._is_closed = True
        await self._kill()

    def _fall_back(self, wanted: list[Source], error: _ImportFault) -> tuple[str, str]:
        """Put the plugin's earlier code in its place, or take it out. Returns the failure."""
        source = error.source
        index, why = wanted.index(source), f"It {error.problem} while it was loaded."
        # Only a file's earlier text is kept. A package's went with the process that imported it.
        earlier = [old for old in self._sources if old.location == source.location]
        if earlier and earlier[0] != source:
            wanted[index] = earlier[0]
            return source.name, f"The earlier version stays. {why}"
        del wanted[index]
        self._sources = [old for old in self._sources if old != source]
        return source.name, why

    async def _ensure_started(self) -> None:
        while not self._process or self._process.returncode is not None:
            if self._is_closed:
                raise SandboxError(_SHUT_DOWN)
            await self._spawn()
            try:
                await self._ask(_START_SECONDS, Child.start)
                await self._load(self._sources, None)
            except _ImportFault as error:
                # It loaded once and now does not. The other plugins must go on working.
                self._sources.remove(error.source)

    async def _spawn(self) -> None:
        self._process = await asyncio.create_subprocess_exec(
            sys.executable,
            # -P: a file in the current folder must not shadow a library.
            "-P",
            "-m",
            child.__name__,
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            env={name: value for name, value in os.environ.items() if name not in self._secrets},
            limit=_LONGEST_LINE,
            # Ctrl-C in the terminal is for the bot alone.
            start_new_session=True,
        )

    async def _load(self, sources: list[Source], pipeline: str | None) -> Catalog:
        result = await self._ask(IMPORT_SECONDS, Child.load, sources, pipeline)
        return _reader(Child.load).validate_python(result)

    async def _ask(self, seconds: float, method: Callable[..., object], *arguments: object) -> Any:
        """Have the child run one of its methods. After a SandboxError, the child is gone."""
        process = self._process
        if not (process and process.stdin):
            raise SandboxError(_SHUT_DOWN)
        request = pickle.dumps((method, arguments, current_language()))
        process.stdin.write(base64.b64encode(request) + b"\n")
        try:
            kind, body = await _Request(process, seconds).answer()
        except BaseException as error:
            # Also when cancelled: its late answer would be taken for that of the next request.
            await self._kill()
            if isinstance(error, SandboxError):
                if self._is_closed:
                    raise SandboxError(_SHUT_DOWN) from None
                log.warning("%s", error.for_log)
            raise
        if kind == "refused":
            message, unknown = body
            raise UnknownStepError(message, unknown) if unknown else PipelineError(message)
        return body

    async def _kill(self) -> None:
        process, self._process = self._process, None
        if process and process.returncode is None:
            await kill(process)


class _Request:
    """Follows the child through one request, so as to know whom to blame for a fault."""

    def __init__(self, process: asyncio.subprocess.Process, seconds: float) -> None:
        self._process = process
        self._seconds = seconds
        self._importing: Source | None = None
        self._building: Source | None = None
        # Their steps also run when they are edited and advised on, which is not reported.
        self._built: dict[Source, None] = {}

    async def answer(self) -> tuple[str, Any]:
        """The result or the refusal. Raises SandboxError for anything else."""
        try:
            async with asyncio.timeout(self._seconds) as timeout:
                async for kind, body in self._responses():
                    if kind == "importing":
                        self._importing = Source(**body) if body else None
                        # Each plugin gets the whole time.
                        timeout.reschedule(asyncio.get_running_loop().time() + self._seconds)
                    elif kind == "building":
                        self._building = Source(**body) if body else None
                        if self._building:
                            self._built[self._building] = None
                    elif kind == "raised":
                        raise self._fault(marked("raised {fault}"), fault=body)
                    else:
                        return kind, body
                code = await self._process.wait()
                raise self._fault(marked("crashed with exit code {code}"), code=code)
        except TimeoutError:
            raise self._fault(
                marked("hung for {seconds:g} seconds"), seconds=self._seconds
            ) from None

    async def _responses(self) -> AsyncIterator[tuple[str, Any]]:
        pipe = self._process.stdout
        while pipe and (line := await pipe.readline()).endswith(b"\n"):
            if line.startswith(b'["'):
                yield json.loads(line)

    def _fault(self, problem: str, **values: object) -> SandboxError:
        if self._importing:
            return _ImportFault(problem, self._importing, **values)
        suspects = [self._building] if self._building else list(self._built)
        return SandboxError(problem, suspects, **values)


def _blame(suspects: Sequence[Source], problem: str) -> str:
    if not suspects:
        return tr("The process that reads steps and presets {problem}.", problem=problem)
    names = tr(" or ").join(source.name for source in suspects)
    return tr("The plugin {names} {problem}.", names=names, problem=problem)


@functools.cache
def _reader(function: Callable[..., object]) -> TypeAdapter[Any]:
    """What turns JSON back into the function's result."""
    return TypeAdapter(get_type_hints(function)["return"])
