"""A pipeline as a `LogitsProcessor`, for the `generate` of transformers."""

import itertools
import math
from collections.abc import Iterable, Mapping
from secrets import randbits
from typing import Any

import torch
from torch import Tensor
from transformers import LogitsProcessor, PreTrainedTokenizerBase

from ...strategies import PipelineError, StepError, Vocabulary
from ...strategies.pipeline.pipeline import Pipeline
from ...strategies.progress import Setup
from ...strategies.sampler import Sampler
from ..errors import RequestError
from ..prompt.marks import find_marks
from .pipelines import PathName, PipelineLike, PluginPaths, by_name, resolve_pipeline


def logits_processor(
    pipeline: PipelineLike,
    tokenizer: Any,
    *,
    seed: int | None = None,
    pick: bool = True,
    plugins: PathName | Iterable[PathName] = (),
    files: Mapping[str, str] | None = None,
    secrets: Mapping[str, str] | None = None,
) -> LogitsProcessor:
    """A processor that runs a pipeline. Raises RequestError if a step needs more than logits.

    It leaves only the token that the picker drew, so no later setting of `generate` has any effect.
    With `pick=False` it leaves all that the picker would draw from, and transformers chooses.
    """
    if not isinstance(tokenizer, PreTrainedTokenizerBase):
        raise TypeError("tokenizer must be the model's own, as from AutoTokenizer.from_pretrained.")
    paths, preset_files = PluginPaths(plugins), {}
    try:
        if not isinstance(pipeline, Pipeline):
            text, preset_files = resolve_pipeline(pipeline, paths)
            pipeline = paths.registry().parse(text)
        named = by_name({**preset_files, **(files or {})}), by_name(secrets or {})
        return PipelineProcessor(pipeline, tokenizer, seed, pick, *named)
    except (PipelineError, StepError) as error:
        raise RequestError(f"This pipeline cannot be a LogitsProcessor. {error}") from None


class PipelineProcessor(LogitsProcessor):
    """Keeps a sampler for each row of the batch, and tells it of the tokens that were chosen."""

    def __init__(
        self,
        pipeline: Pipeline,
        tokenizer: Any,
        seed: int | None,
        pick: bool,
        files: Mapping[str, str],
        secrets: Mapping[str, str],
    ) -> None:
        self._marks = find_marks(tokenizer, {})
        self._vocabulary = Vocabulary.from_tokenizer(tokenizer, end_ids=self._marks.end_ids)
        # It refuses the steps that go back, search or read a second context.
        pipeline.start((), 0, self._vocabulary, files=files, secrets=secrets)
        self._pipeline = pipeline
        self._padding = tokenizer.pad_token_id
        self._seed, self._pick = seed, pick
        self._files, self._secrets = files, secrets
        # The input of the first call for this batch, and of the last.
        self._prompts = self._seen = torch.empty(0, 0)
        # The scores that the last call returned.
        self._offered = torch.empty(0, 0)
        # None for a row that has ended. It repeats its last token.
        self._samplers: list[Sampler | None] = []

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:  # pyright: ignore[reportIncompatibleMethodOverride]
        self._follow(input_ids.cpu())
        rows = [
            self._scores(sampler, logits) if sampler else _only(int(ids[-1]), logits)
            for sampler, ids, logits in zip(self._samplers, input_ids, scores, strict=True)
        ]
        self._offered = torch.stack(rows)
        return self._offered.clone()

    def _follow(self, ids: Tensor) -> None:
        """Accept each row's new token, or start afresh if this is another call of `generate`."""
        length, began = ids.shape[1], self._prompts.shape[1]
        if _equal(ids[:, :-1], self._seen):
            for row, token in enumerate(ids[:, -1].tolist()):
                self._accept(row, token)
        elif began < length <= self._seen.shape[1] + 1 and _equal(ids[:, :began], self._prompts):
            raise RequestError(
                "A pipeline follows each row token by token, so it cannot be used with num_beams "
                "or assisted decoding. If this is a new prompt that goes on from the last one, "
                "give it a new processor."
            )
        else:
            self._samplers = []
        if not any(self._samplers):
            seed = randbits(32) if self._seed is None else self._seed
            prompts = [self._unpadded(row) for row in ids.tolist()]
            self._samplers = [self._start(row, seed + at) for at, row in enumerate(prompts)]
            self._prompts = ids.clone()
        self._seen = ids.clone()

    def _unpadded(self, row: list[int]) -> list[int]:
        return list(itertools.dropwhile(lambda token: token == self._padding, row)) or row

    def _start(self, prompt: list[int], seed: int) -> Sampler:
        text = self._vocabulary.decode(prompt)
        setup = Setup(
            files=self._files,
            secrets=self._secrets,
            thought_marks=self._marks.thought_after(text),
            prompt_opens_thought=self._marks.is_open(text),
        )
        return Sampler(self._pipeline.steps, prompt, seed, self._vocabulary, setup=setup)

    def _accept(self, row: int, token: int) -> None:
        # A token that was not offered is padding, after a stop that only transformers knows of.
        if token in self._vocabulary.end_ids or self._offered[row, token] == -math.inf:
            self._samplers[row] = None
        elif sampler := self._samplers[row]:
            sampler.accept(token)

    def _scores(self, sampler: Sampler, logits: Tensor) -> Tensor:
        candidates = sampler.narrow([logits])[-1]
        if self._pick:
            return _only(sampler.pick(candidates), logits)
        scores = torch.full(logits.shape, -math.inf)
        scores[candidates.ids] = candidates.logits
        return scores.to(logits)


def _only(token: int, like: Tensor) -> Tensor:
    scores = torch.full_like(like, -math.inf)
    scores[token] = 0
    return scores


def _equal(first: Tensor, second: Tensor) -> bool:
    return first.shape == second.shape and bool((first == second).all())
