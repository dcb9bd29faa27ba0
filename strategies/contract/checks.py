"""The checks. Each raises if the step fails it. The sampler itself checks what a step returns."""

import contextlib
import itertools
import math
import time
from collections.abc import Iterator

import torch
from torch import Tensor

from ..errors import DeadEndError, PipelineError, StepError
from ..pipeline.parameters import parameters_of, show_value, with_values
from . import rig
from .rig import BrokenContractError, Rig
from .state import changed, shared_values
from .values import limits

_TOKENS = 24
_SLOW_SECONDS, _TOO_SLOW_SECONDS = 0.02, 0.2


class Repeats:
    """One reply, made three times: twice alone, and once beside another."""

    def __init__(self, on: Rig) -> None:
        self._on = on
        self.has_run = False
        # Whether the step has randomness of its own, so that no two runs can be compared.
        self.is_random = False

    def run(self) -> str:
        rows = rig.ordinary(_TOKENS)
        before = shared_values(type(self._on.step))
        self._first, self._second = (list(self._on.rounds(rows)) for _ in range(2))
        self._changed = changed(before, shared_values(type(self._on.step)))
        own = self._on.rounds(rows)
        other = self._on.rounds(rig.ordinary(_TOKENS, seed=2), seed=2)
        self._beside = [seen for _, seen in itertools.zip_longest(other, own) if seen is not None]
        self.has_run = True
        self.is_random = self._first != self._second and not self._changed
        return "it came to a dead end" if self._first[-1] == rig.DEAD_END else ""

    def check_seed(self) -> None:
        if self.is_random:
            raise BrokenContractError(
                "One seed gave two different replies. Take all randomness from context.rng."
            )

    def check_sharing(self) -> None:
        leaks_on = self._first != self._second and self._changed
        if leaks_on or self._first == self._second != self._beside:
            culprit = f" {', '.join(self._changed)} changed." if self._changed else ""
            raise BrokenContractError(
                f"One reply changed another.{culprit} Keep state in private attributes, as in "
                "`_count: int = 0`, and not in the class or the module."
            )


def asked_twice(on: Rig) -> None:
    plain, asking = on.start(), on.start()
    with contextlib.suppress(DeadEndError):
        for row in rig.ordinary(_TOKENS):
            candidates = rig.narrowed(plain, row)
            first, second = (rig.distribution(rig.narrowed(asking, row)) for _ in range(2))
            # Where even the first answers differ, the fault is one that another check names.
            if rig.distribution(candidates) == first != second:
                raise BrokenContractError(
                    "A second apply() for one token gave another answer. Change state in accept()."
                )
            token = candidates.top(1).id_at(0)
            for sampler in (plain, asking):
                sampler.accept(token)
            if token == rig.END:
                break


def one_survivor(on: Rig) -> None:
    for token in (0, 100, rig.SMALL - 1):
        row = torch.full((rig.SMALL,), -math.inf)
        row[token] = 1.5
        with _case("One candidate"):
            _reply(on, row.expand(4, -1))
    # After a cut, a candidate's index is no longer its id.
    with _case("After a cut to a few tokens"):
        rows = rig.ordinary(8)
        _reply(on, rows.masked_fill(rows < rows.topk(3).values[:, -1:], -math.inf))


def ties(on: Rig) -> None:
    two_best = rig.ordinary(4)
    two_best[:, [100, 101]] = 30
    for case, rows in {"All equal": torch.zeros(4, rig.SMALL), "Two best": two_best}.items():
        with _case(case):
            _reply(on, rows)


def extreme_logits(on: Rig) -> None:
    rows = rig.ordinary(4)
    certain = rows.clone()
    certain[:, 100] = 500
    cases = {
        "One certain token": certain,
        "Logits near 10,000": rows + 1e4,
        "Logits near -10,000": rows - 1e4,
        "Logits a million apart": rows * 1e6,
        "Logits a millionth apart": rows * 1e-6,
    }
    for case, logits in cases.items():
        with _case(case):
            _reply(on, logits)


def parameter_bounds(on: Rig) -> str:
    step = on.step
    tried = 0
    for parameter in parameters_of(type(step)):
        for value in limits(type(step), parameter.name):
            try:
                at_limit = with_values(step, {parameter.name: value})
            except PipelineError:
                continue
            tried += 1
            case = f"With {parameter.name}={show_value(value)}, which its Field allows"
            with _case(case, may_refuse=True):
                _reply(Rig(at_limit, on.file), rig.ordinary(6))
    return f"{tried} values tried"


def time_per_token(on: Rig) -> str:
    rows = rig.ordinary(5, size=rig.LARGE)
    search = on.search(rows)
    times = []
    with contextlib.suppress(DeadEndError):
        while search.live and len(times) < len(rows):
            began = time.perf_counter()
            rig.advance(search, rows)
            times.append((time.perf_counter() - began) / search.size)
    if not times:
        return "not measured, since it allowed no token"
    # The best, since a busy machine and a cache that is being filled only ever add time.
    measured = f"{min(times) * 1000:,.1f} ms on {rig.LARGE:,} candidates, with the draw"
    if min(times) > _TOO_SLOW_SECONDS:
        raise BrokenContractError(
            f"{measured}, which holds up every channel. Use tensor operations in place of loops, "
            "and do what you can once, in prepare()."
        )
    return measured + ("; it is quicker after a cut" if min(times) > _SLOW_SECONDS else "")


def _reply(on: Rig, rows: Tensor) -> None:
    list(on.rounds(rows))


@contextlib.contextmanager
def _case(name: str, may_refuse: bool = False) -> Iterator[None]:
    try:
        yield
    except StepError as error:
        # On such logits or values, a sound rewinder too may find no way on.
        gave_up = "found no way past" in str(error)
        if not (gave_up or (may_refuse and "cannot start:" in str(error))):
            raise BrokenContractError(f"{name}: {error}") from error
