"""The tokens that are still alive, and their logits."""

import math
from collections.abc import Sequence

import numpy
import torch
from torch import Tensor

_FLOAT32_MAX = torch.finfo(torch.float32).max
_TABLE_ROWS = 32


class Candidates:
    """Aligned 1-D tensors of token ids and float32 logits.

    Removing a token shortens the tensors, so later steps work on 50 numbers instead of 150,000
    and never meet `-inf`.
    """

    # Privately, ids ascend. So a tie goes to the lower id, and an id is found by bisection.
    # `_ids` is None while the whole vocabulary is alive, which saves building and searching it.
    # The methods that run for every token use numpy, whose calls cost a fifth of torch's.
    _ids: Tensor | None
    _parent: "Candidates | None"

    def __init__(self, ids: Tensor, logits: Tensor) -> None:
        if ids.ndim != 1 or ids.shape != logits.shape or ids.is_floating_point():
            raise ValueError("ids and logits must be 1-D tensors of one length, with integer ids")
        self._ids, order = ids.cpu().long().sort()
        self._logits = logits.detach().cpu().float()[order]
        self._parent = None

    @classmethod
    def _of(cls, ids: Tensor | None, logits: Tensor, parent: "Candidates | None") -> "Candidates":
        made = cls.__new__(cls)
        made._ids, made._logits, made._parent = ids, logits, parent
        return made

    @property
    def ids(self) -> Tensor:
        # A copy, so that no step can disturb the order.
        return torch.arange(len(self)) if self._ids is None else self._ids.clone()

    @property
    def logits(self) -> Tensor:
        return self._logits

    @property
    def probs(self) -> Tensor:
        """The softmax over these candidates alone."""
        return self._logits.softmax(0)

    def __len__(self) -> int:
        return self._logits.shape[0]

    def __deepcopy__(self, memo: object) -> "Candidates":
        # Without the chain of earlier candidates, each of which may hold the whole vocabulary.
        return snapshot(self)

    def __repr__(self) -> str:
        return f"Candidates(ids={self.ids}, logits={self._logits})"

    def keep(self, mask: Tensor) -> "Candidates":
        """The candidates where `mask` is true. An empty mask keeps the most likely one."""
        mask = torch.as_tensor(mask)
        if mask.dtype != torch.bool or mask.shape != self._logits.shape:
            raise ValueError(f"keep() needs {len(self)} booleans, one for each candidate")
        indices = mask.nonzero().flatten().numpy()
        return self._take(indices) if len(indices) else self.top(1)

    def with_logits(self, logits: Tensor) -> "Candidates":
        """The same tokens with new logits. A token given `-inf` is gone before the next step."""
        logits = torch.as_tensor(logits, dtype=torch.float32, device="cpu").detach()
        if logits.shape != self._logits.shape:
            raise ValueError(f"with_logits() needs {len(self)} logits, one for each candidate")
        return self._of(self._ids, logits, self)

    def exact_probs(self) -> numpy.ndarray:
        """`probs` in float64, as a NumPy array."""
        logits = self._logits.numpy()
        weights = numpy.exp(numpy.subtract(logits, logits.max(), dtype=float))
        return weights / weights.sum()

    def id_at(self, index: int) -> int:
        """`ids[index]`, without building `ids`."""
        return index if self._ids is None else int(self._ids.numpy()[index])

    def _take(self, indices: numpy.ndarray) -> "Candidates":
        ids = indices if self._ids is None else self._ids.numpy()[indices]
        logits = self._logits.numpy()[indices]
        return self._of(torch.from_numpy(ids), torch.from_numpy(logits), self)

    def top(self, count: int) -> "Candidates":
        """The `count` most likely, and at least one. A tie goes to the lower id."""
        if count >= len(self):
            return self
        logits = self._logits.numpy()
        if count <= 1:
            return self._take(numpy.array([logits.argmax()]))
        indices = _largest(logits, count + 1)
        last_kept, first_dropped = logits[indices[-2:]].tolist()
        if first_dropped < last_kept:
            return self._take(numpy.sort(indices[:-1]))
        above = self._logits > last_kept
        tied = self._logits == last_kept
        return self.keep(above | (tied & (tied.cumsum(0) <= count - above.sum())))

    def locate(self, tokens: Tensor | Sequence[int]) -> tuple[Tensor, Tensor]:
        """The indices of those `tokens` that are alive, and a mask of which they are."""
        indices = wanted = numpy.asarray(tokens, dtype=numpy.int64)
        if self._ids is None:
            alive = (wanted >= 0) & (wanted < len(self))
        else:
            ids = self._ids.numpy()
            indices = numpy.minimum(ids.searchsorted(wanted), len(ids) - 1)
            alive = ids[indices] == wanted
        return torch.from_numpy(indices[alive]), torch.from_numpy(alive)

    def __contains__(self, token: int) -> bool:
        return 0 <= token < len(self) if self._ids is None else token in self._ids.numpy()

    def without(self, tokens: Tensor | Sequence[int]) -> "Candidates":
        """The candidates other than `tokens`. If that would be none, the most likely one."""
        indices, _ = self.locate(tokens)
        if not len(indices):
            return self
        return self.keep(torch.ones(len(self), dtype=torch.bool).index_fill_(0, indices, False))

    def add_to_logits(self, tokens: Tensor | Sequence[int], amounts: Tensor) -> "Candidates":
        """Add each amount to its token's logit. Amounts for a repeated token add up."""
        indices, alive = self.locate(tokens)
        logits = self._logits.index_add(0, indices, amounts[alive].float())
        logits[indices] = _within_float32(logits[indices])
        return self.with_logits(logits)


# The functions below are for the sampler, and are no part of the plugin API.


def whole_vocabulary(logits: Tensor) -> Candidates:
    """One candidate for each logit, with its index as its id."""
    return Candidates._of(None, logits, None)


def snapshot(candidates: Candidates) -> Candidates:
    """A copy that stays as it is when a step writes into the original's logits."""
    return Candidates._of(candidates._ids, candidates.logits.clone(), None)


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
    if numpy.isfinite(candidates.logits.numpy()).all():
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


def _largest(logits: numpy.ndarray, count: int) -> numpy.ndarray:
    """The indices of the `count` largest, the smallest two of them last and in order.

    Laid out as a table, the largest values all lie in the columns with the largest maxima.
    """
    width = len(logits) // _TABLE_ROWS
    if width < 4 * count:
        return (-logits).argpartition((count - 2, count - 1))[:count]
    end = width * _TABLE_ROWS
    columns = logits[:end].reshape(_TABLE_ROWS, width).max(0).argpartition(-count)[-count:]
    in_columns = numpy.arange(0, end, width)[:, None] + columns
    indices = numpy.concatenate([in_columns.ravel(), numpy.arange(end, len(logits))])
    return indices[(-logits[indices]).argpartition((count - 2, count - 1))[:count]]


def _within_float32(logits: Tensor) -> Tensor:
    """Clamp what overflowed, so that extreme but finite input stays finite."""
    return logits.clamp(-_FLOAT32_MAX, _FLOAT32_MAX).float()
