"""Makes the replies of an evaluation: every pipeline's, for every prompt and seed."""

import dataclasses
import functools
import itertools
import math
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ....config.language import tr, trn
from ....config.schema import Config
from ....model.backend import Backend
from ....model.errors import ErrorCode, RequestError
from ....model.generator import Generator
from ....model.request import Message, Request
from ....strategies import Registry, Sample
from ....strategies.pipeline.pipeline import Pipeline
from ...chat.named_values import NamedValues
from ...lab.evaluation.prompts import Prompt, PromptFileError, describe_line, seeds_for
from ...lab.evaluation.results import LETTERS, Samples
from ..errors import UsageError
from . import shared
from .batch import Batch, gather
from .journal import Journal, reply_key, setup_key

# How many times over a pipeline's turn fills the model's places.
_FILLS_IN_A_TURN = 4
# The config's keys that change a reply, beside those that the model and the request tell.
_OPTIONS = {"dtype", "template_arguments", "sampling_seconds"}


@dataclass(frozen=True)
class Entrant:
    """One of the pipelines of an evaluation."""

    # A preset's name, or nothing.
    name: str
    pipeline: Pipeline
    named: NamedValues


@dataclass(frozen=True)
class Plan:
    """The replies to make."""

    entrants: Sequence[Entrant]
    prompts: Sequence[Prompt]
    seeds: int
    max_tokens: int


@dataclass(frozen=True)
class _Task:
    """One reply to make."""

    setup: str
    letter: str
    prompt: Prompt
    seed: int
    # The pipeline's request, still without a prompt and a seed.
    base: Request

    @functools.cached_property
    def key(self) -> str:
        return reply_key(self.setup, self.prompt.text, self.seed)


# By pipeline, then by prompt, then by seed.
_Tasks = list[list[list[_Task]]]


async def make_samples(config: Config, registry: Registry, plan: Plan, path: Path) -> Samples:
    """All the plan's replies. Those that the journal at `path` lacks are made and added to it."""
    async with shared.open_model(config, registry) as generator:
        async with generator.models.use(generator.models.default) as backend:
            tasks = await _plan_tasks(config, registry, backend, plan)
        keys = {task.key for prompts in tasks for seeds in prompts for task in seeds}
        journal = Journal(path, keys)
        if kept := len(journal.samples):
            reused = trn(
                "Reusing {count} reply from {path}.",
                "Reusing {count:,} replies from {path}.",
                kept,
                path=path,
            )
            print(reused, file=sys.stderr)
        try:
            await _Writer(generator, journal, len(keys)).write(tasks)
        finally:
            if 0 < len(journal.samples) < len(keys):
                stopped = tr(
                    "{done:,} of {total:,} replies are kept. Run the command again to go on.",
                    done=len(journal.samples),
                    total=len(keys),
                )
                print(stopped, file=sys.stderr)

    def sample(task: _Task) -> Sample:
        return dataclasses.replace(journal.samples[task.key], expect=task.prompt.expect)

    return [[list(map(sample, seeds)) for seeds in prompts] for prompts in tasks]


async def _plan_tasks(config: Config, registry: Registry, backend: Backend, plan: Plan) -> _Tasks:
    """The replies to make. Raises now what would otherwise stop the evaluation halfway."""
    options = config.model_dump(include=_OPTIONS)
    seeds = seeds_for(plan.prompts, plan.seeds)
    tasks = []
    for letter, entrant in zip(LETTERS, plan.entrants, strict=False):
        base = shared.make_request(config, entrant.pipeline, entrant.named, "", 0, plan.max_tokens)
        # A trace would slow the reply, and only the log-probabilities are needed.
        base = dataclasses.replace(base, trace=False, logprobs=0)
        try:
            await backend.check(base.pipeline, base.files, base.secrets)
        except RequestError as error:
            raise pipeline_error(letter, error) from None
        setup = setup_key(backend.info, options, registry.fingerprints(entrant.pipeline), base)
        tasks.append(
            [
                [_Task(setup, letter, prompt, seed, base) for seed in own]
                for prompt, own in zip(plan.prompts, seeds, strict=True)
            ]
        )
    await _require_room(backend, [own[0] for own in tasks[0]])
    return tasks


def pipeline_error(letter: str, error: Exception) -> UsageError:
    return UsageError(tr("Pipeline {letter}: {problem}", letter=letter, problem=error))


async def _require_room(backend: Backend, tasks: Sequence[_Task]) -> None:
    """Refuse the prompts that do not fit the model's context."""
    problems = []
    for task in tasks:
        try:
            await backend.preview(_request(task, "preview"))
        except RequestError as error:
            if error.code not in (ErrorCode.MESSAGE_TOO_LONG, ErrorCode.CONTEXT_FULL):
                raise UsageError(str(error)) from None
            problems.append(describe_line(task.prompt.line, str(error)))
    if problems:
        raise PromptFileError(problems)


class _Writer:
    """Makes the replies that the journal lacks, a few prompts at a time.

    The pipelines take turns at those prompts, in an order that rotates. A batch of one pipeline
    keeps its speed apart from the others', and short turns spread a change of load over all.
    """

    def __init__(self, generator: Generator, journal: Journal, total: int) -> None:
        self._generator = generator
        self._journal = journal
        self._batch = Batch(generator, total, len(journal.samples))

    async def write(self, tasks: _Tasks) -> None:
        with self._batch.progress:
            for turns in self._rounds(tasks):
                lacking = self._lacking(list(itertools.chain(*turns)))
                prompts = {task.prompt: task for task in lacking}
                await gather(map(self._prefill, prompts.values(), itertools.count()))
                for turn in turns:
                    await gather(map(self._reply, self._lacking(turn)))

    def _rounds(self, tasks: _Tasks) -> Iterator[list[list[_Task]]]:
        """For each few prompts, each pipeline's tasks."""
        size = math.ceil(_FILLS_IN_A_TURN * self._batch.places / len(tasks[0][0]))
        for number, start in enumerate(range(0, len(tasks[0]), size)):
            turns = [list(itertools.chain(*prompts[start : start + size])) for prompts in tasks]
            first = number % len(turns)
            yield turns[first:] + turns[:first]

    def _lacking(self, tasks: Sequence[_Task]) -> list[_Task]:
        return [task for task in tasks if task.key not in self._journal.samples]

    async def _prefill(self, task: _Task, number: int) -> None:
        """Put a prompt in the prefix cache, so that no one reply or pipeline pays for it."""
        request = _request(task, f"prompt {number}")
        async with self._batch.place():
            await shared.generate(
                self._generator, dataclasses.replace(request, pipeline="greedy", max_tokens=1)
            )

    async def _reply(self, task: _Task) -> None:
        async with self._batch.place() as place:
            began = time.perf_counter()
            try:
                reply = await shared.generate(self._generator, _request(task, f"place {place}"))
            except UsageError as error:
                raise UsageError(
                    tr(
                        "Pipeline {letter} failed on line {line}, with seed {seed}: {problem}",
                        letter=task.letter,
                        line=task.prompt.line,
                        seed=task.seed,
                        problem=error,
                    )
                ) from None
            seconds = time.perf_counter() - began
        sample = Sample(
            prompt=task.prompt.text,
            text=reply.text,
            token_ids=tuple(entry.taken.token for entry in reply.logprobs),
            log_probabilities=tuple(round(entry.taken.logprob or 0, 5) for entry in reply.logprobs),
            finish=reply.finish,
            seconds=seconds,
        )
        self._journal.add(task.key, sample)
        self._batch.advance()


def _request(task: _Task, conversation: str) -> Request:
    messages = (Message("user", task.prompt.text),)
    return dataclasses.replace(
        task.base, conversation=conversation, messages=messages, seed=task.seed
    )
