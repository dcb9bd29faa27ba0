"""The tokens that are still alive, and their logits."""

import math
from collections.abc import Callable, Sequence

import numpy
import torch
from numpy import ndarray
from torch import Tensor

from .ranking import top_indices

_FLOAT32_MAX = torch.finfo(torch.float32).max
_FLOAT32_TINY = torch.finfo(torch.float32).tiny
# A bound that is known leaves this much room for rounding.
_SAFE_BOUND = _FLOAT32_MAX / 2


class Candidates:
    """Aligned 1-D tensors of token ids and float32 logits.

    Removing a token shortens the tensors, so later steps work on 50 numbers instead of 150,000
    and never meet `-inf`.
    """

    # Privately they are NumPy arrays, whose calls cost a fifth of torch's.
    # Ids ascend. So a tie goes to the lower id, and an id is found by bisection.
    # `_ids` is None while the whole vocabulary is alive, which saves building and searching it.
    _ids: ndarray | None
    _values: ndarray
    _parent: "Candidates | None"
    # The same memory as `_values`, once a step has it, and so may write into it at any time.
    _tensor: Tensor | None = None
    # No logit is further from 0 than this, which saves looking through them after every step.
    # It is infinite if that is not known.
    _bound = math.inf

    def __init__(self, ids: Tensor, logits: Tensor) -> None:
        if ids.ndim != 1 or ids.shape != logits.shape or ids.is_floating_point():
            raise ValueError("ids and logits must be 1-D tensors of one length, with integer ids")
        ascending, order = ids.cpu().long().sort()
        self._ids = ascending.numpy()
        self._values = logits.detach().cpu().float()[order].numpy()
        self._parent = None

    @classmethod
    def _of(
        cls, ids: ndarray | None, values: ndarray, parent: "Candidates | None", bound: float
    ) -> "Candidates":
        made = cls.__new__(cls)
        made._ids, made._values, made._parent, made._bound = ids, values, parent, bound
        return made

    @property
    def ids(self) -> Tensor:
        # A copy, so that no step can disturb the order.
        return torch.arange(len(self)) if self._ids is None else torch.from_numpy(self._ids.copy())

    @property
    def logits(self) -> Tensor:
        if self._tensor is None:
            self._tensor, self._bound = torch.from_numpy(self._values), math.inf
        return self._tensor

    @property
    def probs(self) -> Tensor:
        """The softmax over these candidates alone."""
        return torch.from_numpy(self._values).softmax(0)

    def __len__(self) -> int:
        return len(self._values)

    def __deepcopy__(self, memo: object) -> "Candidates":
        # Without the chain of earlier candidates, each of which may hold the whole vocabulary.
        return snapshot(self)

    def __repr__(self) -> str:
        return f"Candidates(ids={self.ids}, logits={self.logits})"

    def keep(self, mask: Tensor) -> "Candidates":
        """The candidates where `mask` is true. An empty mask keeps the most likely one."""
        mask = torch.as_tensor(mask)
        if mask.dtype != torch.bool or mask.shape != self._values.shape:
            raise ValueError(f"keep() needs {len(self)} booleans, one for each candidate")
        (indices,) = mask.numpy().nonzero()
        return self._take(indices) if len(indices) else self.top(1)

    def with_logits(self, logits: Tensor) -> "Candidates":
        """The same tokens with new logits. A token given `-inf` is gone before the next step."""
        logits = torch.as_tensor(logits, dtype=torch.float32, device="cpu").detach()
        if logits.shape != self._values.shape:
            raise ValueError(f"with_logits() needs {len(self)} logits, one for each candidate")
        made = self._of(self._ids, logits.numpy(), self, math.inf)
        made._tensor = logits
        return made

    def divided_by(self, divisor: float) -> "Candidates":
        """Each logit divided by a number above 0. If the best would overflow, it alone is kept."""
        if not divisor >= _FLOAT32_TINY:
            raise ValueError("divided_by() needs a number above 0")
        values, divisor = self._values, float(divisor)
        if self._bound < divisor * _SAFE_BOUND:
            return self._of(self._ids, values / divisor, self, self._bound / divisor)
        # Where the top logit would overflow, the others' share rounds to nothing anyway.
        if abs(float(values.max())) > divisor * _SAFE_BOUND:
            return self.top(1)
        with numpy.errstate(over="ignore"):
            return self._of(self._ids, values / divisor, self, math.inf)

    def change_logits(
        self, tokens: Tensor | Sequence[int], change: Callable[[ndarray], ndarray]
    ) -> "Candidates":
        """Replace the logits of `tokens` by what `change` makes of them, as a NumPy array."""
        indices, _ = self._find(tokens)
        if not len(indices):
            return self
        with numpy.errstate(over="ignore"):
            changed = change(self._values.take(indices))
        if not (bound := _extreme(changed)) <= _SAFE_BOUND:
            changed, bound = changed.clip(-_FLOAT32_MAX, _FLOAT32_MAX), math.inf
        values = self._values.copy()
        values[indices] = changed
        return self._of(self._ids, values, self, max(self._bound, bound))

    def exact_probs(self) -> ndarray:
        """`probs` in float64, as a NumPy array."""
        values = self._values
        weights = numpy.exp(numpy.subtract(values, values[values.argmax()], dtype=float))
        return weights / weights.sum()

    def id_at(self, index: int) -> int:
        """`ids[index]`, without building `ids`."""
        return index if self._ids is None else int(self._ids[index])

    def top(self, count: int) -> "Candidates":
        """The `count` most likely, and at least one. A tie goes to the lower id."""
        return self if count >= len(self) else self._take(top_indices(self._values, int(count)))

    def locate(self, tokens: Tensor | Sequence[int]) -> tuple[Tensor, Tensor]:
        """The indices of those `tokens` that are alive, and a mask of which they are."""
        indices, alive = self._find(tokens)
        return torch.from_numpy(indices), torch.from_numpy(alive)

    def __contains__(self, token: int) -> bool:
        return 0 <= token < len(self) if self._ids is None else token in self._ids

    def without(self, tokens: Tensor | Sequence[int]) -> "Candidates":
        """The candidates other than `tokens`. If that would be none, the most likely one."""
        indices, _ = self.locate(tokens)
        if not len(indices):
            return self
        return self.keep(torch.ones(len(self), dtype=torch.bool).index_fill_(0, indices, False))

    def add_to_logits(self, tokens: Tensor | Sequence[int], amounts: Tensor) -> "Candidates":
        """Add each amount to its token's logit. Amounts for a repeated token add up."""
        indices, alive = self.locate(tokens)
        logits = torch.from_numpy(self._values).index_add(0, indices, amounts[alive].float())
        logits[indices] = _within_float32(logits[indices])
        return self.with_logits(logits)

    def _take(self, indices: ndarray) -> "Candidates":
        ids = indices if self._ids is None else self._ids[indices]
        return self._of(ids, self._values[indices], self, self._bound)

    def _find(self, tokens: Tensor | Sequence[int]) -> tuple[ndarray, ndarray]:
        listed = tokens.numpy() if isinstance(tokens, Tensor) else tokens
        indices = wanted = numpy.asarray(listed, dtype=numpy.int64)
        if self._ids is None:
            # Read as unsigned, a negative id is too large.
            alive = wanted.view(numpy.uint64) < len(self)
        else:
            indices = numpy.minimum(self._ids.searchsorted(wanted), len(self) - 1)
            alive = self._ids[indices] == wanted
        return indices[alive], alive


# The functions below are for the sampler, and are no part of the plugin API.


def whole_vocabulary(logits: Tensor) -> Candidates:
    """One candidate for each logit, with its index as its id."""
    # A copy, because a step may write into its logits.
    widened = logits if logits.dtype is torch.float32 else logits.float()
    return Candidates._of(None, widened.numpy(force=True).copy(), None, math.inf)


def snapshot(candidates: Candidates) -> Candidates:
    """A copy that stays as it is when a step writes into the original's logits."""
    return Candidates._of(candidates._ids, candidates._values.copy(), None, candidates._bound)


def forget_origin(candidates: Candidates) -> Candidates:
    """Let go of those that they came from, so that the next step reuses memory that is cached."""
    candidates._parent = None
    return candidates


def is_subset(part: Candidates, whole: Candidates) -> bool:
    """Whether every id of `part` is in `whole`, and none is there twice."""
    ancestor = part
    while ancestor is not None and ancestor is not whole:
        ancestor = ancestor._parent
    if ancestor is whole:
        return True
    ids = part.ids
    return bool(whole.locate(ids)[1].all() and (ids.diff() > 0).all())


def finite(candidates: Candidates, fallback: Candidates | None) -> Candidates:
    """The candidates whose logit is not `-inf`. If there is none, the best of `fallback`."""
    if candidates._bound < math.inf:
        return candidates
    if (extreme := _extreme(candidates._values)) < math.inf:
        if candidates._tensor is None:
            candidates._bound = extreme
        return candidates
    highest = float(candidates.logits.max())
    if math.isnan(highest) or highest == math.inf:
        raise ValueError("logits that are NaN or +inf")
    if highest > -math.inf:
        return candidates.keep(candidates.logits > -math.inf)
    if fallback is None:
        raise ValueError("logits that are all -inf")
    best = fallback.top(1)
    return best.with_logits(_within_float32(best.logits))


def _extreme(values: ndarray) -> float:
    """The furthest that a value is from 0, or NaN if one is NaN."""
    # Quicker than max() and min(), most of all for few values.
    return max(values.item(values.argmax()), -values.item(values.argmin()))


def _within_float32(logits: Tensor) -> Tensor:
    """Clamp what overflowed, so that extreme but finite input stays finite."""
    return logits.clamp(-_FLOAT32_MAX, _FLOAT32_MAX).float()
