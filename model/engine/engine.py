"""The inference engine's entry point. It knows nothing of the process that hosts it."""

import dataclasses
import logging
import time
from collections.abc import Collection

from ...config.language import marked, speaking, tr
from ...strategies import PipelineError, Registry, StepError
from ...strategies.errors import clip, describe_fault, raise_if_interrupt
from ...strategies.pipeline.pipeline import Pipeline
from ...strategies.progress import Setup
from ...strategies.sampler import LogitsError, StepWatcher
from ..errors import ErrorCode, RequestError
from ..events import Event, Failed, Finished, ModelInfo, Preview, Redrawn, Tokenized
from ..loading.devices import is_out_of_memory
from ..loading.loaded import LoadedModel
from ..prompt.template import PromptBuilder
from ..request import Named, RawText, Redraw, Request
from .kept_logits import KeptLogits
from .redrawing import Redrawing, RedrawQueue, Work
from .scheduler import Scheduler
from .starting import Starter
from .time_share import Clock, TimeShare

log = logging.getLogger(__name__)

_LONGEST_MESSAGE = 500


class Engine:
    """Turns requests into sequences, and steps them side by side on one loaded model."""

    def __init__(
        self,
        loaded: LoadedModel,
        registry: Registry,
        watcher: StepWatcher = lambda name: None,
        clock: Clock = time.perf_counter,
    ) -> None:
        runner, facts = loaded.runner, loaded.facts
        options, window = facts.options, facts.window
        self._prompts = PromptBuilder(
            loaded.tokenizer,
            window,
            options.template_arguments,
            loaded.marks,
            loaded.pictures,
            options.max_pictures,
        )
        self.info = ModelInfo(
            name=options.model,
            revision=facts.revision,
            device=facts.device,
            context_tokens=window,
            max_concurrent=options.parallel_replies,
            generation_config=facts.generation_config,
            thinking_choices=self._prompts.thinking.choices,
            gpu_problem=facts.gpu_problem,
            runner=runner.name,
            weights=facts.weights,
            max_pictures=self._prompts.max_pictures,
        )
        self.registry = registry
        self.switched_off: Collection[str] = ()
        self._shares = TimeShare(clock)
        self._scheduler = Scheduler(runner, options, self._shares)
        self.kept_logits = KeptLogits(int(options.kept_logits_megabytes * 2**20))
        self._starter = Starter(
            self._prompts, loaded.vocabulary, runner, options, window, watcher, self.kept_logits
        )
        self._redraws = RedrawQueue(clock)
        # The requests whose steps are slow to prepare, while they wait for their share of time.
        self._unstarted: dict[int, Request] = {}
        self.watcher = watcher

    @property
    def busy(self) -> bool:
        return self._has_replies or len(self._redraws) > 0

    @property
    def _has_replies(self) -> bool:
        return len(self._scheduler) > 0 or bool(self._unstarted)

    def submit(self, job: int, request: Request) -> list[Event]:
        """Take a request. Its first events come at once, unless it must wait to start."""
        self._shares.open(job, (request.pipeline, request.trace))
        if not self._shares.may_run(job):
            self._unstarted[job] = request
            return []
        return self._start(job, request)

    def redraw(self, job: int, redraw: Redraw) -> None:
        """Take a redraw. A later `step` answers it. Someone is watching a trace, so it is first."""
        self._redraws.add(job, self._redrawing(redraw), goes_first=redraw.index is not None)

    def stop(self, job: int) -> list[Event]:
        self._redraws.remove(job)
        self._shares.close(job)
        if self._unstarted.pop(job, None):
            return [Finished("cancelled", ())]
        stopped = self._scheduler.remove(job)
        return stopped.finish("cancelled") if stopped else []

    def step(self) -> list[tuple[int, Event | Redrawn]]:
        """Give each streaming reply its next token or tokens, and go on with the prefills."""
        if self._redraws and (self._redraws.has_rested or not self._has_replies):
            return [
                (job, failure(result) if isinstance(result, BaseException) else result)
                for job, result in self._redraws.step()
            ]
        results: list[tuple[int, Event | Redrawn]] = []
        for job in sorted(self._unstarted, key=self._shares.rank):
            if self._shares.may_run(job):
                request = self._unstarted.pop(job)
                with speaking(request.language):
                    results += [(job, event) for event in self._start(job, request)]
        for job, result in self._scheduler.step():
            event = failure(result) if isinstance(result, BaseException) else result
            if isinstance(event, Finished | Failed):
                self._shares.close(job)
            results.append((job, event))
        return results

    def preview(self, request: Request) -> Preview:
        prompt = self._prompts.build(request)
        return Preview(prompt.text, len(prompt.ids), prompt.start, prompt.extras)

    def tokenize(
        self, text: RawText, start_token: bool = False, is_typed: bool = False
    ) -> Tokenized:
        vocabulary = self._starter.vocabulary
        if is_typed and isinstance(text, str):
            ids = self._prompts.typed_ids(text)
        else:
            ids = self._prompts.raw_ids(text, start_token)
        spellings = tuple(vocabulary.bytes_of(token).hex() for token in ids)
        return Tokenized(ids, text if isinstance(text, str) else vocabulary.decode(ids), spellings)

    def check(self, pipeline: str, files: Named = (), secrets: Named = ()) -> None:
        """Raise if this model cannot run the pipeline."""
        setup = Setup(files=dict(files), secrets=dict(secrets))
        self._starter.sampler(self._parse(pipeline).steps, (), 0, setup)

    def _start(self, job: int, request: Request) -> list[Event]:
        try:
            prompt = self._prompts.build(request)
            with self._shares.turn(job):
                pipeline = self._parse(request.pipeline)
                sequence, started = self._starter.start(job, request, prompt, pipeline)
                events = sequence.begin(request.keep_logits or request.prompt_logprobs)
            if not sequence.done:
                self._scheduler.add(sequence)
        except BaseException as error:
            raise_if_interrupt(error)
            self._shares.close(job)
            return [failure(error)]
        if sequence.done:
            self._shares.close(job)
        return [started, *events]

    def _redrawing(self, redraw: Redraw) -> Work:
        prompt, pipeline = self._prompts.build(redraw.request), self._parse(redraw.request.pipeline)
        return (yield from Redrawing(redraw, prompt, pipeline.steps, self._starter).run())

    def _parse(self, text: str) -> Pipeline:
        pipeline = self.registry.parse(text)
        for step in pipeline.steps:
            if step.name in self.switched_off:
                raise RequestError(
                    tr("The step {name} hung, and is switched off.", name=step.name),
                    ErrorCode.STEP_SWITCHED_OFF,
                    step.name,
                )
        return pipeline


def failure(error: BaseException) -> Failed:
    """What to tell the user, short enough for a chat. The log gets whatever is cut."""
    failed = _explain(error)
    # A plugin's message may hold half a surrogate pair, which cannot be sent.
    message = failed.message.encode(errors="replace").decode()
    if len(message) > _LONGEST_MESSAGE:
        log.warning("A reply failed: %s", message)
        message = clip(message, _LONGEST_MESSAGE)
    return dataclasses.replace(failed, message=message)


def _explain(error: BaseException) -> Failed:
    """The error as a failure. A fault that is not the user's is logged too."""
    if isinstance(error, RequestError):
        return Failed.from_error(error)
    if isinstance(error, PipelineError):
        return Failed(str(error), ErrorCode.INVALID_REQUEST)
    if isinstance(error, LogitsError):
        return Failed(str(error), ErrorCode.INTERNAL)
    if isinstance(error, StepError):
        # The traceback is for the plugin's author. A refused parameter needs none.
        if error.__cause__:
            log.warning("The step %s failed", error.step, exc_info=error.__cause__)
        return Failed(str(error), ErrorCode.STEP_FAILED, error.step)
    if is_out_of_memory(error):
        log.warning("Out of memory. A lower context_tokens or parallel_replies needs less.")
        return Failed(marked("The model ran out of memory."), ErrorCode.OUT_OF_MEMORY)
    log.error("A reply failed", exc_info=error)
    return Failed(f"The model failed: {describe_fault(error)}", ErrorCode.INTERNAL)
