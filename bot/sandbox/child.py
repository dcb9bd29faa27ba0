"""The sandbox's main loop. It runs in the child process, and holds the plugins' code.

A request is a pickled function, its arguments and a language, on one line. Responses are lines of
JSON, so that reading one can run no plugin code in the bot:

    ["importing", source or null]    the plugin that is imported now
    ["building", source or null]     the plugin whose step is built now
    ["result", value]
    ["refused", [message, the name of an unknown step or ""]]
    ["raised", description]
"""

import base64
import json
import os
import pickle
import queue
import traceback
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from ...config.language import set_language
from ...model.worker.protocol import attach_to_parent
from ...strategies import PipelineError, Registry
from ...strategies.errors import describe_fault
from ...strategies.plugins.loader import Source
from ...strategies.plugins.registry import UnknownStepError
from ...strategies.plugins.watched import WatchedRegistry
from .catalog import Catalog


class Child:
    """The child's registry, and the requests that the parent can make."""

    def __init__(self, send_lines: Callable[[bytes], None]) -> None:
        self._send_lines = send_lines
        self._registry = Registry([])

    def start(self) -> None:
        """Does nothing. The answer shows that the child's own imports are done."""

    def load(self, sources: list[Source], pipeline: str | None) -> Catalog:
        """Load the plugins afresh. If `pipeline` does not parse with them, the old ones stay."""
        old = self._registry
        try:
            previous = old if old.plugins else None
            self._registry = WatchedRegistry(self._announced(sources), self._building, previous)
            if pipeline is not None:
                self._registry.parse(pipeline)
            return Catalog.of(self._registry)
        except PipelineError:
            self._registry = old
            raise

    def call(self, function: Callable[..., object], *arguments: object) -> object:
        return function(self._registry, *arguments)

    def answer(self, request: bytes) -> None:
        try:
            method, arguments, language = pickle.loads(base64.b64decode(request))
            set_language(language)
            self._send("result", method(self, *arguments))
        except PipelineError as error:
            unknown = error.step if isinstance(error, UnknownStepError) else ""
            self._send("refused", [str(error), unknown])
        except BaseException as fault:
            traceback.print_exc()
            self._send("raised", describe_fault(fault))

    def _announced(self, sources: Iterable[Source]) -> Iterator[Source]:
        """The sources, each reported just before the registry imports it."""
        for source in sources:
            self._send("importing", source)
            yield source
        self._send("importing", None)

    def _building(self, step: str | None) -> None:
        self._send("building", self._registry.suppliers[step].source if step else None)

    def _send(self, kind: str, body: Any) -> None:
        # The first line break ends whatever a library printed before the pipes were moved aside.
        self._send_lines(b"\n" + json.dumps([kind, body], default=vars).encode() + b"\n")


def main() -> None:
    requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    child = Child(attach_to_parent(requests.put))
    try:
        while True:
            child.answer(requests.get())
    finally:
        os._exit(1)


if __name__ == "__main__":
    main()
