"""A child process's side of its pipes to the bot."""

import ctypes
import os
import signal
import sys
import threading
from collections.abc import Callable
from typing import BinaryIO


def attach_to_bot(take_order: Callable[[bytes], object]) -> Callable[[bytes], None]:
    """Returns the function that sends lines. `take_order` is called from a thread of its own."""
    if sys.platform == "linux":
        # PR_SET_PDEATHSIG: ends this process with its parent even if a step holds the GIL.
        ctypes.CDLL(None).prctl(1, signal.SIGKILL)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    incoming, outgoing = _take_pipes()
    threading.Thread(target=_read_orders, args=(incoming, take_order), daemon=True).start()

    def send(lines: bytes) -> None:
        try:
            outgoing.write(lines)
            outgoing.flush()
        except OSError:
            os._exit(0)

    return send


def _read_orders(pipe: BinaryIO, take_order: Callable[[bytes], object]) -> None:
    for line in pipe:
        take_order(line)
    # The pipe closes when the bot ends, however it ends.
    os._exit(0)


def _take_pipes() -> tuple[BinaryIO, BinaryIO]:
    """Move the pipes aside, so that a plugin's print() or input() cannot touch them."""
    pipes = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return pipes
