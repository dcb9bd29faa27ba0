"""Runs a pipeline's steps for one reply."""

import contextlib
import copy
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self, TypeVar, cast

import torch
from torch import Tensor

from ..config.language import tr
from .candidates import Candidates, finite, forget_origin, is_subset, snapshot, whole_vocabulary
from .context import Context
from .errors import DeadEndError, StepError, describe_fault, raise_if_interrupt
from .primitives import Constraint, Hold, Rewind, Rewinder
from .progress import Progress, Setup
from .step import Picker, Step, from_values, values_of
from .vocabulary import Vocabulary

# Told a step's name as it starts and None as it ends, so that a hang can be blamed on it.
StepWatcher = Callable[[str | None], None]
_Kind = TypeVar("_Kind", bound=Step)


class LogitsError(ValueError):
    """The logits given to the sampler cannot be sampled from."""


class Sampler:
    """Turns logits into the tokens of one reply. Make one with `Pipeline.start`."""

    def __init__(
        self,
        steps: Sequence[Step],
        prompt: Iterable[int],
        seed: int,
        vocabulary: Vocabulary,
        watcher: StepWatcher = lambda name: None,
        setup: Setup | None = None,
    ) -> None:
        self.progress = Progress(prompt, seed, vocabulary, setup or Setup())
        self._watcher = watcher
        self.steps = [self._prepared(step, index) for index, step in enumerate(steps)]
        self._picker = next(at for at, step in enumerate(steps) if isinstance(step, Picker))
        self.rewinds = any(isinstance(step, Rewinder) for step in steps)
        self._has_constraints = any(isinstance(step, Constraint) for step in steps)
        self._contexts: list[Context] = []
        # The steps as they were at each position to which the reply may go back.
        self._saved = {0: self._copied(self.steps)} if self.rewinds else {}
        # What each constraint left of the last logits, after its name.
        self._allowed: list[tuple[str, Candidates]] = []

    def probabilities(self, logits: Tensor) -> Tensor:
        """What the picker would draw from, as a tensor of the same length as `logits`."""
        candidates = self.narrow([logits])[-1]
        dense = torch.zeros(len(logits)).index_put_((candidates.ids,), candidates.probs)
        return dense.to(logits.device)

    def sample(self, logits: Tensor) -> int:
        """Choose the next token and accept it."""
        token, _ = self.draw(logits)
        self.accept(token)
        return token

    def accept(self, token: int) -> None:
        """Record a token as part of the reply."""
        token, position = operator.index(token), len(self.progress.reply)
        self.progress.append(token)
        for index, step in enumerate(self.steps):
            if type(step).accept is Step.accept:
                continue
            with self.running(step):
                step.accept(token, Context(self.progress, index, position))

    @property
    def learns(self) -> bool:
        """Whether a step may need the logits even of tokens that are not drawn."""
        return any(_learns(step) or isinstance(step, Constraint | Rewinder) for step in self.steps)

    @property
    def learning_steps(self) -> int:
        """How many steps must see a given token's logits: all up to the last one that learns."""
        return max((at + 1 for at, step in enumerate(self.steps) if _learns(step)), default=0)

    def follow(self, token: int, logits: Sequence[Tensor], count: int) -> None:
        """Accept a token that stays. The first `count` steps run, for what they learn from it."""
        if count:
            candidates = self.narrow(logits, count=count)[-1]
            if count > self._picker and _has_own_pick(self.steps[self._picker]):
                self.pick(candidates)
            self.require_allowed(token)
        self.accept(token)
        if self.rewinds:
            self.review()

    def draw(self, logits: Tensor, keep_stages: bool = False) -> tuple[int, list[Candidates]]:
        """The picker's token, not yet accepted, and what `narrow` returned."""
        stages = self.narrow([logits], keep_stages)
        return self.pick(stages[-1]), stages

    def narrow(
        self, logits: Sequence[Tensor], keep_stages: bool = False, count: int | None = None
    ) -> list[Candidates]:
        """The candidates before the first step and after each, or just those after the last.

        `logits` are the model's for the reply's own context, and then for each companion.
        """
        candidates = _initial(logits[0])
        self.progress.use_logits(logits)
        self._allowed = []
        self._contexts = [self.context(index) for index in range(len(self.steps))]
        stages = [snapshot(candidates)] if keep_stages else []
        for step, context in zip(self.steps[:count], self._contexts, strict=False):
            if self.rewinds and isinstance(step, Rewinder):
                candidates = self._without_rejected(step, candidates)
            with self.running(step):
                result = step.apply(candidates, context)
            candidates = _checked_result(step, result, candidates)
            if self._has_constraints and isinstance(step, Constraint):
                self._allowed.append((step.name, candidates))
            if keep_stages:
                stages.append(snapshot(candidates))
        return stages or [candidates]

    def pick(self, candidates: Candidates) -> int:
        """The picker's token among what `narrow` has just left."""
        picker = cast(Picker, self.steps[self._picker])
        with self.running(picker):
            picked = picker.pick(candidates, self._contexts[self._picker])
        return checked_pick(picker, picked, candidates)

    def require_allowed(self, token: int) -> None:
        """Refuse a token that was not drawn, if a constraint has just removed it."""
        for name, allowed in self._allowed:
            if token not in allowed:
                raise StepError(
                    name,
                    tr(
                        "does not allow that as token {number}.",
                        number=len(self.progress.reply) + 1,
                    ),
                )

    def forced(self) -> Sequence[int]:
        """The run of tokens that a constraint expects next."""
        for index, step in self._each(Constraint):
            with self.running(step):
                if tokens := list(map(operator.index, step.forced(self.context(index)))):
                    return tokens
        return ()

    def unsatisfied(self) -> list[str]:
        """The names of the constraints under which the reply so far is not valid."""
        names = []
        for index, step in self._each(Constraint):
            with self.running(step):
                if not step.is_satisfied(self.context(index)):
                    names.append(step.name)
        return names

    def review(self) -> tuple[Rewind | Hold, str]:
        """The strictest of the rewinders' verdicts on the last token, and who gave it."""
        length = len(self.progress.reply)
        verdicts: list[tuple[Rewind | Hold, str]] = [(Hold(length), "")]
        for index, step in self._each(Rewinder):
            with self.running(step):
                verdict = step.review(Context(self.progress, index, length - 1))
            if verdict is not None:
                verdicts.append((_checked_verdict(step, verdict, length), step.name))
        return min(verdicts, key=lambda pair: (isinstance(pair[0], Hold), pair[0].position))

    def save(self, final: int) -> None:
        """Keep the steps' state at this position, and forget it at those before `final`."""
        self._saved = {at: steps for at, steps in self._saved.items() if at >= final}
        self._saved[len(self.progress.reply)] = self._copied(self.steps)

    def rewind(self, step: str, position: int) -> None:
        """Put the reply and every step back to a position that was saved."""
        self.progress.take_back(step, position)
        self.steps = self._copied(self._saved[position])

    def fork(self) -> Self:
        """An independent sampler in the same state."""
        twin = copy.copy(self)
        twin.progress = self.progress.fork()
        twin.steps = twin._copied(self.steps)
        return twin

    def context(self, index: int) -> Context:
        """The context of the step at an index, for the next token."""
        return Context(self.progress, index, len(self.progress.reply))

    def running(self, step: Step) -> "_Running":
        """Blames whatever goes wrong in the block on the step."""
        return _Running(step.name, self._watcher)

    def _prepared(self, template: Step, index: int) -> Step:
        with self.running(template):
            # model_copy() would share the private attributes, which hold a reply's state.
            step = from_values(type(template), values_of(template))
            try:
                step.prepare(Context(self.progress, index))
            except ValueError as refusal:
                raise StepError(step.name, tr("cannot start: {refusal}", refusal=refusal)) from None
        return step

    def _each(self, kind: type[_Kind]) -> list[tuple[int, _Kind]]:
        return [(index, step) for index, step in enumerate(self.steps) if isinstance(step, kind)]

    def _without_rejected(self, step: Step, candidates: Candidates) -> Candidates:
        rejected = self.progress.rejected(step.name)
        if len(candidates.locate(rejected)[0]) == len(candidates):
            raise DeadEndError(step.name, len(self.progress.reply))
        return candidates.without(rejected)

    def _copied(self, steps: Sequence[Step]) -> list[Step]:
        """A copy of each step. Even one that has no state yet may get some at a later token."""
        copies = []
        for step in steps:
            with self.running(step):
                copies.append(_copy_of(step, self.progress))
        return copies


class _Running:
    """The time in which a step runs. It is a class, since a generator takes three times as long."""

    def __init__(self, step: str, watcher: StepWatcher) -> None:
        self._step = step
        self._watcher = watcher

    def __enter__(self) -> None:
        self._watcher(self._step)

    def __exit__(self, kind: object, fault: BaseException | None, traceback: object) -> None:
        try:
            if fault is not None and not isinstance(fault, StepError):
                raise_if_interrupt(fault)
                raise StepError(
                    self._step, tr("failed: {fault}", fault=describe_fault(fault))
                ) from fault
        finally:
            self._watcher(None)


def _learns(step: Step) -> bool:
    """Whether the step is told of a token, or can look at it, after `apply`."""
    attributes = (step.__pydantic_private__ or {}).values()
    holds_context = any(isinstance(value, Context) for value in attributes)
    return type(step).accept is not Step.accept or _has_own_pick(step) or holds_context


def _has_own_pick(step: Step) -> bool:
    return isinstance(step, Picker) and type(step).pick is not Picker.pick


def _copy_of(step: Step, progress: Progress) -> Step:
    twin = copy.copy(step)
    memo: dict[Any, Any] = {Progress: progress, id(step): twin}
    for attributes in (vars(twin), twin.__pydantic_private__ or {}):
        for name in attributes.keys() - type(step).model_fields.keys():
            # What cannot be copied, such as a lock or an open file, is shared.
            with contextlib.suppress(TypeError):
                attributes[name] = copy.deepcopy(attributes[name], memo)
    return twin


def _initial(logits: Tensor) -> Candidates:
    if logits.ndim != 1 or not logits.numel():
        raise LogitsError(f"Expected one logit per token, not the shape {list(logits.shape)}.")
    try:
        return finite(whole_vocabulary(logits), fallback=None)
    except ValueError as problem:
        raise LogitsError(f"The model gave {problem}.") from None


def _checked_result(step: Step, result: object, given: Candidates) -> Candidates:
    if not isinstance(result, Candidates):
        kind = "nothing" if result is None else f"a {type(result).__name__}"
        raise StepError(step.name, f"returned {kind} instead of Candidates.")
    if not len(result):
        raise StepError(step.name, "returned no candidates.")
    if not is_subset(result, given):
        raise StepError(step.name, "returned ids that were not candidates, or one id twice.")
    try:
        return forget_origin(finite(result, fallback=given))
    except ValueError as problem:
        raise StepError(step.name, f"returned {problem}.") from None


def checked_pick(picker: Picker, picked: int, candidates: Candidates) -> int:
    """The token that a picker named, or a StepError if it is no candidate."""
    try:
        token = operator.index(picked)
        alive = token in candidates
    except (TypeError, ValueError, RuntimeError):
        raise StepError(picker.name, f"picked {picked!r:.40} instead of a token id.") from None
    if not alive:
        raise StepError(picker.name, f"picked the id {token}, which was not a candidate.")
    return token


def _checked_verdict(step: Step, verdict: object, length: int) -> Rewind | Hold:
    if not isinstance(verdict, Rewind | Hold) or not hasattr(verdict.position, "__index__"):
        raise StepError(step.name, f"returned {verdict!r:.40} instead of Rewind, Hold or None.")
    if isinstance(verdict, Rewind) and verdict.position >= length:
        raise StepError(step.name, f"returned {verdict}, in a reply of {length} tokens.")
    return type(verdict)(operator.index(verdict.position))
