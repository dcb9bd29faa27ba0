"""The backend for a model on a remote server."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncGenerator, Collection, Sequence

from ...config.language import ENGLISH, marked, speaking, tr
from ...config.servers import RemoteOptions
from ...strategies import PipelineError, Step
from ...strategies.pipeline.pipeline import Pipeline
from ...strategies.plugins.loader import Source
from ..errors import ErrorCode, ModelError, RequestError
from ..events import Event, Failed, Finish, ModelInfo, Preview, Redrawn, Tokenized
from ..request import Named, RawText, Redraw, Request
from .constraints import with_files
from .dialects import DIALECTS
from .exchange import Exchange
from .prompts import as_shown, build_prompt, can_fold_system, estimate_tokens, fold_system
from .quirks import Quirks
from .server import Server, ServerError
from .translation import BuiltInSteps, Translation

log = logging.getLogger(__name__)

_PREVIEW_NOTE = marked("(The server applies its own template, and the token count is an estimate.)")


class RemoteBackend:
    """Generates through a server's chat API, with as much of a pipeline as it can run."""

    def __init__(
        self, options: RemoteOptions, key: str | None = None, plugins: Sequence[Source] = ()
    ) -> None:
        self._steps = BuiltInSteps(plugins)
        self._options = options
        self._key = key
        self.switched_off: Collection[str] = ()
        self._dialect = DIALECTS[options.dialect](options)
        self._window = options.context_tokens
        self._server: Server | None = None
        self._quirks = Quirks(max_pictures=options.max_pictures)

    @property
    def info(self) -> ModelInfo:
        return ModelInfo(
            name=self._options.model,
            revision="remote",
            device=f"a remote server ({self._options.dialect})",
            context_tokens=self._window,
            max_concurrent=self._options.parallel_replies,
            has_logits=False,
            max_pictures=self._quirks.max_pictures,
        )

    async def start(self) -> None:
        options = self._options
        if options.api_key_env and not self._key:
            raise ModelError(
                f"The variable that api_key_env names for {options.model} is not set. "
                "Put the key in .env or the environment."
            )
        self._server = Server(self._dialect.root, self._key, options)
        try:
            reported = await self._dialect.probe(self._server)
        except ServerError as error:
            raise ModelError(f"{options.model} at {options.url}: {error}") from None
        self._window = min(reported.window or self._window, self._window)
        if reported.is_text_only:
            self._quirks = Quirks(max_pictures=0)

    async def close(self) -> None:
        if server := self._server:
            self._server = None
            await server.close()

    async def generate(self, request: Request, stop: asyncio.Event) -> AsyncGenerator[Event]:
        if not self._server:
            yield Failed(tr("The model is not running."), ErrorCode.UNAVAILABLE)
            return
        # Bounded by the reply's limit. None follows the last event.
        events: asyncio.Queue[Event | None] = asyncio.Queue()
        exchange = Exchange(self._server, self._dialect, request, events.put_nowait)
        work = asyncio.create_task(self._answer(self._server, exchange, request))
        stopper = asyncio.create_task(stop.wait())
        stopper.add_done_callback(lambda _: work.cancel())
        work.add_done_callback(lambda _: exchange.flush())
        work.add_done_callback(lambda _: events.put_nowait(None))
        try:
            while event := await events.get():
                yield event
            end = "cancelled" if work.cancelled() else work.result()
            yield end if isinstance(end, Failed) else await exchange.finished(end)
        finally:
            stopper.cancel()
            await asyncio.gather(work, stopper, return_exceptions=True)

    async def preview(self, request: Request) -> Preview:
        prompt = build_prompt(request, self._window, self._quirks.max_pictures)
        is_folded = not self._quirks.takes_system and can_fold_system(request)
        sent = fold_system(prompt.turns) if is_folded else prompt.turns
        turns = [f"[{turn['role']}]\n{as_shown(turn['content'])}" for turn in sent]
        text = "\n".join([tr(_PREVIEW_NOTE), *turns])
        return Preview(text, estimate_tokens(prompt), prompt.start, prompt.extras)

    async def tokenize(
        self, text: RawText, start_token: bool = False, is_typed: bool = False
    ) -> Tokenized:
        raise _needs_engine(tr("Tokenizing"))

    async def redraw(self, redraw: Redraw) -> Redrawn:
        raise _needs_engine(tr("Drawing tokens again"))

    async def plugin_failures(self) -> Named:
        return ()

    async def check(self, pipeline: str, files: Named = (), secrets: Named = ()) -> None:
        parsed = self._steps.parse(pipeline)
        self._enforced(parsed, files)
        if self._server:
            # A server that is down is no reason to refuse a setting.
            with contextlib.suppress(ServerError):
                await self._dialect.check(self._server, parsed)

    def require_enforceable(self, pipeline: str) -> None:
        """Raise RequestError for a constraint that cannot hold. It needs no server and no files."""
        self._translate(self._steps.parse(pipeline).steps).require_enforced()

    def limitations(self, pipeline: Pipeline) -> Sequence[str]:
        return self._translate(pipeline.steps).limitations

    async def use_plugins(self, sources: Sequence[Source]) -> None:
        """No plugin runs on a server, but a reply is refused for one that is a constraint."""
        self._steps = BuiltInSteps(sources)

    def _enforced(self, pipeline: Pipeline, files: Named) -> Translation:
        """The translation of a pipeline, or a RequestError if a constraint would not hold."""
        translation = self._translate(with_files(pipeline, dict(files)))
        translation.require_enforced()
        return translation

    def _translate(self, steps: Sequence[Step]) -> Translation:
        translator = self._dialect.translator(
            self._window, self._options.omit_fields, self._quirks.unsupported
        )
        return translator.translate(steps)

    def _remember(self, quirks: Quirks) -> None:
        if refused := quirks.unsupported - self._quirks.unsupported:
            names = ", ".join(sorted(refused))
            log.warning("%s refuses %s, so replies go without.", self._options.model, names)
        if quirks.max_pictures < self._quirks.max_pictures:
            log.warning(
                "%s takes %d pictures in a prompt.", self._options.model, quirks.max_pictures
            )
        self._quirks = quirks

    async def _answer(
        self, server: Server, exchange: Exchange, request: Request
    ) -> Finish | Failed:
        try:
            _require_chat(request)
            pipeline = self._steps.parse(request.pipeline)
            sampling = self._enforced(pipeline, request.files)
            await self._dialect.check(server, pipeline)
            known = self._quirks
            finish = await exchange.run(sampling, self._window, known)
            # Only a reply that worked shows that the refusals were understood.
            if exchange.quirks != known:
                self._remember(exchange.quirks)
            return finish
        except RequestError as error:
            return Failed.from_error(error)
        except PipelineError as error:
            return Failed(str(error), ErrorCode.INVALID_REQUEST)
        except ServerError as error:
            with speaking(ENGLISH):
                log.warning("%s: %s", self._options.model, str(error))
            return Failed(str(error), error.code)


def _require_chat(request: Request) -> None:
    """Refuse what a server's chat API cannot give."""
    if request.prefix or request.trace:
        raise _needs_engine(tr("Forcing or explaining tokens"))
    if request.prompt is not None:
        raise _needs_engine(tr("Continuing raw text"))
    if request.logprobs is not None or request.prompt_logprobs:
        raise _needs_engine(tr("Reporting log-probabilities"))


def _needs_engine(feature: str) -> RequestError:
    return RequestError(tr("{feature} needs a local or Ray model.", feature=feature))
