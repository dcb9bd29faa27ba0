"""Checks that a step's state follows rewinds and forks, and names the state that does not."""

import contextlib
import copy
import inspect
import sys
from collections import deque
from collections.abc import Callable
from typing import Any

from torch import Tensor

from ..errors import DeadEndError
from ..route import Route
from ..sampler import Sampler
from ..step import Step
from . import rig
from .rig import BrokenContractError, Rig

_TOKENS, _DETOUR_TOKENS = 12, 3
_CONTAINERS = (list, dict, set, deque, Tensor, int, float, str, tuple, frozenset)
# Does something before a token that must leave no trace, and returns the sampler that goes on.
_Disturbance = Callable[[Sampler], Sampler]


def under_rewinds(on: Rig) -> None:
    def go_astray_and_back(sampler: Sampler) -> Sampler:
        position = len(sampler.progress.reply)
        sampler.save(position)
        _go_astray(sampler)
        if len(sampler.progress.reply) > position:
            # In no step's name, so that no token is forbidden afterwards.
            sampler.rewind("", position)
        return sampler

    _compare_with_fresh_run(on, go_astray_and_back, "After a rewind")


def under_forks(on: Rig) -> None:
    def send_one_astray(sampler: Sampler) -> Sampler:
        twin = sampler.fork()
        kept, other = (sampler, twin) if len(sampler.progress.reply) % 2 else (twin, sampler)
        _go_astray(other)
        return kept

    _compare_with_fresh_run(on, send_one_astray, "Beside a fork")


def shared_values(kind: type[Step]) -> dict[str, str]:
    """The plain data in the step's classes and module, to tell shared state from randomness."""
    owners = [*kind.__mro__[: kind.__mro__.index(Step)], sys.modules.get(kind.__module__, object)]
    return {
        name: repr(value)
        for owner in owners
        for name, value in vars(owner).items()
        if isinstance(value, _CONTAINERS) and not name.startswith("__")
    }


def changed(before: dict[str, str], after: dict[str, str]) -> list[str]:
    return [name for name in after if before.get(name) != after[name]]


def _compare_with_fresh_run(on: Rig, disturb: _Disturbance, case: str) -> None:
    disturbed, route = _walk(on.start(), disturb)
    fresh = on.start()
    # Along the same route, context.rng gives the same numbers.
    fresh.progress.follow(route)
    expected, _ = _walk(fresh, lambda sampler: sampler)
    if disturbed != expected:
        raise BrokenContractError(
            f"{case}, it answered otherwise than in a fresh run. {_blame(on)}"
        )


def _walk(sampler: Sampler, disturb: _Disturbance) -> tuple[list[object], Route]:
    """All that the step answers at each token of a reply, and the reply's route."""
    answers: list[object] = []
    with contextlib.suppress(DeadEndError):
        for row in rig.ordinary(_TOKENS):
            sampler = disturb(sampler)
            answers.append(_next_token(sampler, row))
            if sampler.progress.reply[-1] == rig.END:
                break
    return answers, sampler.progress.route


def _go_astray(sampler: Sampler) -> None:
    with contextlib.suppress(DeadEndError):
        for row in rig.ordinary(_DETOUR_TOKENS, seed=2 + len(sampler.progress.reply)):
            _next_token(sampler, row)
            if sampler.progress.reply[-1] == rig.END:
                break


def _next_token(sampler: Sampler, row: Tensor) -> object:
    """Draw a token, and return all that the step answered. Its own rewinds are only noted."""
    forced = sampler.forced()
    candidates = rig.narrowed(sampler, row)
    token = sampler.pick(candidates)
    sampler.accept(token)
    return forced, rig.distribution(candidates), token, sampler.review(), sampler.unsatisfied()


def _blame(on: Rig) -> str:
    """Which state a copy of the step would share with it, and what to do about that."""
    sampler = on.start()
    step = sampler.steps[0]
    shared_before = shared_values(type(step))
    _walk(sampler, lambda sampler: sampler)
    if names := changed(shared_before, shared_values(type(step))):
        return f"{', '.join(names)} is in the class or the module. Use a private attribute."
    if names := [name for name, value in _attributes(step).items() if not _can_copy(value)]:
        return f"{', '.join(names)} cannot be copied, so it is shared. Keep state in plain data."
    return "Keep state in private attributes that deepcopy can copy, and change it in accept()."


def _attributes(step: Step) -> dict[str, Any]:
    return vars(step) | (step.__pydantic_private__ or {})


def _can_copy(value: object) -> bool:
    try:
        copy.deepcopy(value)
    except TypeError:
        return False
    # deepcopy returns a function itself, with whatever it has closed over.
    return not (inspect.isfunction(value) and value.__closure__)
