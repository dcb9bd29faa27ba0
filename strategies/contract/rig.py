"""What the checks run a step on, in place of a model."""

import contextlib
import functools
import itertools
import signal
import string
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ..candidates import Candidates
from ..errors import DeadEndError, StepError
from ..hypothesis import Bounds
from ..pipeline.pipeline import Pipeline, show_step
from ..progress import Setup
from ..references import referenced_names
from ..route import Route
from ..sampler import Sampler
from ..search import Search, population_size
from ..simulation import TokenReader
from ..step import Step
from ..vocabulary import Vocabulary

SMALL, LARGE = 1000, 150_000
_WORDS = "the a of and to in is it cat dog sat on mat yes no you I we was very The Hello"
_PROMPT = "Hello, the cat sat on the mat.\nThe dog sat on the mat, and the cat"

_SYSTEM = "You are a cat."
# A list with an entry on each line, a JSON Schema, a JSON list and a grammar.
_STAND_IN_FILES = ("yes\nno\n", '{"type": "integer"}', '["yes", "no"]', 'start: "yes" | "no"')
# No batch has room for more, so the engine would refuse the step.
_LARGEST_POPULATION = 256
END = 0
DEAD_END = "dead end"


class BrokenContractError(Exception):
    """A step failed a check. The message tells its author what to change."""


@functools.cache
def vocabulary(size: int) -> Vocabulary:
    """An end token, single characters, common words, and then made-up ones."""
    words = [start + word for word in _WORDS.split() for start in (" ", "")]
    known = dict.fromkeys(["<end>", *string.printable, *words, "\n\n", "é", "中", "🙂", "\ufffd"])
    made_up = (" " + "".join(word) for word in itertools.product(string.ascii_lowercase, repeat=4))
    return Vocabulary([*known, *itertools.islice(made_up, size - len(known))], end_ids=[END])


@dataclass(frozen=True)
class Rig:
    """A step, with stand-ins for the conversation, files and secrets that it may read."""

    step: Step
    # The text of every file that the step names.
    file: str

    @classmethod
    def around(cls, step: Step, file: str | None, seconds: float) -> "Rig":
        """Without a file, the rig has the first stand-in with which the step starts."""
        if file is not None or not referenced_names(show_step(step)):
            return cls(step, file or "")
        for stand_in in _STAND_IN_FILES:
            with contextlib.suppress(StepError, BrokenContractError), time_limit(seconds):
                cls(step, stand_in).start()
                return cls(step, stand_in)
        return cls(step, _STAND_IN_FILES[0])

    def start(self, seed: int = 1, size: int = SMALL) -> Sampler:
        names = referenced_names(show_step(self.step))
        setup = Setup(
            system=_SYSTEM,
            messages=(("user", "Hello"), ("assistant", "Hello you"), ("user", _PROMPT)),
            files=dict.fromkeys(names, self.file),
            secrets=dict.fromkeys(names, "a stand-in for a secret"),
        )
        sampler = Sampler(
            Pipeline([self.step]).steps, _prompt(), seed, vocabulary(size), setup=setup
        )
        if (count := population_size(sampler)) > _LARGEST_POPULATION:
            raise StepError(self.step.name, f"cannot start: no batch holds {count:,} replies")
        return sampler

    def search(self, rows: Tensor, seed: int = 1) -> Search:
        """A search for a reply that has one token for each row of logits, at most."""
        sampler = self.start(seed, rows.shape[1])
        return Search(sampler, TokenReader(), Bounds(len(rows)), Route())

    def rounds(self, rows: Tensor, seed: int = 1) -> Iterator[object]:
        """What happens in each round of one reply's search. A dead end is an ending too."""
        search = self.search(rows, seed)
        try:
            while search.live:
                advance(search, rows)
                members = search.live or [search.lead]
                yield [(member.tokens, distribution(member.candidates)) for member in members]
        except DeadEndError:
            yield DEAD_END


def advance(search: Search, rows: Tensor) -> None:
    """Go on by one round. Each reply gets the row of logits for its position."""
    search.advance([logits_for(member.sampler, rows[len(member.tokens)]) for member in search.live])


def logits_for(sampler: Sampler, row: Tensor) -> Sequence[Tensor]:
    """The row for the reply's own context, and an ordinary one for its companion."""
    seed = 100 + len(sampler.progress.reply)
    return [row, *(ordinary(1, seed, len(row))[0] for _ in sampler.progress.companions)]


def narrowed(sampler: Sampler, row: Tensor) -> Candidates:
    return sampler.narrow(logits_for(sampler, row))[-1]


def distribution(candidates: Candidates) -> tuple[list[int], list[float]]:
    return candidates.ids.tolist(), candidates.probs.tolist()


def ordinary(count: int, seed: int = 0, size: int = SMALL) -> Tensor:
    """Rows of logits like a model's: a few leaders, often the same ones, and a long tail."""
    logits = torch.randn(count, size, generator=torch.Generator().manual_seed(seed)) * 2
    logits[:, 95:145] += 6
    return logits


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
