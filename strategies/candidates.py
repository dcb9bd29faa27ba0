"""The tokens that are still alive, and their logits."""

import math

import numpy
import torch
from torch import Tensor

FLOAT32_MAX = torch.finfo(torch.float32).max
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

    def __repr__(self) -> str:
        return f"Candidates(ids={self.ids}, logits={self._logits})"

    def keep(self, mask: Tensor) -> "Candidates":
        """The candidates where `mask` is true. An empty mask keeps the most likely one."""
        mask = torch.as_tensor(mask)
        if mask.dtype != torch.bool or mask.shape != self._logits.shape:
            raise ValueError(f"keep() needs {len(self)} booleans, one for each candidate")
        places = mask.nonzero().flatten()
        return self._take(places) if len(places) else self._top(1)

    def with_logits(self, logits: Tensor) -> "Candidates":
        """The same tokens with new logits. A token given `-inf` is gone before the next step."""
        logits = torch.as_tensor(logits, dtype=torch.float32, device="cpu").detach()
        if logits.shape != self._logits.shape:
            raise ValueError(f"with_logits() needs {len(self)} logits, one for each candidate")
        return self._of(self._ids, logits, self)

    def _exact_probs(self) -> numpy.ndarray:
        """`probs` in float64."""
        logits = self._logits.numpy()
        weights = numpy.exp(numpy.subtract(logits, logits.max(), dtype=float))
        return weights / weights.sum()

    def _id_at(self, place: int) -> int:
        return place if self._ids is None else int(self._ids.numpy()[place])

    def _take(self, places: Tensor | numpy.ndarray) -> "Candidates":
        at = numpy.asarray(places)
        ids = at if self._ids is None else self._ids.numpy()[at]
        return self._of(torch.from_numpy(ids), torch.from_numpy(self._logits.numpy()[at]), self)

    def _top(self, count: int) -> "Candidates":
        """Exactly the `count` most likely; among equals, the lower ids."""
        if count >= len(self):
            return self
        logits = self._logits.numpy()
        if count <= 1:
            return self._take(numpy.array([logits.argmax()]))
        places = _largest(logits, count + 1)
        last_kept, first_dropped = logits[places[-2:]].tolist()
        if first_dropped < last_kept:
            return self._take(numpy.sort(places[:-1]))
        above, tied = self._logits > last_kept, self._logits == last_kept
        return self.keep(above | (tied & (tied.cumsum(0) <= count - above.sum())))

    def _locate(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """The places of those `tokens` that are alive, and a mask of which they are."""
        places = wanted = tokens.numpy()
        if self._ids is None:
            alive = (wanted >= 0) & (wanted < len(self))
        else:
            ids = self._ids.numpy()
            places = numpy.minimum(ids.searchsorted(wanted), len(ids) - 1)
            alive = ids[places] == wanted
        return torch.from_numpy(places[alive]), torch.from_numpy(alive)

    def _has(self, token: int) -> bool:
        return 0 <= token < len(self) if self._ids is None else token in self._ids.numpy()

    def _without(self, tokens: Tensor) -> "Candidates":
        places, _ = self._locate(tokens)
        if not len(places):
            return self
        return self.keep(torch.ones(len(self), dtype=torch.bool).index_fill_(0, places, False))

    def _shifted(self, tokens: Tensor, amounts: Tensor) -> "Candidates":
        """Add each amount to its token's logit. Amounts for a repeated token add up."""
        places, alive = self._locate(tokens)
        logits = self._logits.index_add(0, places, amounts[alive].float())
        logits[places] = within_float32(logits[places])
        return self.with_logits(logits)

    def _is_subset_of(self, other: "Candidates") -> bool:
        ancestor = self
        while ancestor is not None and ancestor is not other:
            ancestor = ancestor._parent
        if ancestor is other:
            return True
        ids = self.ids
        return bool(other._locate(ids)[1].all() and (ids.diff() > 0).all())

    def _finite(self, fallback: "Candidates | None") -> "Candidates":
        """Without the `-inf` entries. If nothing else is left, the best token of `fallback`."""
        if len(self) and numpy.isfinite(self._logits.numpy()).all():
            return self
        high = float(self._logits.max()) if len(self) else -math.inf
        if math.isnan(high) or high == math.inf:
            raise ValueError("logits that are NaN or +inf")
        if high > -math.inf:
            return self.keep(self._logits > -math.inf)
        if fallback is None:
            raise ValueError("logits that are all -inf")
        best = fallback._top(1)
        return best.with_logits(within_float32(best.logits))


def _largest(logits: numpy.ndarray, count: int) -> numpy.ndarray:
    """The places of the `count` largest, the smallest two of them last and in order.

    Laid out as a table, the largest values all lie in the columns with the largest maxima.
    """
    width = len(logits) // _TABLE_ROWS
    if width < 4 * count:
        return (-logits).argpartition((count - 2, count - 1))[:count]
    end = width * _TABLE_ROWS
    columns = logits[:end].reshape(_TABLE_ROWS, width).max(0).argpartition(-count)[-count:]
    in_columns = numpy.arange(0, end, width)[:, None] + columns
    places = numpy.concatenate([in_columns.ravel(), numpy.arange(end, len(logits))])
    return places[(-logits[places]).argpartition((count - 2, count - 1))[:count]]


def within_float32(logits: Tensor) -> Tensor:
    """Clamp what overflowed, so that extreme but finite input stays finite."""
    return logits.clamp(-FLOAT32_MAX, FLOAT32_MAX).float()
