"""The child process that hosts the engine. Orders come on standard input, answers go out."""

import logging
import os
import queue
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import transformers

from ...strategies import Registry
from ..engine.engine import Engine, failure
from ..engine.loading import load_model
from ..errors import ModelError
from ..events import Failed
from ..forward.machine import return_freed_memory, yield_to_the_bot
from ..request import Request
from . import protocol
from .heartbeat import Beacon
from .pipes import attach_to_bot


class Worker:
    def __init__(
        self, orders: "queue.SimpleQueue[bytes]", send_lines: Callable[[bytes], None]
    ) -> None:
        self._orders = orders
        self._send_lines = send_lines

    def run(self) -> None:
        job, load = protocol.decode(self._orders.get())
        beacon = Beacon(Path(load.beacon))
        try:
            loaded = load_model(load.options, load.offline)
            engine = Engine(loaded, load.options, Registry(load.plugins.sources), beacon.mark)
        except ModelError as error:
            self._send([(job, Failed(str(error)))])
            return
        del loaded
        return_freed_memory()
        engine.switched_off = load.plugins.switched_off
        self._send([(job, engine.info)])
        while True:
            while not engine.busy or not self._orders.empty():
                job, order = protocol.decode(self._orders.get())
                beacon.mark(None)
                self._send((job, answer) for answer in _obey(engine, job, order))
            self._send(engine.step())
            beacon.mark(None)

    def _send(self, answers: Iterable[tuple[int, protocol.Answer]]) -> None:
        self._send_lines(b"".join(protocol.encode(job, answer) for job, answer in answers))


def _obey(engine: Engine, job: int, order: protocol.Order) -> Sequence[protocol.Answer]:
    try:
        match order:
            case Request():
                return engine.submit(job, order)
            case protocol.Stop():
                return engine.stop(job)
            case protocol.AskPreview():
                return [engine.preview(order.request)]
            case protocol.Check():
                engine.check(order.pipeline)
            case protocol.Plugins():
                engine.registry = Registry(order.sources, previous=engine.registry)
                engine.switched_off = order.switched_off
    except Exception as error:
        return [failure(error)]
    return [protocol.Done()]


def main() -> None:
    yield_to_the_bot()
    logging.basicConfig(format="%(levelname)s worker: %(message)s")
    transformers.logging.set_verbosity_error()
    # Hides "Loading weights". The download's bar is the hub client's own, and stays.
    transformers.logging.set_tqdm_hook(lambda bar, args, kw: bar(*args, **kw | {"disable": True}))
    orders: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    Worker(orders, attach_to_bot(orders.put)).run()
    os._exit(1)


if __name__ == "__main__":
    main()
