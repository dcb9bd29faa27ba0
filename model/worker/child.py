"""The worker's main loop. It runs in the worker process, and hosts the engine.

Requests come on standard input, and responses go to standard output.
"""

import gc
import logging
import os
import queue
from collections.abc import Iterable, Sequence
from pathlib import Path

if __name__ == "__main__":
    # Until the model is loaded. Searching all that the imports make for garbage takes long.
    gc.disable()

import transformers

from ...config.language import speaking
from ...strategies.plugins.watched import WatchedRegistry
from ..engine.engine import Engine, failure
from ..errors import ErrorCode, ModelError
from ..events import Failed
from ..forward.machine import lower_priority, return_freed_memory
from ..loading.loader import load_model
from ..request import Redraw, Request
from . import protocol
from .heartbeat import PLUGIN_MARK, Heartbeat
from .redaction import RedactingFormatter


def serve(formatter: RedactingFormatter) -> None:
    """Load the model, then alternate between handling requests and stepping the engine."""
    requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    send_lines = protocol.attach_to_parent(requests.put)

    def send(responses: Iterable[tuple[int, protocol.WorkerResponse]]) -> None:
        send_lines(b"".join(protocol.encode(job, response) for job, response in responses))

    job, load = protocol.decode(requests.get())
    heartbeat = Heartbeat(Path(load.heartbeat))
    replaced: list[str] = []

    def mark(step: str | None) -> None:
        heartbeat.mark(f"{PLUGIN_MARK}{step}" if step in replaced else step)

    try:
        # Not marked as work, or a plugin that loops would never reach the time limit.
        registry = WatchedRegistry(load.plugins.sources, mark)
        with heartbeat.marking_work(), speaking(load.language):
            loaded = load_model(load.options, load.offline)
            engine = Engine(loaded, registry, mark)
    except ModelError as error:
        send([(job, Failed(str(error), ErrorCode.UNAVAILABLE))])
        return
    del loaded
    return_freed_memory()
    gc.enable()
    engine.switched_off = load.plugins.switched_off
    send([(job, engine.info)])
    while True:
        while not engine.busy or not requests.empty():
            job, request = protocol.decode(requests.get())
            heartbeat.mark(None)
            replaced = engine.registry.replaced
            formatter.hide(protocol.secrets_in(request))
            with speaking(protocol.language_of(request)):
                send((job, response) for response in handle(engine, job, request))
        send(engine.step())
        heartbeat.mark(None)


def handle(
    engine: Engine, job: int, request: protocol.WorkerRequest
) -> Sequence[protocol.WorkerResponse]:
    """Pass one request to the engine, and return the responses that are ready at once."""
    try:
        match request:
            case Request():
                return engine.submit(job, request)
            case protocol.Stop():
                return engine.stop(job)
            case protocol.AskPreview():
                return [engine.preview(request.request)]
            case Redraw():
                engine.redraw(job, request)
                return []
            case protocol.Tokenize():
                return [engine.tokenize(request.text, request.start_token, request.is_typed)]
            case protocol.PluginFailures():
                return [protocol.PluginFailures(tuple(engine.registry.failures))]
            case protocol.Check():
                engine.check(request.pipeline, request.files, request.secrets)
            case protocol.Plugins():
                engine.registry = WatchedRegistry(request.sources, engine.watcher, engine.registry)
                engine.switched_off = request.switched_off
    except BaseException as error:
        return [failure(error)]
    return [protocol.Done()]


def main() -> None:
    # What the imports made lives for good, so the collection after loading need not search it.
    gc.freeze()
    lower_priority()
    formatter = RedactingFormatter("%(levelname)s worker: %(message)s")
    handler = logging.StreamHandler()
    handler.setFormatter(formatter)
    logging.basicConfig(handlers=[handler])
    transformers.logging.set_verbosity_error()
    # Hides "Loading weights". The download's bar is the hub client's own, and stays.
    transformers.logging.set_tqdm_hook(lambda bar, args, kw: bar(*args, **kw | {"disable": True}))
    serve(formatter)
    os._exit(1)


if __name__ == "__main__":
    main()
