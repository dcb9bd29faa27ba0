"""Continuous batching: replies join and leave between steps, and share each forward pass."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ...config.options import ModelOptions
from ..errors import RequestError
from ..events import Event
from ..forward.runner import Read, Runner, Slot
from .prefix_cache import PrefixCache
from .sequence import Generation

_MOST_WAITING = 1024


@dataclass(eq=False)
class _Job:
    id: int
    conversation: str
    generation: Generation
    slot: Slot


class Batch:
    def __init__(self, runner: Runner, options: ModelOptions) -> None:
        self.runner = runner
        self.cache = PrefixCache(options.cache_bytes)
        self._options = options
        self._caching = runner.resumable and options.cache_bytes > 0
        self._waiting: dict[int, _Job] = {}
        self._running: dict[int, _Job] = {}

    def __len__(self) -> int:
        return len(self._waiting) + len(self._running)

    def add(self, id_: int, conversation: str, generation: Generation) -> None:
        if len(self._waiting) >= _MOST_WAITING:
            raise RequestError("Too many replies are waiting. Try again in a moment.")
        self._waiting[id_] = _Job(id_, conversation, generation, self.runner.new_slot())

    def remove(self, id_: int) -> Generation | None:
        job = self._waiting.pop(id_, None) or self._running.get(id_)
        if id_ in self._running:
            self._retire(self._running[id_])
        return job.generation if job else None

    def step(self) -> list[tuple[int, Event | Exception]]:
        """One forward pass. An exception among the results has ended that reply alone."""
        faults = self._admit()
        reads = self._plan()
        logits = self._forward(reads, faults)
        results: list[tuple[int, Event | Exception]] = []
        for job, rows in logits.items():
            try:
                results += [(job.id, event) for event in self._record(job, reads[job], rows)]
            except Exception as error:
                faults[job] = error
        for job, error in faults.items():
            self._running.pop(job.id, None)
            job.slot.release()
            results.append((job.id, error))
        return results

    def _admit(self) -> dict[_Job, Exception]:
        faults: dict[_Job, Exception] = {}
        while self._waiting and len(self._running) < self._options.parallel_replies:
            job = self._waiting.pop(next(iter(self._waiting)))
            try:
                self._resume(job)
                self._running[job.id] = job
            except Exception as error:
                faults[job] = error
        return faults

    def _resume(self, job: _Job) -> None:
        generation = job.generation
        running = (other.slot for other in self._running.values())
        # The last token is always read, for its logits.
        if self._caching and (slot := self.cache.resume(generation.unread[:-1], running)):
            job.slot = slot
            generation.cached_tokens = len(slot.tokens)
            del generation.unread[: len(slot.tokens)]

    def _plan(self) -> dict[_Job, Read]:
        """Every streaming reply reads its last token, and prompts and prefixes share one chunk."""
        # Shortest first, so that a follow-up does not wait for someone's long history.
        jobs = sorted(self._running.values(), key=lambda job: len(job.generation.unread))
        room = self._options.chunk_tokens
        spare = self._spare_tokens()
        reads: dict[_Job, Read] = {}
        for job in jobs:
            unread = job.generation.unread
            if len(unread) == 1:
                forced = job.generation.forced(room) if self.runner.resumable else []
                ahead = forced or job.generation.guess(spare)
                room, spare = room - len(forced), spare - len(ahead)
                reads[job] = Read(job.slot, unread + ahead, 1 + len(ahead))
            elif room > 0:
                chunk = unread[:room] if self.runner.resumable else unread[:]
                room -= len(chunk)
                reads[job] = Read(job.slot, chunk, int(len(chunk) == len(unread)))
        return reads

    def _spare_tokens(self) -> int:
        """How many guessed tokens this step can carry at little cost."""
        if not (self._options.speculate and self.runner.resumable):
            return 0
        needed = sum(len(job.generation.unread) for job in self._running.values())
        return self.runner.cheap_tokens - needed

    def _forward(
        self, reads: dict[_Job, Read], faults: dict[_Job, Exception]
    ) -> dict[_Job, Tensor]:
        """Each job's logits, on the CPU. If the shared pass fails, each job is tried alone."""
        groups = [[*reads]] if self.runner.batches and reads else [[job] for job in reads]
        served: list[_Job] = []
        parts: list[Tensor] = []
        while groups:
            group = groups.pop(0)
            try:
                parts.append(self.runner.forward([reads[job] for job in group]))
                served += group
            except Exception as error:
                if len(group) == 1:
                    faults[group[0]] = error
                else:
                    groups += [[job] for job in group]
        if not parts:
            return {}
        # The step's one transfer from the device.
        logits = (parts[0] if len(parts) == 1 else torch.cat(parts)).cpu()
        return dict(zip(served, logits.split([reads[job].outputs for job in served]), strict=True))

    def _record(self, job: _Job, read: Read, logits: Tensor) -> list[Event]:
        """Sample from each row for as long as the tokens that the model read were the right ones.

        The sampler never sees a guess, so guessing changes neither the draws nor a step's state.
        """
        generation = job.generation
        del generation.unread[: len(read.tokens)]
        guess = list(read.tokens[len(read.tokens) - read.outputs + 1 :])
        events: list[Event] = []
        for row in logits:
            events += generation.advance(row)
            if generation.done or generation.unread != guess[:1]:
                break
            del guess[0]
        if guess:
            job.slot.rewind(len(job.slot.tokens) - len(guess))
        if generation.done:
            self._retire(job)
        return events

    def _retire(self, job: _Job) -> None:
        del self._running[job.id]
        if self._caching:
            self.cache.keep(job.conversation, job.slot)
        else:
            job.slot.release()
