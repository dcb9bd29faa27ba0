"""The checks. Each raises if the step fails it. The sampler itself checks what a step returns."""

import contextlib
import math
import sys
import time
from collections import deque
from collections.abc import Iterator

import torch
from torch import Tensor

from ..errors import PipelineError, StepError
from ..pipeline.parameters import parameters_of, show_value, with_values
from ..step import Step
from . import rig
from .rig import BrokenContractError
from .values import limits

_TOKENS = 24
_SLOW_SECONDS, _TOO_SLOW_SECONDS = 0.02, 0.2
_CONTAINERS = (list, dict, set, deque, Tensor, int, float, str, tuple, frozenset)


class Repeats:
    """One reply, made three times: twice alone, and once beside another."""

    def __init__(self, step: Step) -> None:
        self._step = step
        self.has_run = False

    def run(self) -> None:
        rows = rig.ordinary(_TOKENS)
        before = _shared_values(type(self._step))
        self._first, self._second = (_reply(self._step, rows) for _ in range(2))
        after = _shared_values(type(self._step))
        self._changed = [name for name in after if before.get(name) != after[name]]
        own = rig.draws(rig.start(self._step), rows)
        other = rig.draws(rig.start(self._step, seed=2), rig.ordinary(_TOKENS, seed=2))
        self._beside = [draw for _, draw in zip(other, own, strict=True)]
        self.has_run = True

    def check_seed(self) -> None:
        if self._first != self._second and not self._changed:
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


def asked_twice(step: Step) -> None:
    plain, asking = rig.start(step), rig.start(step)
    for row in rig.ordinary(_TOKENS):
        expected = plain.probabilities(row)
        first, second = asking.probabilities(row), asking.probabilities(row)
        # Where even the first answers differ, the fault is one that another check names.
        if torch.equal(expected, first) and not torch.equal(first, second):
            raise BrokenContractError(
                "A second apply() for one token gave another answer. Change state in accept()."
            )
        for sampler in (plain, asking):
            sampler.accept(int(expected.argmax()))


def one_survivor(step: Step) -> None:
    for token in (0, 100, rig.SMALL - 1):
        row = torch.full((rig.SMALL,), -math.inf)
        row[token] = 1.5
        _reply(step, row.expand(4, -1))
    # After a cut, a candidate's index is no longer its id.
    with _case("After a cut to a few tokens"):
        rows = rig.ordinary(8)
        _reply(step, rows.masked_fill(rows < rows.topk(3).values[:, -1:], -math.inf))


def ties(step: Step) -> None:
    two_best = rig.ordinary(4)
    two_best[:, [100, 101]] = 30
    for case, rows in {"All equal": torch.zeros(4, rig.SMALL), "Two best": two_best}.items():
        with _case(case):
            _reply(step, rows)


def extreme_logits(step: Step) -> None:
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
            _reply(step, logits)


def parameter_bounds(step: Step) -> str:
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
                _reply(at_limit, rig.ordinary(6))
    return f"{tried} values tried"


def time_per_token(step: Step) -> str:
    sampler = rig.start(step, size=rig.LARGE)
    times = []
    for row in rig.ordinary(5, size=rig.LARGE):
        began = time.perf_counter()
        sampler.sample(row)
        times.append(time.perf_counter() - began)
    # The best, since a busy machine and a cache that is being filled only ever add time.
    measured = f"{min(times) * 1000:,.1f} ms on {rig.LARGE:,} candidates, with the draw"
    if min(times) > _TOO_SLOW_SECONDS:
        raise BrokenContractError(
            f"{measured}, which holds up every channel. Use tensor operations in place of loops, "
            "and do what you can once, in prepare()."
        )
    return measured + ("; it is quicker after a cut" if min(times) > _SLOW_SECONDS else "")


def _reply(step: Step, rows: Tensor) -> rig.Draws:
    return list(rig.draws(rig.start(step), rows))


@contextlib.contextmanager
def _case(name: str, may_refuse: bool = False) -> Iterator[None]:
    try:
        yield
    except StepError as error:
        if not (may_refuse and "cannot start:" in str(error)):
            raise BrokenContractError(f"{name}: {error}") from error


def _shared_values(kind: type[Step]) -> dict[str, str]:
    """The plain data in the step's classes and module, to tell shared state from randomness."""
    owners = [*kind.__mro__[: kind.__mro__.index(Step)], sys.modules.get(kind.__module__, object)]
    return {
        name: repr(value)
        for owner in owners
        for name, value in vars(owner).items()
        if isinstance(value, _CONTAINERS) and not name.startswith("__")
    }
