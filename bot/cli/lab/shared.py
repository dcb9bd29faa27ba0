"""What `try`, `sweep` and `eval` share: reading their arguments, and replies from the model."""

import contextlib
import sys
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field
from pathlib import Path

from ....config.language import tr
from ....config.schema import Config
from ....config.text import MAX_TEXT_BYTES, NotTextError, read_small_text, storable
from ....model.events import Failed, Finished, Searching, Started, Text, WasReasoning
from ....model.factory import open_generator
from ....model.generator import Generator, Requester
from ....model.request import Message, Request
from ....strategies import Registry
from ....strategies.logprobs import TokenLogprobs
from ....strategies.pipeline.fullwidth import plain_word
from ....strategies.pipeline.pipeline import Pipeline
from ....strategies.presets import BUILT_IN_PRESETS
from ....strategies.route import Route
from ....strategies.trace import TokenTrace
from ...chat.errors import NEEDS_LOGITS, ChatError, explain_failure
from ...chat.live_reply import OUT_OF_TIME
from ...chat.named_values import NamedValues, resolve_from_config
from ...chat.planning import THINKING, fill_placeholders
from ...sandbox.catalog import Catalog
from ..errors import UsageError


@dataclass
class TracedReply:
    """A reply's text, what each step did at each of its tokens, and how it ended."""

    text: str = ""
    traces: list[TokenTrace] = field(default_factory=list)
    # In place of the traces, if the request asks only for these.
    logprobs: list[TokenLogprobs] = field(default_factory=list)
    finish: str = ""
    route: Route = field(default_factory=Route)
    companion_steps: tuple[int, ...] = ()
    unsatisfied: tuple[str, ...] = ()

    @property
    def tokens(self) -> list[int]:
        return [trace.token for trace in self.traces]


def read_pipeline(config: Config, registry: Registry, text: str | None) -> Pipeline:
    """The pipeline that this text or built-in preset gives, or else the config's."""
    text = config.pipeline if text is None else storable(text)
    return registry.parse(BUILT_IN_PRESETS.get(plain_word(text), text))


def read_named(config: Config, registry: Registry, pipeline: Pipeline) -> NamedValues:
    """The files and secrets that the pipeline names, from the config."""
    try:
        return resolve_from_config(config, Catalog.of(registry), str(pipeline))
    except ChatError as error:
        raise UsageError(str(error)) from None


def read_text(path: Path, most_bytes: int = MAX_TEXT_BYTES) -> str:
    """A file's text, in whatever encoding it was saved. The path `-` is standard input."""
    try:
        with sys.stdin.buffer if str(path) == "-" else path.expanduser().open("rb") as file:
            return read_small_text(file, most_bytes)
    except OSError as error:
        raise UsageError(
            tr("{path} cannot be read: {strerror}.", path=path, strerror=error.strerror)
        ) from None
    except NotTextError as error:
        raise UsageError(f"{path} {error}.") from None


def require_folder(path: Path) -> None:
    """Refuse a path that cannot be written now, and not after work that may take long."""
    if not path.parent.is_dir() or path.is_dir():
        raise UsageError(
            tr("{path} cannot be written. Name a file in a folder that exists.", path=path)
        )


@contextlib.asynccontextmanager
async def open_model(config: Config, registry: Registry) -> AsyncIterator[Generator]:
    """A generator whose default model has started and gives logits."""
    async with (
        open_generator(config, registry.sources) as generator,
        generator.models.use(generator.models.default) as backend,
    ):
        if not backend.info.has_logits:
            raise UsageError(tr(NEEDS_LOGITS))
        yield generator


def make_request(
    config: Config, pipeline: Pipeline, named: NamedValues, prompt: str, seed: int, limit: int
) -> Request:
    """The request that a channel's first message makes, with the config's settings."""
    return Request(
        # Seeds run side by side, and the queue runs one request of a conversation at a time.
        conversation=f"lab {seed}",
        messages=(Message("user", prompt),),
        pipeline=str(pipeline),
        seed=seed,
        max_tokens=limit,
        system=fill_placeholders(config.system, Request.bot_name),
        stop=config.stop,
        thinking=THINKING[config.thinking],
        trace=True,
        files=named.files,
        secrets=named.secrets,
    )


async def generate(
    generator: Generator,
    request: Request,
    show: Callable[[str], None] = lambda text: None,
    show_progress: Callable[[Searching], None] = lambda searching: None,
) -> TracedReply:
    """Run a request to its end. `show` gets the text as it comes."""
    reply = TracedReply()
    # Each conversation counts as a person, so that the queue's limit per person is never reached.
    async for event in generator.generate(request, Requester("lab", request.conversation)):
        match event:
            case Started():
                reply.companion_steps = event.companion_steps
            case Searching():
                show_progress(event)
            case Text():
                reply.text += event.text
                show(event.text)
            case WasReasoning():
                reply.text = ""
            case TokenTrace():
                reply.traces.append(event)
            case TokenLogprobs():
                reply.logprobs.append(event)
            case Finished(out_of_time=True, token_ids=()):
                raise UsageError(tr(OUT_OF_TIME))
            case Finished():
                reply.finish = event.finish
                reply.route = event.route
                reply.unsatisfied = event.unsatisfied
            case Failed():
                raise UsageError(explain_failure(event))
    return reply
