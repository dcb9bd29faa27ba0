"""KV states for llama.cpp, whose context has only a few slots and cannot always go back.

A state that is not in use gives up its slot when another needs the room, and waits as bytes.
"""

from collections.abc import Collection
from typing import Any, NamedTuple

from .context import Context, LlamaCppError, Row

_MOST_CHECKPOINTS = 4
_CHECKPOINT_SPACING = 32


class Checkpoint(NamedTuple):
    """What a recurrent state or a sliding window held after `length` tokens."""

    length: int
    data: Any


class Slots:
    """Shares out a context. It is enlarged only when the states of one pass do not fit."""

    def __init__(self, context: Context, window: int) -> None:
        self.context = context
        self._window = window
        # The least recently used first.
        self._held: dict[LlamaCppKVState, int] = {}
        sizes = []
        for position in range(2):
            context.decode([Row(0, position, 0, has_logits=True)])
            sizes.append(context.saved_size(0))
        self.token_bytes = sizes[1] - sizes[0]
        self.fixed_bytes = sizes[0] - self.token_bytes
        self.is_recurrent = context.first_position(0) > 0
        context.remove_from(0, 0)

    def __contains__(self, state: "LlamaCppKVState") -> bool:
        return state in self._held

    def seat(self, state: "LlamaCppKVState", busy: Collection["LlamaCppKVState"] = ()) -> int:
        """The state's slot, with its contents. No state in `busy` loses its own for that."""
        if state in self._held:
            self._held[state] = slot = self._held.pop(state)
            return slot
        context = self.context
        if len(self._held) == context.slots and not self._evict(busy):
            context.grow(context.cells, min(2 * context.slots, context.most_slots))
        slot = min(set(range(context.slots)) - set(self._held.values()))
        while state.saved and not context.restore(slot, state.saved):
            context.remove_from(slot, 0)
            self.make_room(busy)
        self._held[state], state.saved = slot, None
        return slot

    def vacate(self, state: "LlamaCppKVState") -> None:
        if state in self._held:
            self.context.remove_from(self._held.pop(state), 0)

    def make_room(self, busy: Collection["LlamaCppKVState"]) -> None:
        """Free some cells, or add some."""
        if self._evict(busy):
            return
        if self.context.cells > (len(busy) + 1) * self._window:
            raise LlamaCppError("it finds no room in a KV cache that is large enough")
        self.context.grow(self.context.cells + self._window, self.context.slots)

    def _evict(self, busy: Collection["LlamaCppKVState"]) -> bool:
        idle = next((state for state in self._held if state not in busy), None)
        if idle:
            idle.saved = self.context.save(self._held[idle]) if idle.computed else None
            self.vacate(idle)
        return idle is not None


class LlamaCppKVState:
    """A sequence in llama.cpp's context, or saved from it."""

    def __init__(self, slots: Slots) -> None:
        self.tokens: list[int] = []
        # How many of them llama.cpp holds. After a rewind to a checkpoint, the next pass
        # computes the others again.
        self.computed = 0
        # Its contents, while it has no slot.
        self.saved: Any = None
        self._checkpoints: list[Checkpoint] = []
        self._slots = slots

    @property
    def nbytes(self) -> int:
        if not self.tokens:
            return 0
        own = self._slots.fixed_bytes + self._slots.token_bytes * self.computed
        return own + sum(len(checkpoint.data) for checkpoint in self._checkpoints)

    def fork(self, length: int) -> "LlamaCppKVState":
        slots, fork = self._slots, LlamaCppKVState(self._slots)
        if self in slots:
            slots.context.copy(slots.seat(self), slots.seat(fork, busy=[self]))
        fork.tokens, fork.computed, fork.saved = self.tokens.copy(), self.computed, self.saved
        fork._checkpoints = self._checkpoints.copy()
        if length < len(self.tokens):
            fork.rewind(length)
            # What is lacking is left to the scheduler, which prefills it in chunks.
            del fork.tokens[fork.computed :]
        return fork

    def rewind(self, length: int) -> None:
        self._checkpoints = [kept for kept in self._checkpoints if kept.length <= length]
        if length < self.computed:
            self.computed = self._go_back(length) if length else 0
        del self.tokens[length:]
        if not self.computed:
            self.forget()

    def release(self) -> None:
        self.rewind(0)

    def undo_pass(self) -> None:
        """Take back whatever part of a chunk was computed before the pass failed."""
        if self in self._slots:
            self.computed = self._slots.context.length(self._slots.seat(self))
        self.rewind(len(self.tokens))

    def forget(self) -> None:
        """Drop all that was computed, and keep the tokens."""
        self._slots.vacate(self)
        self.computed, self.saved, self._checkpoints = 0, None, []

    def keep_checkpoint(self) -> None:
        """Save what a rewind would need, if the model needs any and the last is far behind."""
        slots, kept = self._slots, self._checkpoints
        window = slots.context.model.sliding_window
        if not (slots.is_recurrent or 0 < window <= self.computed):
            return
        if self.computed - (kept[-1].length if kept else 0) < max(_CHECKPOINT_SPACING, window // 2):
            return
        kept.append(Checkpoint(self.computed, slots.context.save(slots.seat(self), partial=True)))
        if len(kept) > _MOST_CHECKPOINTS:
            del kept[min(range(len(kept) - 1), key=self._worth)]

    def _worth(self, index: int) -> float:
        """The gap that a checkpoint would leave, for its age. Most rewinds are short."""
        kept = self._checkpoints
        gap = kept[index + 1].length - (kept[index - 1].length if index else 0)
        return gap / (self.computed - kept[index].length)

    def _go_back(self, length: int) -> int:
        """Cut the sequence to `length` tokens, or else to a checkpoint. Returns how many remain."""
        context, slot = self._slots.context, self._slots.seat(self)
        if context.cut(slot, length):
            return length
        if not self._checkpoints:
            return 0
        length, data = self._checkpoints[-1]
        is_back = context.restore(slot, data, partial=True) and context.remove_from(slot, length)
        return length if is_back else 0
