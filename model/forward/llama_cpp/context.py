"""A llama.cpp model and its context, as Python objects. All the C calls are made here."""

import ctypes
import logging
import os
import weakref
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy

from .library import first_error, forget_errors, load_library

log = logging.getLogger(__name__)

# The most tokens in one call, which is also llama.cpp's default for one pass.
BATCH = 512
_NO_ROOM = 1
_NO_FLASH_ATTENTION = 0
# Only what cannot be cut back: a recurrent state, or the cells of a sliding window.
_PARTIAL = 1


class LlamaCppError(Exception):
    """A call has failed. The message is llama.cpp's cause."""


class Row(NamedTuple):
    """One token of a batch."""

    token: int
    position: int
    slot: int
    has_logits: bool


class Model:
    """The weights.

    `gpu` is the index of the only card to use; without it, all share them. `overrides` replace
    numbers in the file's metadata.
    """

    def __init__(
        self,
        path: Path,
        gpu_layers: int = 0,
        gpu: int | None = None,
        overrides: Mapping[str, int] | None = None,
        repack: bool = True,
    ) -> None:
        llama = load_library()
        parameters = llama.llama_model_default_params()
        parameters.n_gpu_layers, parameters.use_extra_bufts = gpu_layers, repack
        if gpu is not None:
            parameters.split_mode, parameters.main_gpu = llama.LLAMA_SPLIT_MODE_NONE, gpu
        if overrides:
            # An empty key ends the list.
            entries = (llama.llama_model_kv_override * (len(overrides) + 1))()
            for entry, (key, value) in zip(entries, overrides.items(), strict=False):
                entry.tag, entry.key = llama.LLAMA_KV_OVERRIDE_TYPE_INT, key.encode()
                entry.value.val_i64 = value
            parameters.kv_overrides = entries
        forget_errors()
        self.pointer = llama.llama_model_load_from_file(os.fsencode(path), parameters)
        if not self.pointer:
            raise LlamaCppError(first_error())
        self.close = weakref.finalize(self, llama.llama_model_free, self.pointer)
        self.uses_gpu = gpu_layers > 0
        self.layers: int = llama.llama_model_n_layer(self.pointer)
        self.vocab: int = llama.llama_vocab_n_tokens(llama.llama_model_get_vocab(self.pointer))
        # 0 if every layer sees the whole context.
        self.sliding_window: int = llama.llama_model_n_swa(self.pointer)
        if llama.llama_model_has_encoder(self.pointer):
            raise LlamaCppError("it has an encoder, so it is no chat model")


class Context:
    """One KV cache with a cell for each token, which the sequences in its slots share."""

    def __init__(self, model: Model, cells: int, slots: int, threads: int) -> None:
        self._llama = llama = load_library()
        self.model = model
        self.most_slots: int = llama.llama_max_parallel_sequences()
        self._threads = threads
        # Why it could not grow. Trying again for each pass would take longer than the pass.
        self._shortage = ""
        self._open(cells, min(slots, self.most_slots))
        self._batch = llama.llama_batch_init(BATCH, 0, 1)
        weakref.finalize(self, llama.llama_batch_free, self._batch)

    def decode(self, rows: Sequence[Row]) -> numpy.ndarray | None:
        """The logits that the rows ask for. None, with nothing changed, if cells are lacking."""
        batch = self._batch
        batch.n_tokens = len(rows)
        for index, row in enumerate(rows):
            batch.token[index], batch.pos[index] = row.token, row.position
            batch.n_seq_id[index], batch.seq_id[index][0] = 1, row.slot
            batch.logits[index] = row.has_logits
        forget_errors()
        status = self._llama.llama_decode(self._pointer, batch)
        if status == _NO_ROOM:
            return None
        if status:
            raise LlamaCppError(first_error())
        shape = sum(row.has_logits for row in rows), self.model.vocab
        logits = numpy.empty(shape, numpy.float32)
        if len(logits):
            source = self._llama.llama_get_logits(self._pointer)
            if not source:
                raise LlamaCppError("it gives no logits, so it is no chat model")
            ctypes.memmove(logits.ctypes.data, source, logits.nbytes)
        return logits

    def copy(self, source: int, target: int) -> None:
        """The two slots share the cells, so nothing is moved."""
        self._llama.llama_memory_seq_cp(self._memory, source, target, -1, -1)

    def cut(self, slot: int, length: int) -> bool:
        """Keep the first `length` tokens, if the slot has all that it takes to go on from there."""
        needed_from = max(0, length - self.model.sliding_window) if self.model.sliding_window else 0
        if length and not 0 <= self.first_position(slot) <= needed_from:
            return False
        return self.remove_from(slot, length)

    def remove_from(self, slot: int, position: int) -> bool:
        return self._llama.llama_memory_seq_rm(self._memory, slot, position, -1)

    def first_position(self, slot: int) -> int:
        """Above 0 once a sliding window has moved on, and for a recurrent state."""
        return self._llama.llama_memory_seq_pos_min(self._memory, slot)

    def length(self, slot: int) -> int:
        return self._llama.llama_memory_seq_pos_max(self._memory, slot) + 1

    def saved_size(self, slot: int, partial: bool = False) -> int:
        flags = _PARTIAL if partial else 0
        return self._llama.llama_state_seq_get_size_ext(self._pointer, slot, flags)

    def save(self, slot: int, partial: bool = False) -> Any:
        data = (ctypes.c_uint8 * self.saved_size(slot, partial))()
        flags = _PARTIAL if partial else 0
        self._llama.llama_state_seq_get_data_ext(self._pointer, data, len(data), slot, flags)
        return data

    def restore(self, slot: int, data: Any, partial: bool = False) -> bool:
        """False if cells are lacking."""
        flags = _PARTIAL if partial else 0
        restore = self._llama.llama_state_seq_set_data_ext
        return restore(self._pointer, data, len(data), slot, flags) > 0

    def grow(self, cells: int, slots: int) -> None:
        """Move to a larger context, with all that the slots hold. Raises MemoryError."""
        if self._shortage:
            raise MemoryError(self._shortage)
        llama, before = self._llama, (self.cells, self.slots)
        data = (ctypes.c_uint8 * llama.llama_state_get_size(self._pointer))()
        llama.llama_state_get_data(self._pointer, data, len(data))
        # First, since a GPU may have no room for both.
        self.close()
        try:
            self._open(cells, slots)
        except LlamaCppError as error:
            self._open(*before)
            self._shortage = f"llama.cpp cannot enlarge its KV cache: {error}."
            log.warning("%s Long replies will take turns, which is slower.", self._shortage)
            raise MemoryError(self._shortage) from None
        finally:
            if not llama.llama_state_set_data(self._pointer, data, len(data)):
                raise LlamaCppError(first_error())

    def _open(self, cells: int, slots: int) -> None:
        llama = self._llama
        parameters = llama.llama_context_default_params()
        parameters.n_ctx, parameters.n_seq_max = cells, slots
        parameters.n_batch = parameters.n_ubatch = BATCH
        parameters.n_threads = parameters.n_threads_batch = self._threads
        parameters.kv_unified = parameters.swa_full = True
        parameters.offload_kqv = parameters.op_offload = self.model.uses_gpu
        if not self.model.uses_gpu:
            # On a CPU, flash attention takes over twice as long for each token of context.
            parameters.flash_attn_type = _NO_FLASH_ATTENTION
        forget_errors()
        pointer = llama.llama_init_from_model(self.model.pointer, parameters)
        if not pointer:
            raise LlamaCppError(first_error())
        self._pointer, self._memory = pointer, llama.llama_get_memory(pointer)
        self.close = weakref.finalize(self, llama.llama_free, pointer)
        self.cells, self.slots = cells, slots
        # The most rows that `decode` takes.
        self.batch_size: int = min(BATCH, llama.llama_n_batch(pointer))
        if not self._memory:
            raise LlamaCppError("it keeps no context, so it is no chat model")
