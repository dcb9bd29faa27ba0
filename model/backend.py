"""The interface between the generator and whatever generates text."""

import asyncio
from collections.abc import AsyncGenerator, Collection, Sequence
from typing import Protocol

from ..strategies.pipeline.pipeline import Pipeline
from ..strategies.plugins.loader import Source
from .events import Event, ModelInfo, Preview, Redrawn, Tokenized
from .request import Named, RawText, Redraw, Request


class Backend(Protocol):
    """A model that can be asked: a worker process, a remote server or replicas on Ray."""

    @property
    def info(self) -> ModelInfo:
        """Available once `start` has returned."""
        ...

    @property
    def switched_off(self) -> Collection[str]:
        """The steps that hung, and are refused until the next `use_plugins`."""
        ...

    async def start(self) -> None:
        """Get ready to generate, or raise ModelError."""

    async def close(self) -> None: ...

    def generate(self, request: Request, stop: asyncio.Event) -> AsyncGenerator[Event]:
        """One reply's events, always ending in `Finished` or `Failed`.

        Setting `stop` ends the reply as "cancelled". Closing the generator abandons it.
        """
        ...

    async def preview(self, request: Request) -> Preview:
        """The trimmed prompt. Raises RequestError if there can be none."""
        ...

    async def tokenize(
        self, text: RawText, start_token: bool = False, is_typed: bool = False
    ) -> Tokenized:
        """A text's tokens, or the text of some ids. Raises RequestError.

        In a text that `is_typed`, control tokens stay text, as they do in a message.
        """
        ...

    async def redraw(self, redraw: Redraw) -> Redrawn:
        """Run a pipeline on kept logits. Raises RequestError. Cancelling stops the work."""
        ...

    async def plugin_failures(self) -> Named:
        """The name of each plugin that did not load where the model runs, and why."""
        ...

    async def check(self, pipeline: str, files: Named = (), secrets: Named = ()) -> None:
        """Raise RequestError if this model cannot run the pipeline, given what it names."""

    def limitations(self, pipeline: Pipeline) -> Sequence[str]:
        """A sentence for each part of the pipeline that a reply would go without."""
        ...

    async def use_plugins(self, sources: Sequence[Source]) -> None:
        """Sample later replies with this code."""
