"""What the checks run a step on, in place of a model."""

import contextlib
import functools
import itertools
import signal
import string
import threading
from collections.abc import Iterable, Iterator

import torch
from torch import Tensor

from ..pipeline.pipeline import Pipeline
from ..sampler import Sampler
from ..step import Step
from ..vocabulary import Vocabulary

SMALL, LARGE = 1000, 150_000
_WORDS = "the a of and to in is it cat dog sat on mat yes no you I we was very The Hello"
_PROMPT = "Hello, the cat sat on the mat.\nThe dog sat on the mat, and the cat"

# For each token: the distribution that it was drawn from, and its id.
Draws = list[tuple[list[float], int]]


class BrokenContractError(Exception):
    """A step failed a check. The message tells its author what to change."""


@functools.cache
def vocabulary(size: int) -> Vocabulary:
    """An end token, single characters, common words, and then made-up ones."""
    words = [start + word for word in _WORDS.split() for start in (" ", "")]
    known = dict.fromkeys(["<end>", *string.printable, *words, "\n\n", "é", "中", "🙂", "\ufffd"])
    made_up = (" " + "".join(word) for word in itertools.product(string.ascii_lowercase, repeat=4))
    return Vocabulary([*known, *itertools.islice(made_up, size - len(known))], end_ids=[0])


def start(step: Step, seed: int = 1, size: int = SMALL) -> Sampler:
    return Pipeline([step]).start(_prompt(), seed, vocabulary(size))


def ordinary(count: int, seed: int = 0, size: int = SMALL) -> Tensor:
    """Rows of logits like a model's: a few leaders, often the same ones, and a long tail."""
    logits = torch.randn(count, size, generator=torch.Generator().manual_seed(seed)) * 2
    logits[:, 95:145] += 6
    return logits


def draws(sampler: Sampler, rows: Iterable[Tensor]) -> Iterator[tuple[list[float], int]]:
    for row in rows:
        token, stages = sampler.draw(row, keep_stages=True)
        sampler.accept(token)
        yield [*stages[-1].ids.tolist(), *stages[-1].probs.tolist()], token


@contextlib.contextmanager
def one_thread() -> Iterator[None]:
    """Run torch on one thread. On a busy machine several would make the step seem slow."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


@contextlib.contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Interrupts a step that hangs, where the platform and the thread allow it."""
    can_interrupt = hasattr(signal, "setitimer") and not signal.getitimer(signal.ITIMER_REAL)[0]
    if not can_interrupt or threading.current_thread() is not threading.main_thread():
        yield
        return

    def interrupt(*_: object) -> None:
        raise BrokenContractError(f"it was still running after {seconds:g} s")

    previous = signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


@functools.cache
def _prompt() -> list[int]:
    return vocabulary(SMALL).encode(_PROMPT)
