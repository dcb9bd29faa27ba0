"""What can go wrong between pipeline text and a token."""

import signal
import threading
from collections.abc import Iterable

from ..config.language import tr
from .spelling import nearest


class PipelineError(ValueError):
    """Pipeline text or an edit was refused. The message is written for the person who typed it."""


class StepError(RuntimeError):
    """A step failed while sampling."""

    def __init__(self, step: str, problem: str) -> None:
        super().__init__(step, problem)
        self.step = step
        self._message = tr("The step {step} {problem}", step=step, problem=problem)

    def __str__(self) -> str:
        return self._message


class DeadEndError(StepError):
    """No token is allowed at a position, so the reply cannot go on."""

    def __init__(self, step: str, position: int) -> None:
        problem = tr(
            "allows none of the tokens that are possible as token {number}.", number=position + 1
        )
        super().__init__(step, problem)


def did_you_mean(name: str, known: Iterable[str], cutoff: float = 0.6) -> str:
    """A sentence to append to an error, or nothing if no known name is close."""
    meant = nearest(name, known, cutoff)
    return tr(" Did you mean {name}?", name=meant) if meant else ""


def clip(text: str, length: int = 40) -> str:
    """Text on one line, short enough to quote in a message."""
    line = " ".join(text.split())
    return line if len(line) <= length else line[: length - 1] + "…"


def describe_fault(fault: BaseException) -> str:
    """An exception's type and message, on one line."""
    try:
        message = str(fault)
    except Exception:
        message = ""
    return clip(f"{type(fault).__name__}: {message}", 300).removesuffix(":")


def raise_if_interrupt(fault: BaseException) -> None:
    """Raise the exception again if it may be the user's Ctrl-C, and not a plugin's fault.

    Ctrl-C reaches only the main thread, and never a process that ignores it, as the worker does.
    """
    is_main_thread = threading.current_thread() is threading.main_thread()
    hears_ctrl_c = is_main_thread and signal.getsignal(signal.SIGINT) != signal.SIG_IGN
    if isinstance(fault, KeyboardInterrupt) and hears_ctrl_c:
        raise fault
