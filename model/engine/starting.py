"""Makes a sequence of a request: its prompts, its steps, and its room in the batch."""

import dataclasses
import math

from ...config.language import sentences, tr
from ...config.options import ModelOptions
from ...strategies import Rewinder, Step, Vocabulary
from ...strategies.hypothesis import Bounds, Reader
from ...strategies.pipeline.pipeline import Pipeline
from ...strategies.primitives import judges_validity
from ...strategies.progress import Companion, Setup
from ...strategies.sampler import Sampler, StepWatcher
from ...strategies.search import Search, population_size
from ..errors import ErrorCode, RequestError
from ..events import Started
from ..forward.paged_cache import PAGE
from ..forward.runner import Runner
from ..prompt.extras import limited_to, messages_from
from ..prompt.marks import KNOWN_MARKS, Marks
from ..prompt.template import Prompt, PromptBuilder
from ..request import MOST_LOGPROBS, Message, Request
from ..text.reply_text import ReplyText
from .kept_logits import KeptLogits
from .lane import Lane
from .scored_lane import ScoredLane
from .sequence import Sequence


@dataclasses.dataclass(frozen=True)
class Starter:
    """What one loaded model needs in order to begin a reply."""

    prompts: PromptBuilder
    vocabulary: Vocabulary
    runner: Runner
    options: ModelOptions
    window: int
    watcher: StepWatcher
    kept: KeptLogits

    def start(
        self, job: int, request: Request, prompt: Prompt, pipeline: Pipeline
    ) -> tuple[Sequence, Started]:
        if not 0 <= (alternatives := request.logprobs or 0) <= MOST_LOGPROBS:
            raise RequestError(
                tr(
                    "logprobs must be from 0 to {limit}, not {alternatives}.",
                    limit=MOST_LOGPROBS,
                    alternatives=alternatives,
                )
            )
        if request.prompt_logprobs and prompt.pictures:
            raise RequestError(tr("prompt_logprobs needs a prompt without pictures."))
        text = self._text(request, prompt, pipeline.steps)
        search, prompts = self.search(request, prompt, pipeline.steps, text)
        ids = [each.ids for each in prompts]
        limit = self._reply_limit(request, ids)
        room = self._room(search.size, [len(each) + len(request.prefix) for each in ids], limit)
        lanes = [
            ScoredLane(each.ids, self.runner, alternatives, self.vocabulary)
            if request.prompt_logprobs and index == 0
            else Lane(each.ids, self.runner.new_state(), each.pictures)
            for index, each in enumerate(prompts)
        ]
        kept = self.kept if request.keep_logits else None
        asking = tuple(search.lead.sampler.progress.companions)
        return Sequence(job, request.conversation, search, lanes, room, kept), Started(
            prompt.ids,
            prompt.start,
            limit,
            prompt.whole_quotes,
            room,
            asking,
            str(pipeline),
            prompt.extras,
            len(prompt.pictures),
        )

    def search(
        self, request: Request, prompt: Prompt, steps: tuple[Step, ...], reader: Reader
    ) -> tuple[Search, list[Prompt]]:
        """The request's search, and its own prompt and each companion's."""
        sampler = self.sampler(steps, prompt.ids, request.seed, _setup(request, prompt))
        companions = sampler.progress.companions.values()
        prompts = [
            prompt,
            *(self._companion_prompt(request, prompt, asked) for asked in companions),
        ]
        limit = len(request.prefix) + self._reply_limit(request, [each.ids for each in prompts])
        bounds = Bounds(limit, request.prefix, request.trace, request.logprobs)
        return Search(sampler, reader, bounds, request.route), prompts

    def sampler(
        self, steps: tuple[Step, ...], prompt: tuple[int, ...], seed: int, setup: Setup
    ) -> Sampler:
        """The prepared steps. Raises RequestError if this model cannot give them what they ask."""
        sampler = Sampler(steps, prompt, seed, self.vocabulary, self.watcher, setup)
        size = population_size(sampler)
        lanes = size * (1 + len(sampler.progress.companions))
        if lanes > self.options.parallel_replies:
            raise RequestError(
                tr(
                    "This pipeline needs {lanes} places in the batch, for its replies and their "
                    "second contexts, and parallel_replies allows {parallel_replies}.",
                    lanes=lanes,
                    parallel_replies=self.options.parallel_replies,
                )
            )
        going_back = [step.name for step in steps if isinstance(step, Rewinder)]
        if size > 1:
            going_back.append(steps[-1].name)
        if going_back and not self.runner.resumable:
            raise RequestError(
                tr(
                    "{going_back} needs to fork or rewind the model's state, which this model's "
                    "architecture does not allow.",
                    going_back=going_back[0],
                )
            )
        return sampler

    def _reply_limit(self, request: Request, prompts: list[tuple[int, ...]]) -> int:
        return min(request.max_tokens, self.window - max(map(len, prompts)) - len(request.prefix))

    def _companion_prompt(self, request: Request, prompt: Prompt, companion: Companion) -> Prompt:
        request = limited_to(request, prompt.extras)
        messages = messages_from(request, prompt.start)
        if companion.messages is not None:
            messages = tuple(
                Message("user" if role == "user" else "assistant", text)
                for role, text in companion.messages
            )
        system = request.system if companion.system is None else companion.system
        if companion.system is not None:
            request = dataclasses.replace(request, examples=(), postscript="")
        raw = request.prompt if companion.messages is None else None
        if raw is not None and companion.system is not None:
            # Raw text has no system prompt, so all of it is replaced, as transformers does.
            raw = companion.system or prompt.ids[-1:]
        changed = dataclasses.replace(
            request, messages=messages, prompt=raw, system=system, trim=False
        )
        try:
            return self.prompts.build(changed)
        except RequestError as error:
            message = sentences(tr("A step's second context cannot be used."), error)
            raise RequestError(message, ErrorCode.INVALID_REQUEST) from None

    def _text(self, request: Request, prompt: Prompt, steps: tuple[Step, ...]) -> ReplyText:
        if any(map(judges_validity, steps)):
            # A stop string or a stripped label would make a valid text invalid.
            request = dataclasses.replace(request, stop=(), label_speakers=False)
            prompt = dataclasses.replace(prompt, speakers=(), marks=_for_whole_answer(prompt.marks))
        return ReplyText(request, prompt, self.vocabulary)

    def _room(self, size: int, prompt_lengths: list[int], limit: int) -> int:
        """A place for each lane, but half the batch at most, unless their KV cache needs more.

        A place has memory for one window. The replies of a population share their prompt's.
        """
        tokens = sum(length + size * (limit + 2 * PAGE) for length in prompt_lengths)
        needed = max(math.ceil(tokens / self.window), self.options.parallel_replies // 2)
        return min(size * len(prompt_lengths), needed)


def _for_whole_answer(marks: Marks) -> Marks:
    """Marks under which a closing mark in the answer does not make reasoning of the text before it.

    The parser does that only for a known family that it is told of. It finds such a family's
    thoughts without being told.
    """
    if any(
        (known.opening, known.closing) == (marks.opening, marks.closing) for known in KNOWN_MARKS
    ):
        return dataclasses.replace(marks, opening="", closing="")
    return marks


def _setup(request: Request, prompt: Prompt) -> Setup:
    is_wanted = request.thinking is not False and request.prompt is None
    return Setup(
        system=request.system,
        messages=tuple(
            (message.role, message.text)
            for message in request.messages[prompt.start :]
            if message.role != "system"
        ),
        files=dict(request.files),
        secrets=dict(request.secrets),
        thought_marks=prompt.marks.thought_after(prompt.text, is_wanted),
        prompt_opens_thought=prompt.marks.is_open(prompt.text),
    )
