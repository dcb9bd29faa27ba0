"""An example plugin: a cut, two word games, a picker, a watermark and its detector."""

import hashlib
import itertools
import math
import re
from collections.abc import Mapping, Sequence

import torch
from pydantic import Field
from torch import Tensor

from samplecord.strategies import (
    Candidates,
    Context,
    Metric,
    Picker,
    Sample,
    Secret,
    Step,
    StepFacts,
    hookimpl,
)


class Cliff(Step):
    """Cut the likeliest tokens off from the rest at the steepest drop between neighbours."""

    name = "cliff"
    among: int = Field(20, ge=2, le=1000, description="How many of the top tokens to look at")

    def step_facts(self) -> StepFacts:
        return StepFacts(stage="cut", cuts=True, keeps_top_token=True)

    def apply(self, candidates: Candidates, context: Context) -> Candidates:
        if len(candidates) == 1:
            return candidates
        top = candidates.logits.topk(min(self.among, len(candidates))).values
        edge = top[(top[:-1] - top[1:]).argmax()]
        return candidates.keep(candidates.logits >= edge)


class Lipogram(Step):
    """Write without a letter, as in the novel Gadsby."""

    name = "lipogram"
    letters: str = Field("e", min_length=1, max_length=26, description="The letters to avoid")
    _forbidden: Tensor

    def step_facts(self) -> StepFacts:
        return StepFacts(stage="first", forbids_tokens=True)

    def prepare(self, context: Context) -> None:
        vocabulary = context.vocabulary
        self._forbidden = torch.zeros(len(vocabulary) + 1, dtype=torch.bool)
        for letter in self.letters.lower() + self.letters.upper():
            self._forbidden[vocabulary.containing(letter)] = True
        # An end token such as <|im_end|> has letters too, and the reply must be able to end.
        self._forbidden[list(vocabulary.special_ids)] = False

    def apply(self, candidates: Candidates, context: Context) -> Candidates:
        return candidates.keep(~look_up(self._forbidden, candidates))


class Acrostic(Step):
    """Start each word with the next letter of a text. One letter alliterates."""

    name = "acrostic"
    text: str = Field(pattern="^[A-Za-z]{1,200}$", description="Letters", examples=["cat", "s"])
    # For each token: its first letter, and whether something separates that from the last word.
    _initial: Tensor
    _separated: Tensor
    _words: int = 0
    _in_word: bool = False

    def step_facts(self) -> StepFacts:
        return StepFacts(stage="first", forbids_tokens=True)

    def prepare(self, context: Context) -> None:
        texts = [*context.vocabulary.texts, ""]
        for special in context.vocabulary.special_ids:
            texts[special] = ""
        letters = [re.search(r"[^\W\d_]", text) for text in texts]
        self._initial = torch.tensor([ord(hit[0].lower()[0]) if hit else 0 for hit in letters])
        self._separated = torch.tensor([not text.lstrip("'’")[:1].isalpha() for text in texts])

    def apply(self, candidates: Candidates, context: Context) -> Candidates:
        wanted = ord(self.text[self._words % len(self.text)].lower())
        wrong = self._starts_word() & (self._initial != wanted)
        return candidates.keep(~look_up(wrong, candidates))

    def accept(self, token: int, context: Context) -> None:
        if text := context.vocabulary.decode([token]):
            self._words += int(self._starts_word()[token])
            self._in_word = text[-1].isalpha()

    def _starts_word(self) -> Tensor:
        return (self._initial > 0) & (self._separated | (not self._in_word))


class BestOf(Picker):
    """Draw several tokens and take the likeliest: between multinomial (1) and greedy (many)."""

    name = "best_of"
    draws: int = Field(2, ge=1, le=100, description="How many tokens to draw")

    def pick(self, candidates: Candidates, context: Context) -> int:
        running = candidates.probs.double().cumsum(0)
        points = running[-1] * torch.tensor([context.rng.random() for _ in range(self.draws)])
        drawn = torch.searchsorted(running, points)
        return int(candidates.ids[drawn[candidates.logits[drawn].argmax()]])


class Watermark(Step):
    """Favour a quarter of the tokens, which a secret key and the previous token choose."""

    name = "watermark"
    credit = "Kirchenbauer et al., A Watermark for Large Language Models (2023)"
    key: Secret = Field(description="The key, as the @name of a secret")
    delta: float = Field(2.0, ge=0, le=20, description="What the green tokens' logits gain")
    _key: str

    def step_facts(self) -> StepFacts:
        return StepFacts(stage="penalty", is_noop=self.delta == 0)

    def prepare(self, context: Context) -> None:
        self._key = context.read_secret(self.key)

    def apply(self, candidates: Candidates, context: Context) -> Candidates:
        # A detector has no prompt, so it could not score the first token.
        if not context.reply:
            return candidates
        green = green_list(self._key, context.reply[-1], int(candidates.ids.max()) + 1)
        return candidates.with_logits(candidates.logits + self.delta * green[candidates.ids])


def green_list(key: str, previous: int, size: int) -> Tensor:
    """For each id below `size`, whether it is green. A larger size only makes the list longer."""
    noise = hashlib.shake_256(f"{previous}:{key}".encode()).digest(size)
    return torch.frombuffer(bytearray(noise), dtype=torch.uint8) < 64


def watermark_z(token_ids: Sequence[int], key: str) -> float:
    """How many standard deviations more green tokens there are than chance gives.

    Above 4, the text is marked with this key. A pair of tokens that comes again counts once, or
    repetition alone could look like a mark.
    """
    pairs = set(itertools.pairwise(token_ids))
    if not pairs:
        return 0.0
    green = sum(bool(green_list(key, previous, token + 1)[token]) for previous, token in pairs)
    return (green - len(pairs) / 4) / math.sqrt(3 * len(pairs) / 16)


class WatermarkZ(Metric):
    """The detector's score, under the key of the first watermark among the compared pipelines."""

    name = "watermark_z"

    def prepare(self, steps: Sequence[Step], secrets: Mapping[str, str]) -> None:
        keys = (secrets[step.key.lower()] for step in steps if isinstance(step, Watermark))
        self._key = next(keys, None)

    def score(self, sample: Sample) -> float | None:
        return None if self._key is None else watermark_z(sample.token_ids, self._key)


def look_up(table: Tensor, candidates: Candidates) -> Tensor:
    """Each candidate's entry. Ids past the last token, which many models have, share the last."""
    return table[candidates.ids.clamp(max=len(table) - 1)]


@hookimpl
def sampling_steps() -> list[type[Step]]:
    return [Cliff, Lipogram, Acrostic, BestOf, Watermark]


@hookimpl
def evaluation_metrics() -> list[type[Metric]]:
    return [WatermarkZ]
