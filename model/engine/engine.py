"""The inference engine's entry point. It knows nothing of the process that hosts it."""

import logging
from collections.abc import Collection

from ...config.options import ModelOptions
from ...strategies import PipelineError, Registry, StepError
from ...strategies.errors import describe_fault
from ...strategies.sampler import LogitsError, Sampler, StepWatcher
from ..errors import ErrorCode, RequestError
from ..events import Event, Failed, ModelInfo, Preview, Started
from ..forward.runner import LoadedModel
from ..forward.selection import choose_runner
from ..prompt.template import PromptBuilder
from ..request import Request
from ..text.token_bytes import TokenBytes
from .loading import is_out_of_memory
from .scheduler import Scheduler
from .sequence import Sequence

log = logging.getLogger(__name__)


class Engine:
    """Turns requests into sequences, and steps them side by side on one loaded model."""

    def __init__(
        self,
        loaded: LoadedModel,
        options: ModelOptions,
        registry: Registry,
        watcher: StepWatcher = lambda name: None,
    ) -> None:
        window = min(options.context_tokens, loaded.window or options.context_tokens)
        self.info = ModelInfo(
            name=options.model,
            revision=loaded.revision,
            device=str(loaded.model.device),
            context_tokens=window,
            max_concurrent=options.parallel_replies,
            generation_config=loaded.generation_config,
        )
        self.registry = registry
        self.switched_off: Collection[str] = ()
        self._vocabulary = loaded.vocabulary
        self._spell = TokenBytes(loaded.tokenizer).spell
        self._prompts = PromptBuilder(
            loaded.tokenizer, window, options.template_arguments, loaded.marks
        )
        self._scheduler = Scheduler(choose_runner(loaded, options, window), options)
        self._watcher = watcher

    @property
    def busy(self) -> bool:
        return len(self._scheduler) > 0

    def submit(self, job: int, request: Request) -> list[Event]:
        try:
            prompt = self._prompts.build(request)
            limit = self._prompts.reply_limit(request, prompt)
            sampler = self._sampler(request.pipeline, prompt.ids, request.seed)
            state = self._scheduler.runner.new_state()
            sequence = Sequence(
                job, request, prompt, limit, sampler, self._vocabulary, self._spell, state
            )
            events = sequence.begin()
            if not sequence.done:
                self._scheduler.add(sequence)
        except Exception as error:
            return [failure(error)]
        return [Started(prompt.ids, prompt.start, limit), *events]

    def stop(self, job: int) -> list[Event]:
        stopped = self._scheduler.remove(job)
        return stopped.finish("cancelled") if stopped else []

    def step(self) -> list[tuple[int, Event]]:
        """Give each streaming reply its next token or tokens, and go on with the prefills."""
        return [
            (job, failure(result) if isinstance(result, Exception) else result)
            for job, result in self._scheduler.step()
        ]

    def preview(self, request: Request) -> Preview:
        prompt = self._prompts.build(request)
        return Preview(prompt.text, len(prompt.ids), prompt.start)

    def check(self, pipeline: str) -> None:
        self._sampler(pipeline, (), seed=0)

    def _sampler(self, pipeline: str, prompt: tuple[int, ...], seed: int) -> Sampler:
        steps = self.registry.parse(pipeline).steps
        for step in steps:
            if step.name in self.switched_off:
                raise RequestError(
                    f"The step {step.name} hung, and is switched off.",
                    ErrorCode.STEP_SWITCHED_OFF,
                    step.name,
                )
        return Sampler(steps, prompt, seed, self._vocabulary, self._watcher)


def failure(error: Exception) -> Failed:
    """What to tell the user. A fault that is not theirs is logged too."""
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
        return Failed("The model ran out of memory.", ErrorCode.OUT_OF_MEMORY)
    log.error("A reply failed", exc_info=error)
    return Failed(f"The model failed: {describe_fault(error)}", ErrorCode.INTERNAL)
