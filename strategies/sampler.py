"""Runs a pipeline's steps for one reply."""

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import cast

import torch
from torch import Tensor

from .candidates import Candidates, finite, is_subset, snapshot, whole_vocabulary
from .context import Context, Progress
from .errors import PLUGIN_FAULTS, StepError, describe_fault
from .step import Picker, Step, from_values, values_of
from .vocabulary import Vocabulary

# Told a step's name as it starts and None as it ends, so that a hang can be blamed on it.
StepWatcher = Callable[[str | None], None]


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
    ) -> None:
        self._progress = Progress(prompt, seed, vocabulary)
        self._watcher = watcher
        self._steps = [self._prepared(step, index) for index, step in enumerate(steps)]

    def probabilities(self, logits: Tensor) -> Tensor:
        """What the picker would draw from, as a tensor of the same length as `logits`."""
        candidates, _, _ = self._narrow(logits)
        dense = torch.zeros(len(logits)).index_put_((candidates.ids,), candidates.probs)
        return dense.to(logits.device)

    def sample(self, logits: Tensor) -> int:
        """Choose the next token and accept it."""
        token, _ = self.draw(logits)
        self.accept(token)
        return token

    def accept(self, token: int) -> None:
        """Record a token as part of the reply."""
        token = operator.index(token)
        self._progress.append(token)
        for index, step in enumerate(self._steps):
            with self._running(step):
                step.accept(token, Context(self._progress, index))

    @property
    def learns(self) -> bool:
        """Whether a step's state may depend on more than which tokens were chosen."""
        kinds = [type(step) for step in self._steps]
        own_pick = cast(type[Picker], kinds[-1]).pick is not Picker.pick
        return own_pick or any(kind.accept is not Step.accept for kind in kinds)

    def draw(self, logits: Tensor, keep_stages: bool = False) -> tuple[int, list[Candidates]]:
        """The picker's token, not yet accepted, and the candidates before and after each step."""
        candidates, context, stages = self._narrow(logits, keep_stages)
        picker = cast(Picker, self._steps[-1])
        with self._running(picker):
            picked = picker.pick(candidates, context)
        return _checked_pick(picker, picked, candidates), stages

    def _prepared(self, template: Step, index: int) -> Step:
        with self._running(template):
            # model_copy() would share the private attributes, which hold a reply's state.
            step = from_values(type(template), values_of(template))
            try:
                step.prepare(Context(self._progress, index))
            except ValueError as refusal:
                raise StepError(step.name, f"cannot start: {refusal}") from None
        return step

    def _narrow(
        self, logits: Tensor, keep_stages: bool = False
    ) -> tuple[Candidates, Context, list[Candidates]]:
        """The candidates that reach the pick, the picker's context, and the stages if asked for."""
        candidates = _initial(logits)
        self._progress.logit_count = len(logits)
        contexts = [Context(self._progress, index) for index in range(len(self._steps))]
        stages = [snapshot(candidates)] if keep_stages else []
        for step, context in zip(self._steps, contexts, strict=True):
            with self._running(step):
                result = step.apply(candidates, context)
            candidates = _checked_result(step, result, candidates)
            if keep_stages:
                stages.append(snapshot(candidates))
        return candidates, contexts[-1], stages

    @contextmanager
    def _running(self, step: Step) -> Iterator[None]:
        self._watcher(step.name)
        try:
            yield
        except StepError:
            raise
        except PLUGIN_FAULTS as fault:
            raise StepError(step.name, f"failed: {describe_fault(fault)}") from fault
        finally:
            self._watcher(None)


def _initial(logits: Tensor) -> Candidates:
    if logits.ndim != 1 or not len(logits):
        raise LogitsError(f"Expected one logit per token, not the shape {list(logits.shape)}.")
    # A copy, because a step may write into its logits.
    own = logits.detach().to("cpu", torch.float32, copy=True)
    try:
        return finite(whole_vocabulary(own), fallback=None)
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
        return finite(result, fallback=given)
    except ValueError as problem:
        raise StepError(step.name, f"returned {problem}.") from None


def _checked_pick(picker: Picker, picked: int, candidates: Candidates) -> int:
    try:
        token = operator.index(picked)
        alive = token in candidates
    except (TypeError, ValueError, RuntimeError):
        raise StepError(picker.name, f"picked {picked!r:.40} instead of a token id.") from None
    if not alive:
        raise StepError(picker.name, f"picked the id {token}, which was not a candidate.")
    return token
