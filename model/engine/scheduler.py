"""The scheduler: continuous batching with chunked prefill."""

import dataclasses

import torch
from torch import Tensor

from ...config.options import ModelOptions
from ...strategies.errors import raise_if_interrupt
from ..errors import ErrorCode, RequestError
from ..events import Event, Finished
from ..forward.runner import ForwardChunk, Runner
from .prefix_cache import PrefixCache
from .sequence import Sequence
from .time_share import TimeShare

_MOST_WAITING = 1024

_Chunks = dict[Sequence, ForwardChunk]
_Logits = dict[Sequence, Tensor]
_Faults = dict[Sequence, BaseException]
_Results = list[tuple[int, Event | BaseException]]


class Scheduler:
    """Chooses what each forward pass holds. Sequences join and leave between passes.

    A sequence whose job must wait for its share of time keeps its logits, and sits out the passes
    until it has sampled from them.
    """

    def __init__(self, runner: Runner, options: ModelOptions, shares: TimeShare) -> None:
        self.runner = runner
        self._shares = shares
        self.cache = PrefixCache(options.cache_bytes)
        self._options = options
        self._caching = runner.resumable and options.cache_bytes > 0
        self._waiting: dict[int, Sequence] = {}
        self._running: dict[int, Sequence] = {}
        self._unsampled: dict[Sequence, tuple[ForwardChunk, Tensor]] = {}

    def __len__(self) -> int:
        return len(self._waiting) + len(self._running)

    def add(self, sequence: Sequence) -> None:
        if len(self._waiting) >= _MOST_WAITING:
            raise RequestError(
                "Too many replies are waiting. Try again in a moment.", ErrorCode.QUEUE_FULL
            )
        self._waiting[sequence.job] = sequence

    def remove(self, job: int) -> Sequence | None:
        if sequence := self._running.get(job):
            self._retire(sequence)
        return self._waiting.pop(job, sequence)

    def step(self) -> _Results:
        """One forward pass. An exception among the results has ended that reply alone."""
        faults = self._admit()
        chunks = self._choose()
        began = self._shares.clock()
        logits = self._run(chunks, faults)
        self._shares.begin_step((sequence.job for sequence in logits), self._shares.clock() - began)
        self._unsampled |= {sequence: (chunks[sequence], rows) for sequence, rows in logits.items()}
        return self._record(faults)

    def _admit(self) -> _Faults:
        """Move waiting sequences into the batch while it has room."""
        faults: _Faults = {}
        while self._waiting and len(self._running) < self._options.parallel_replies:
            sequence = self._waiting.pop(next(iter(self._waiting)))
            try:
                self._use_cached_prefix(sequence)
                self._running[sequence.job] = sequence
            except Exception as error:
                faults[sequence] = error
        return faults

    def _use_cached_prefix(self, sequence: Sequence) -> None:
        running = (other.state for other in self._running.values())
        # The last token always goes through the model, for its logits.
        if self._caching and (state := self.cache.resume(sequence.pending[:-1], running)):
            sequence.state = state
            sequence.cached_tokens = len(state.tokens)
            del sequence.pending[: len(state.tokens)]

    def _choose(self) -> _Chunks:
        """Each decoding sequence gets its last token and a draft. Prefills share `chunk_tokens`."""
        room = self._options.chunk_tokens
        budget = self._draft_budget()
        chunks: _Chunks = {}
        ready = [other for other in self._running.values() if other not in self._unsampled]
        # Shortest first, so that a follow-up does not wait for someone's long history.
        for sequence in sorted(ready, key=lambda other: len(other.pending)):
            pending = sequence.pending
            if len(pending) == 1:
                most_forced = self._shares.tokens_ahead(sequence.job, room)
                forced = sequence.forced(most_forced) if self.runner.resumable else []
                may_draft = self._shares.may_draft(sequence.job)
                ahead = forced or sequence.draft(budget if may_draft else 0)
                room -= len(forced)
                budget -= len(ahead)
                chunks[sequence] = ForwardChunk(sequence.state, pending + ahead, 1 + len(ahead))
            elif room > 0:
                prefill = pending[:room] if self.runner.resumable else pending[:]
                room -= len(prefill)
                outputs = 1 if len(prefill) == len(pending) else 0
                chunks[sequence] = ForwardChunk(sequence.state, prefill, outputs)
        return chunks

    def _draft_budget(self) -> int:
        """How many draft tokens this step can carry at little cost."""
        if not (self._options.speculate and self.runner.resumable):
            return 0
        needed = sum(len(sequence.pending) for sequence in self._running.values())
        return self.runner.draft_budget - needed

    def _run(self, chunks: _Chunks, faults: _Faults) -> _Logits:
        """Each sequence's logits, on the CPU. If the shared pass fails, each is tried alone."""
        is_shared = self.runner.batches and len(chunks) > 1
        groups = [list(chunks)] if is_shared else [[sequence] for sequence in chunks]
        served: list[Sequence] = []
        parts: list[Tensor] = []
        while groups:
            group = groups.pop(0)
            try:
                parts.append(self.runner.forward([chunks[sequence] for sequence in group]))
                served += group
            except Exception as error:
                if len(group) == 1:
                    faults[group[0]] = error
                else:
                    groups += [[sequence] for sequence in group]
        if not parts:
            return {}
        # The step's one transfer from the device.
        logits = (parts[0] if len(parts) == 1 else torch.cat(parts)).cpu()
        sizes = [chunks[sequence].outputs for sequence in served]
        return dict(zip(served, logits.split(sizes), strict=True))

    def _record(self, faults: _Faults) -> _Results:
        """Sample for each sequence whose job may run, and drop the sequences that failed."""
        results: _Results = []
        for sequence in sorted(self._unsampled, key=lambda other: self._shares.rank(other.job)):
            chunk, rows = self._unsampled.pop(sequence)
            if chunk.outputs and not self._shares.may_run(sequence.job):
                # A copy, since a runner may reuse its memory in the next pass.
                self._unsampled[sequence] = (chunk, rows.clone())
                continue
            try:
                events = self._sample(sequence, chunk, rows)
                if sequence.done:
                    self._retire(sequence)
                results += [(sequence.job, event) for event in events]
            except BaseException as error:
                raise_if_interrupt(error)
                faults[sequence] = error
        for sequence, error in faults.items():
            self._running.pop(sequence.job, None)
            sequence.state.release()
            results.append((sequence.job, error))
        return results

    def _sample(self, sequence: Sequence, chunk: ForwardChunk, rows: Tensor) -> list[Event]:
        """Take a turn on the job's account, and end the reply if that uses up its time."""
        if not chunk.outputs:
            return sequence.take_logits(chunk, rows)
        length = len(sequence.state.tokens)
        # The rows of a wrong draft are rewound, and never sampled.
        with self._shares.turn(
            sequence.job, lambda: chunk.outputs - (length - len(sequence.state.tokens))
        ):
            events = sequence.take_logits(chunk, rows)
        if not sequence.done and self._shares.spent(sequence.job) > self._options.sampling_seconds:
            events += map(_out_of_time, sequence.finish("length"))
        return events

    def _retire(self, sequence: Sequence) -> None:
        del self._running[sequence.job]
        self._unsampled.pop(sequence, None)
        if self._caching:
            self.cache.keep(sequence.conversation, sequence.state)
        else:
            sequence.state.release()


def _out_of_time(event: Event) -> Event:
    if isinstance(event, Finished) and event.finish == "length":
        return dataclasses.replace(event, out_of_time=True)
    return event
