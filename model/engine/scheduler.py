"""The scheduler: continuous batching with chunked prefill."""

import dataclasses

import torch
from torch import Tensor

from ...config.language import speaking, tr
from ...config.options import ModelOptions
from ...strategies.errors import raise_if_interrupt
from ..errors import ErrorCode, RequestError
from ..events import Event, Finished
from ..forward.runner import ForwardChunk, Runner
from .lane import Lane
from .prefix_cache import PrefixCache
from .sequence import Sequence
from .time_share import TimeShare

_MOST_WAITING = 1024

_Chunks = dict[Sequence, dict[Lane, ForwardChunk]]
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

    def __len__(self) -> int:
        return len(self._waiting) + len(self._running)

    def add(self, sequence: Sequence) -> None:
        if len(self._waiting) >= _MOST_WAITING:
            raise RequestError(
                tr("Too many replies are waiting. Try again in a moment."), ErrorCode.QUEUE_FULL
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
        served = self._run(chunks, faults)
        self._shares.begin_step((sequence.job for sequence in served), self._shares.clock() - began)
        return self._record(faults)

    def _admit(self) -> _Faults:
        """Move waiting sequences into the batch, in order, while it has room."""
        faults: _Faults = {}
        for sequence in list(self._waiting.values()):
            taken = sum(other.room for other in self._running.values())
            if taken + sequence.room > self._options.parallel_replies:
                break
            try:
                self._use_cached_prefixes(self._waiting.pop(sequence.job))
                self._running[sequence.job] = sequence
            except Exception as error:
                faults[sequence] = error
        return faults

    def _use_cached_prefixes(self, sequence: Sequence) -> None:
        running = [lane.state for other in self._running.values() for lane in other.lanes]
        for lane in sequence.lanes if self._caching else ():
            if state := self.cache.resume(lane.skippable, running):
                lane.resume(state)
        sequence.cached_tokens = len(sequence.lanes[0].state.tokens)

    def _choose(self) -> _Chunks:
        """Each decoding lane gets its last token and a draft. Prefills share `chunk_tokens`."""
        room = self._options.chunk_tokens
        budget = self._draft_budget()
        # Roughly what one more token adds to a pass. A draft must be likely enough to repay it.
        row_cost = 1 / self.runner.draft_budget
        chunks: _Chunks = {}
        ready = [other for other in self._running.values() if not other.has_logits]
        # Shortest first, so that a follow-up does not wait for someone's long history.
        for sequence in sorted(ready, key=_pending_tokens):
            lanes = [lane for lane in sequence.lanes if lane.pending]
            if sequence.is_decoding:
                most_forced = self._shares.tokens_ahead(sequence.job, room // len(lanes))
                forced = sequence.forced(most_forced) if self.runner.resumable else []
                most_drafted = budget // len(lanes) if self._shares.may_draft(sequence.job) else 0
                sequence.ahead = forced or sequence.draft(most_drafted, row_cost)
                room -= len(forced) * len(lanes)
                budget -= len(sequence.ahead) * len(lanes)
                chunks[sequence] = {lane: lane.chunk(1, sequence.ahead) for lane in lanes}
                continue
            for lane in lanes:
                if room > 0:
                    chunk = lane.chunk(room if self.runner.resumable else len(lane.pending))
                    chunks.setdefault(sequence, {})[lane] = chunk
                    room -= len(chunk.tokens)
        return chunks

    def _draft_budget(self) -> int:
        """How many draft tokens this step can carry at little cost."""
        if not (self._options.speculate and self.runner.resumable):
            return 0
        return self.runner.draft_budget - sum(map(_pending_tokens, self._running.values()))

    def _run(self, chunks: _Chunks, faults: _Faults) -> list[Sequence]:
        """Give each lane its logits. If the shared pass fails, each sequence is tried alone."""
        is_shared = self.runner.batches and len(chunks) > 1
        groups = [list(chunks)] if is_shared else [[sequence] for sequence in chunks]
        served: list[Sequence] = []
        parts: list[Tensor] = []
        while groups:
            group = groups.pop(0)
            try:
                batch = [chunk for sequence in group for chunk in chunks[sequence].values()]
                parts.append(self.runner.forward(batch))
                served += group
            except Exception as error:
                if len(group) == 1:
                    faults[group[0]] = error
                else:
                    groups += [[sequence] for sequence in group]
        if parts:
            # The step's one transfer from the device.
            logits = (parts[0] if len(parts) == 1 else torch.cat(parts)).cpu()
            lanes = [pair for sequence in served for pair in chunks[sequence].items()]
            rows = logits.split_with_sizes([chunk.outputs for _, chunk in lanes])
            for (lane, chunk), own in zip(lanes, rows, strict=True):
                lane.take(chunk, own)
        return served

    def _record(self, faults: _Faults) -> _Results:
        """Sample for each sequence whose job may run, and drop the sequences that failed."""
        results: _Results = []
        ready = [other for other in self._running.values() if other.has_logits]
        for sequence in sorted(ready, key=lambda other: self._shares.rank(other.job)):
            if not self._shares.may_run(sequence.job):
                continue
            try:
                events = self._sample(sequence)
                if sequence.done:
                    self._retire(sequence)
                results += [(sequence.job, event) for event in events]
            except BaseException as error:
                raise_if_interrupt(error)
                faults[sequence] = error
        for sequence, error in faults.items():
            self._running.pop(sequence.job, None)
            for lane in sequence.lanes:
                lane.state.release()
            results.append((sequence.job, error))
        return results

    def _sample(self, sequence: Sequence) -> list[Event]:
        """Take a turn on the job's account, and end the reply if that uses up its time."""
        with speaking(sequence.language), self._shares.turn(sequence.job, lambda: sequence.sampled):
            events = sequence.sample()
        if not sequence.done and self._shares.spent(sequence.job) > self._options.sampling_seconds:
            events += map(_out_of_time, sequence.finish("length"))
        return events

    def _retire(self, sequence: Sequence) -> None:
        del self._running[sequence.job]
        for index, state in enumerate(sequence.give_up_states()):
            if self._caching:
                # A companion has an entry of its own.
                self.cache.keep(
                    f"{sequence.conversation} {index}" if index else sequence.conversation, state
                )
            else:
                state.release()


def _pending_tokens(sequence: Sequence) -> int:
    return sum(len(lane.pending) for lane in sequence.lanes)


def _out_of_time(event: Event) -> Event:
    if isinstance(event, Finished) and event.finish == "length":
        return dataclasses.replace(event, out_of_time=True)
    return event
