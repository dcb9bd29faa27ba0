"""The backend for a local model. It runs in the main process, or in a Ray replica."""

import asyncio
import contextlib
import itertools
import logging
from collections.abc import AsyncGenerator, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, cast

from ...config.language import ENGLISH, current_language, marked, speaking, tr
from ...config.options import ModelOptions
from ...strategies.pipeline.pipeline import Pipeline
from ...strategies.plugins.loader import Source
from ...strategies.steps import BUILT_IN_STEPS
from ..errors import ErrorCode, ModelError, RequestError
from ..events import Event, Failed, Finished, ModelInfo, Preview, Redrawn, Tokenized
from ..request import Named, RawText, Redraw, Request
from . import protocol
from .heartbeat import PLUGIN_MARK
from .process import GarbledOutputError, WorkerProcess
from .redaction import redacted

log = logging.getLogger(__name__)

_LONGEST_PAUSE = 60
# No forward pass takes this long.
_STALL_SECONDS = 600
# How long a launch may go without any progress.
_LAUNCH_SECONDS = 300
_BOT_ERROR = marked(
    "The model's worker had to be stopped after an error in the bot and is restarting. Try again."
)
_GARBLED = marked(
    "The model's worker sent something that could not be read and is restarting. Try again."
)
_SILENT = marked("The model's worker stopped responding and is restarting. Try again.")
_CLOSED = marked("The model's worker closed its connection and is restarting. Try again.")
_KILLED = marked(
    "The model's worker was killed, perhaps for lack of memory, and is restarting. Try again."
)
_CRASHED = marked("The model's worker crashed (code {code}) and is restarting. Try again.")
_HUNG = marked(
    "The step {step} hung for more than {seconds:g} s, so the model's worker is restarting. The "
    "step is switched off."
)


@dataclass
class _Job:
    request: protocol.WorkerRequest
    # Bounded by the reply's token limit.
    responses: asyncio.Queue[protocol.WorkerResponse] = field(default_factory=asyncio.Queue)
    # A job that a dying worker never answered gets one more try on the next.
    may_resend: bool = True


@dataclass(frozen=True)
class _Fault:
    """What ends every job at once. Its message is marked, since each job has its own language."""

    message: str
    values: Mapping[str, object] = field(default_factory=dict)
    code: ErrorCode = ErrorCode.UNAVAILABLE
    step: str = ""

    def failure(self) -> Failed:
        return Failed(tr(self.message, **self.values), self.code, self.step)


class LocalBackend:
    """Passes requests to a worker process, and restarts the worker when it ends or hangs."""

    def __init__(
        self,
        options: ModelOptions,
        sources: Sequence[Source],
        on_restart: Callable[[], None] = lambda: None,
    ) -> None:
        self._on_restart = on_restart
        self._options = options
        self._launch_seconds: float = _LAUNCH_SECONDS
        self._sources = tuple(sources)
        self.switched_off: set[str] = set()
        self._info: ModelInfo | None = None
        self._worker: WorkerProcess | None = None
        self._supervisor: asyncio.Task[None] | None = None
        self._jobs: dict[int, _Job] = {}
        self._ids = itertools.count(1)
        # Why nothing can be generated just now. While a restart may yet succeed, jobs wait.
        self.outage: str | None = marked("The model is not running.")

    @property
    def info(self) -> ModelInfo:
        if self._info is None:
            raise ModelError("The model is not loaded yet.")
        return self._info

    @property
    def worker_pid(self) -> int | None:
        return self._worker.pid if self._worker else None

    async def start(self) -> None:
        worker = await self._launch()
        # Why a restart fails goes only to the log.
        with speaking(ENGLISH):
            self._supervisor = asyncio.create_task(self._supervise(worker))

    async def close(self) -> None:
        if self._supervisor:
            self._supervisor.cancel()
            await asyncio.gather(self._supervisor, return_exceptions=True)
        if self._worker:
            await self._worker.end()
        self._worker = None
        self.outage = marked("The model was shut down.")
        self._fail_jobs(_Fault(self.outage))

    async def generate(self, request: Request, stop: asyncio.Event) -> AsyncGenerator[Event]:
        with self._job(request) as (id_, job):
            stopper = asyncio.create_task(self._stop_when(stop, id_))
            try:
                while True:
                    event = cast(Event, await job.responses.get())
                    yield event
                    if isinstance(event, Finished | Failed):
                        return
            finally:
                stopper.cancel()
                self._send(id_, protocol.Stop())

    async def preview(self, request: Request) -> Preview:
        return cast(Preview, await self.ask(protocol.AskPreview(request)))

    async def tokenize(
        self, text: RawText, start_token: bool = False, is_typed: bool = False
    ) -> Tokenized:
        return cast(Tokenized, await self.ask(protocol.Tokenize(text, start_token, is_typed)))

    async def redraw(self, redraw: Redraw) -> Redrawn:
        return cast(Redrawn, await self.ask(redraw))

    async def plugin_failures(self) -> Named:
        return cast(protocol.PluginFailures, await self.ask(protocol.PluginFailures())).failures

    async def check(self, pipeline: str, files: Named = (), secrets: Named = ()) -> None:
        if self._worker:
            await self.ask(protocol.Check(pipeline, files, secrets))

    def limitations(self, pipeline: Pipeline) -> Sequence[str]:
        return ()

    async def use_plugins(
        self, sources: Sequence[Source], switched_off: Sequence[str] = ()
    ) -> None:
        self._sources = tuple(sources)
        self.switched_off = set(switched_off)
        self._send(0, self._plugins())

    async def ask(self, request: protocol.WorkerRequest) -> protocol.WorkerResponse:
        with self._job(request) as (id_, job):
            try:
                response = await job.responses.get()
            except asyncio.CancelledError:
                self._send(id_, protocol.Stop())
                raise
        if isinstance(response, Failed):
            raise RequestError(response.message, response.code, response.step)
        return response

    @contextlib.contextmanager
    def _job(self, request: protocol.WorkerRequest) -> Iterator[tuple[int, _Job]]:
        id_, job = next(self._ids), _Job(request)
        if self.outage:
            job.responses.put_nowait(_Fault(self.outage).failure())
        else:
            self._send(id_, request)
            self._jobs[id_] = job
        try:
            yield id_, job
        finally:
            self._jobs.pop(id_, None)

    async def _stop_when(self, stop: asyncio.Event, id_: int) -> None:
        await stop.wait()
        if job := self._jobs.get(id_):
            job.may_resend = False
            if self._worker:
                self._worker.send(id_, protocol.Stop())
            else:
                self._jobs.pop(id_).responses.put_nowait(Finished("cancelled", ()))

    def _send(self, id_: int, request: protocol.WorkerRequest) -> None:
        if self._worker:
            self._worker.send(id_, request)

    def _plugins(self) -> protocol.Plugins:
        return protocol.Plugins(self._sources, tuple(self.switched_off))

    async def _spawn(self) -> WorkerProcess:
        return await WorkerProcess.spawn()

    def _explain_end(self, code: int | None) -> str:
        """The marked message for a worker that ended with this {code}."""
        return {None: _CLOSED, -9: _KILLED}.get(code, _CRASHED)

    async def _launch(self) -> WorkerProcess:
        worker, plugins = await self._spawn(), self._plugins()
        try:
            # A restart must come back with the same weights, whatever the hub has by now.
            offline = self._info is not None
            worker.send(
                0,
                protocol.Load(
                    self._options, plugins, str(worker.heartbeat_path), offline, current_language()
                ),
            )
            response = await self._first_response(worker)
        except BaseException:
            await worker.end()
            raise
        if not isinstance(response, ModelInfo):
            code = await worker.end()
            died = _ended_while_loading(self._options.model, code)
            raise ModelError(response.message if isinstance(response, Failed) else died)
        worker.unlink_heartbeat()
        self._worker = worker
        self._info = response
        self.outage = None
        if plugins != self._plugins():
            worker.send(0, self._plugins())
        for id_, job in self._jobs.items():
            worker.send(id_, job.request)
        return worker

    async def _first_response(self, worker: WorkerProcess) -> protocol.WorkerResponse | None:
        """The answer to Load, or None if the worker ended. Raises ModelError if it is stuck."""

        async def read() -> protocol.WorkerResponse | None:
            _, response = await anext(worker.responses(), (0, None))
            return response

        seconds = self._launch_seconds
        answer = asyncio.create_task(read())
        hang = asyncio.create_task(worker.wait_for_hang(seconds, seconds, lambda: True))
        if answer not in await _race(answer, hang):
            raise ModelError(
                tr(
                    "Loading {model} made no progress for {seconds:g} s. "
                    "Check the network, and that no plugin hangs when it is imported.",
                    model=self._options.model,
                    seconds=seconds,
                )
            )
        return answer.result()

    async def _supervise(self, worker: WorkerProcess) -> None:
        while True:
            fault = _Fault(_BOT_ERROR)
            try:
                fault = await self._serve(worker)
                self._on_restart()
            except Exception:
                log.exception("The worker's supervisor met an error")
            log.warning("%s", fault.failure().message)
            self._fail_jobs(fault, spare_unanswered=True)
            worker = await self._relaunch()

    async def _relaunch(self) -> WorkerProcess:
        pause = 1
        while True:
            try:
                return await self._launch()
            except (ModelError, OSError) as error:
                log.error("The worker did not restart: %s Next try in %d s.", error, pause)
            except Exception:
                log.exception("The worker did not restart. Next try in %d s.", pause)
            self.outage = marked("The model could not be restarted. The bot's log says why.")
            self._fail_jobs(_Fault(self.outage))
            await asyncio.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)

    async def _serve(self, worker: WorkerProcess) -> _Fault:
        """Pass responses on until the worker ends or hangs. Returns what to tell people."""
        seconds = self._options.step_timeout
        hang = asyncio.create_task(
            worker.wait_for_hang(seconds, _STALL_SECONDS, lambda: bool(self._jobs))
        )
        route = asyncio.create_task(self._route(worker))
        try:
            done = await _race(hang, route)
        finally:
            self._worker = None
            code = await worker.end()
        if route in done:
            try:
                route.result()
            except GarbledOutputError as error:
                log.error("A line from the worker does not decode: %s", error)
                return _Fault(_GARBLED)
            return _Fault(self._explain_end(code), {"code": code})
        # A built-in step cannot loop, so the machine was at fault.
        if hang.result() in ("", *(kind.name for kind in BUILT_IN_STEPS)):
            return _Fault(_SILENT)
        step = hang.result().removeprefix(PLUGIN_MARK)
        self.switched_off.add(step)
        return _Fault(_HUNG, {"step": step, "seconds": seconds}, ErrorCode.STEP_SWITCHED_OFF, step)

    async def _route(self, worker: WorkerProcess) -> None:
        async for id_, response in worker.responses():
            if isinstance(response, protocol.Plugins):
                if not self.switched_off.issuperset(response.switched_off):
                    await self.use_plugins(
                        self._sources, [*self.switched_off, *response.switched_off]
                    )
            elif job := self._jobs.get(id_):
                job.may_resend = False
                if isinstance(response, Failed):
                    message = redacted(response.message, protocol.secrets_in(job.request))
                    response = replace(response, message=message)
                job.responses.put_nowait(response)
                if isinstance(response, Finished | Failed | protocol.Result):
                    del self._jobs[id_]

    def _fail_jobs(self, fault: _Fault, spare_unanswered: bool = False) -> None:
        for id_, job in list(self._jobs.items()):
            if not (spare_unanswered and job.may_resend):
                with speaking(protocol.language_of(job.request)):
                    self._jobs.pop(id_).responses.put_nowait(fault.failure())
            job.may_resend = False


async def _race(*tasks: asyncio.Task[Any]) -> set[asyncio.Task[Any]]:
    """Wait for the first of the tasks and cancel the rest. Returns those that had ended."""
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    return done


def _ended_while_loading(model: str, code: int | None) -> str:
    if code is None:
        return tr("The worker closed its connection while loading {model}.", model=model)
    if code == -9:
        return tr(
            "The worker was killed, perhaps for lack of memory, while loading {model}.", model=model
        )
    return tr("The worker crashed (code {code}) while loading {model}.", model=model, code=code)
