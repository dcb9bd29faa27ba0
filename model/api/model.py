"""`load`, and the model that it gives."""

import asyncio
import os
import weakref
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Future
from functools import partial
from typing import Any, Self, Unpack

from pydantic import ValidationError

from ...config.options import ModelOptions
from ...config.schema import Config
from ...config.text import storable
from ..errors import ModelError, RequestError
from ..events import Tokenized
from ..request import Named, RawText
from .arguments import Options, OrderMaker, Prompt, first_problem, raw_text, require_known
from .pipelines import PathName, PluginPaths
from .reply import Reply
from .session import Session, wait_for
from .streams import AsyncStream, Start, Stream


def load(
    model: PathName = ModelOptions.model_fields["model"].default,
    *,
    plugins: PathName | Iterable[PathName] = (),
    **options: Any,
) -> "Model":
    """Load a model into a worker process. Raises ModelError if it or a plugin cannot be loaded.

    `model` is whatever --model takes, `plugins` are files or folders, and `options` are a model's
    config keys, such as `context_tokens`. No config file is read.
    """
    require_known(options, ModelOptions.model_fields, "See a model's keys in the manual.")
    try:
        config = Config(model=os.path.expanduser(model), **options)  # noqa: PTH111
    except ValidationError as error:
        raise ModelError(first_problem(error)) from None
    return Model(config, PluginPaths(plugins))


class Model:
    """A loaded model. Make one with `load`. Any thread and any event loop may use it.

    It closes at the end of a `with` block, when nothing refers to it, or when the program ends.
    """

    def __init__(self, config: Config, plugins: PluginPaths) -> None:
        self._plugins = plugins
        self._session = Session(config, plugins.sources())
        self._close = weakref.finalize(self, self._session.close)
        try:
            info = self._session.loaded.result()
            failures = wait_for(self._session.submit(self._session.generator.plugin_failures))
            plugins.require_loaded(failures)
        except BaseException:
            self.close()
            raise
        self.name = info.name
        self.device = info.device
        # The most tokens of a prompt and its reply together.
        self.context_tokens = info.context_tokens

    def generate(self, prompt: Prompt, **options: Unpack[Options]) -> Reply:
        """Answer a list of messages, or continue text or token ids. Raises RequestError."""
        return wait_for(self._starter(prompt, options)(_ignore))

    def stream(self, prompt: Prompt, **options: Unpack[Options]) -> Stream:
        """Like `generate`, but iterates over the text as it comes. Its `reply` has the rest."""
        return Stream(self._starter(prompt, options))

    def generate_batch(
        self,
        prompts: Iterable[Prompt],
        *,
        seeds: Iterable[int] | None = None,
        return_errors: bool = False,
        **options: Unpack[Options],
    ) -> list[Reply]:
        """A reply for each prompt, in order. They share the model's forward passes.

        With `return_errors`, a reply that fails leaves its RequestError in its place.
        """
        return wait_for(self._start_batch(prompts, seeds, return_errors, options))

    async def agenerate(self, prompt: Prompt, **options: Unpack[Options]) -> Reply:
        """`generate`, without blocking the event loop. Cancelling it stops the reply."""
        return await asyncio.wrap_future(self._starter(prompt, options)(_ignore))

    def astream(self, prompt: Prompt, **options: Unpack[Options]) -> AsyncStream:
        """`stream`, for `async for`."""
        return AsyncStream(self._starter(prompt, options))

    async def agenerate_batch(
        self,
        prompts: Iterable[Prompt],
        *,
        seeds: Iterable[int] | None = None,
        return_errors: bool = False,
        **options: Unpack[Options],
    ) -> list[Reply]:
        """`generate_batch`, without blocking the event loop."""
        return await asyncio.wrap_future(self._start_batch(prompts, seeds, return_errors, options))

    def encode(self, text: str) -> list[int]:
        """The ids of a text, with no start token added. Control tokens in it count."""
        if not isinstance(text, str):
            raise RequestError("encode() takes text.")
        return list(self._tokenize(storable(text)).ids)

    def decode(self, ids: Sequence[int]) -> str:
        """The text of some ids, with their control tokens."""
        refusal = "decode() takes token ids."
        if isinstance(ids, str):
            raise RequestError(refusal)
        return self._tokenize(raw_text(ids, refusal)).text

    def reload_plugins(self) -> None:
        """Read the plugins again. One that fails keeps its earlier steps, and raises ModelError."""
        generator, sources = self._session.generator, self._plugins.sources()

        async def reload() -> Named:
            await generator.models.use_plugins(sources)
            return await generator.plugin_failures()

        self._plugins.require_loaded(wait_for(self._session.submit(reload)))

    def close(self) -> None:
        """End the worker process. Replies in progress raise RequestError."""
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await asyncio.to_thread(self.close)

    def __repr__(self) -> str:
        return f"<Model {self.name} on {self.device}{'' if self._close.alive else ', closed'}>"

    def _starter(self, prompt: Prompt, options: Mapping[str, Any]) -> Start:
        order = OrderMaker(options, self._plugins).order(prompt)
        return lambda show: self._session.submit(partial(self._session.reply, order, show))

    def _start_batch(
        self,
        prompts: Iterable[Prompt],
        seeds: Iterable[int] | None,
        return_errors: bool,
        options: Mapping[str, Any],
    ) -> Future[list[Reply]]:
        orders = OrderMaker(options, self._plugins).batch(prompts, seeds)
        return self._session.submit(partial(self._session.replies, orders, return_errors))

    def _tokenize(self, text: RawText) -> Tokenized:
        return wait_for(self._session.submit(partial(self._session.generator.tokenize, text)))


def _ignore(text: str) -> None:
    """Takes the pieces of a reply that nobody streams."""
