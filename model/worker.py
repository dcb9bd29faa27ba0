"""The child process that hosts the engine. Orders come on standard input, answers go out."""

import ctypes
import logging
import os
import queue
import signal
import sys
import threading
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import BinaryIO

import transformers

from ..strategies import Registry
from . import wire
from .backend import ModelError
from .beacon import Beacon
from .engine import Engine, failure
from .events import Failed
from .loading import load_model
from .machine import return_freed_memory, yield_to_the_bot
from .request import Request


class Worker:
    def __init__(self, orders: "queue.SimpleQueue[bytes]", answers: BinaryIO) -> None:
        self._orders = orders
        self._answers = answers

    def run(self) -> None:
        job, load = wire.decode(self._orders.get())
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
                job, order = wire.decode(self._orders.get())
                beacon.mark(None)
                self._send((job, answer) for answer in _obey(engine, job, order))
            self._send(engine.step())
            beacon.mark(None)

    def _send(self, answers: Iterable[tuple[int, wire.Answer]]) -> None:
        lines = b"".join(wire.encode(job, answer) for job, answer in answers)
        try:
            self._answers.write(lines)
            self._answers.flush()
        except OSError:
            os._exit(0)


def _obey(engine: Engine, job: int, order: wire.Order) -> Sequence[wire.Answer]:
    try:
        match order:
            case Request():
                return engine.submit(job, order)
            case wire.Stop():
                return engine.stop(job)
            case wire.AskPreview():
                return [engine.preview(order.request)]
            case wire.Check():
                engine.check(order.pipeline)
            case wire.Plugins():
                engine.registry = Registry(order.sources, previous=engine.registry)
                engine.switched_off = order.switched_off
    except Exception as error:
        return [failure(error)]
    return [wire.Done()]


def _read_orders(pipe: BinaryIO, orders: "queue.SimpleQueue[bytes]") -> None:
    for line in pipe:
        orders.put(line)
    # The pipe closes when the bot ends, however it ends.
    os._exit(0)


def _take_pipes() -> tuple[BinaryIO, BinaryIO]:
    """Move the pipes aside, so that a plugin's print() or input() cannot touch them."""
    pipes = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return pipes


def main() -> None:
    if sys.platform == "linux":
        # PR_SET_PDEATHSIG: ends this process with its parent even if a step holds the GIL.
        ctypes.CDLL(None).prctl(1, signal.SIGKILL)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    yield_to_the_bot()
    logging.basicConfig(format="%(levelname)s worker: %(message)s")
    transformers.logging.set_verbosity_error()
    # Hides "Loading weights". The download's bar is the hub client's own, and stays.
    transformers.logging.set_tqdm_hook(lambda bar, args, kw: bar(*args, **kw | {"disable": True}))
    incoming, outgoing = _take_pipes()
    orders: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_read_orders, args=(incoming, orders), daemon=True).start()
    Worker(orders, outgoing).run()
    os._exit(1)


if __name__ == "__main__":
    main()
