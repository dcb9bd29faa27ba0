"""A plugin written against release 0.1.0, using all of its documented API. Never edit it."""

from typing import ClassVar

import torch
from pydantic import Field
from transformers import RepetitionPenaltyLogitsProcessor, TopKLogitsWarper

from samplecord.strategies import Candidates, Context, Picker, Step, hookimpl, wrap_processor


class Cooldown(Step):
    """Lower the tokens that were used lately.

    Its members have names that a later Step might want for itself.
    """

    name = "cooldown"
    credit = "The samplecord tests"
    keeps_top_token: ClassVar[bool] = True
    window: int = Field(4, ge=1, le=100, description="Tokens remembered")
    stage: str = Field("cut", description="A label")
    is_noop: bool = Field(True, kw_only=True, description="A label too")
    _recent: list[int] = []

    def facts(self) -> list[int]:
        return self._recent[-self.window :]

    def leaves_one_token(self) -> bool:
        return True

    def prepare(self, context: Context) -> None:
        if not self.stage:
            raise ValueError("the stage is empty")
        self._recent = list(context.prompt)

    def apply(self, candidates: Candidates, context: Context) -> Candidates:
        used = torch.isin(candidates.ids, torch.tensor(self.facts(), dtype=torch.long))
        return candidates.with_logits(torch.where(used, candidates.logits - 4, candidates.logits))

    def accept(self, token: int, context: Context) -> None:
        assert context.reply[-1] == token
        self._recent.append(token)


class Avoid(Step):
    """Remove the tokens that contain a text, and those that would repeat the reply's last one."""

    name = "avoid"
    text: str = Field(min_length=1, description="The text to avoid", examples=["a"])

    def apply(self, candidates: Candidates, context: Context) -> Candidates:
        vocabulary = context.vocabulary
        avoided = set(vocabulary.containing(self.text).tolist())
        if context.reply and vocabulary.texts[context.reply[-1]]:
            avoided |= set(vocabulary.encode(vocabulary.decode(context.reply[-1:])))
        avoided -= vocabulary.special_ids | vocabulary.end_ids
        mask = torch.isin(candidates.ids, torch.tensor(sorted(avoided), dtype=torch.long))
        return candidates.with_logits(candidates.logits.masked_fill(mask, -torch.inf))


class Lottery(Picker):
    """Give each likely token the same chance."""

    name = "lottery"
    cuts: float = Field(0.05, ge=0, le=1, description="Lowest probability kept")

    def apply(self, candidates: Candidates, context: Context) -> Candidates:
        return candidates.keep(candidates.probs >= self.cuts)

    def pick(self, candidates: Candidates, context: Context) -> int:
        ids = sorted(candidates.ids.tolist())
        return ids[int(context.rng.random() * len(ids))]


@hookimpl
def sampling_steps():
    return [
        Cooldown,
        Avoid,
        Lottery,
        wrap_processor(TopKLogitsWarper, "hf_top_k", min_tokens_to_keep=1),
        wrap_processor(RepetitionPenaltyLogitsProcessor(1.5), "hf_penalty"),
    ]
