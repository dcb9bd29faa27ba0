"""The tokens that are still alive, and their logits."""

import math

import torch
from torch import Tensor

_TABLE_ROWS = 32


class Candidates:
    """Aligned 1-D tensors of token ids and float32 logits.

    Removing a token shortens the tensors, so later steps work on 50 numbers instead of 150,000
    and never meet `-inf`.
    """

    # Privately, ids ascend. So a tie goes to the lower id, and an id is found by bisection.
    # `_ids` is None while the whole vocabulary is alive, which saves building and searching it.
    _ids: Tensor | None
    _parent: "Candidates | None"

    def __init__(self, ids: Tensor, logits: Tensor) -> None:
        if ids.ndim != 1 or ids.shape != logits.shape or ids.is_floating_point():
            raise ValueError("ids and logits must be 1-D tensors of one length, with integer ids")
        self._ids, order = ids.long().sort()
        self._logits = logits.float()[order]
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
        logits = torch.as_tensor(logits, dtype=torch.float32).detach()
        if logits.shape != self._logits.shape:
            raise ValueError(f"with_logits() needs {len(self)} logits, one for each candidate")
        return self._of(self._ids, logits, self)

    def _take(self, places: Tensor) -> "Candidates":
        ids = places if self._ids is None else self._ids.index_select(0, places)
        return self._of(ids, self._logits.index_select(0, places), self)

    def _top(self, count: int) -> "Candidates":
        """Exactly the `count` most likely; among equals, the lower ids."""
        if count >= len(self):
            return self
        if count <= 1:
            return self._take(self._logits.argmax().reshape(1))
        values, places = _largest(self._logits, count + 1)
        last_kept, first_dropped = values[-2:].tolist()
        if first_dropped < last_kept:
            return self._take(places[:-1].sort().values)
        above, tied = self._logits > last_kept, self._logits == last_kept
        return self.keep(above | (tied & (tied.cumsum(0) <= count - above.sum())))

    def _locate(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """The places of those `tokens` that are alive, and a mask of which they are."""
        if self._ids is None:
            alive = (tokens >= 0) & (tokens < len(self))
            return tokens[alive], alive
        places = torch.searchsorted(self._ids, tokens).clamp_(max=len(self) - 1)
        alive = self._ids[places] == tokens
        return places[alive], alive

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
        # Only finite numbers have a finite sum, and a sum is the quickest pass over them.
        if len(self) and math.isfinite(self._logits.sum()):
            return self
        low, high = map(float, self._logits.aminmax()) if len(self) else (-math.inf, -math.inf)
        if math.isnan(high) or high == math.inf:
            raise ValueError("logits that are NaN or +inf")
        if high > -math.inf:
            return self if low > -math.inf else self.keep(self._logits > -math.inf)
        if fallback is None:
            raise ValueError("logits that are all -inf")
        best = fallback._top(1)
        return best.with_logits(within_float32(best.logits))


def _largest(logits: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Like `topk`, and several times faster for a few of many.

    Laid out as a table, the largest values all lie in the columns with the largest maxima.
    """
    width = len(logits) // _TABLE_ROWS
    if width < 4 * count:
        return logits.topk(count)
    end = width * _TABLE_ROWS
    columns = logits[:end].reshape(_TABLE_ROWS, width).amax(0).topk(count, sorted=False).indices
    in_columns = torch.arange(0, end, width)[:, None] + columns
    places = torch.cat([in_columns.flatten(), torch.arange(end, len(logits))])
    values, order = logits.index_select(0, places).topk(count)
    return values, places.index_select(0, order)


def within_float32(logits: Tensor) -> Tensor:
    """Clamp what overflowed, so that extreme but finite input stays finite."""
    limit = torch.finfo(torch.float32).max
    return logits.clamp(-limit, limit).float()
