"""What a step may know about the reply in progress."""

import functools
import random
from collections.abc import Iterable, Sequence

import numpy
import torch
from torch import Tensor

from .vocabulary import Vocabulary


class Progress:
    """The part of the context that all the steps of one reply share."""

    def __init__(self, prompt: Iterable[int], seed: int, vocabulary: Vocabulary) -> None:
        self.prompt = tuple(map(int, prompt))
        self.reply: tuple[int, ...] = ()
        self.tokens = torch.tensor(self.prompt, dtype=torch.long)
        self.seed = seed
        self.vocabulary = vocabulary
        self.logit_count = 0

    def append(self, token: int) -> None:
        self.reply += (token,)
        self.tokens = torch.from_numpy(numpy.concatenate([self.tokens.numpy(), [token]]))


class Context:
    """One step's view of the reply, at one token."""

    def __init__(self, progress: Progress, index: int) -> None:
        self._progress = progress
        self._index = index

    @property
    def prompt(self) -> Sequence[int]:
        return self._progress.prompt

    @property
    def reply(self) -> Sequence[int]:
        return self._progress.reply

    @property
    def vocabulary(self) -> Vocabulary:
        """The model's tokens. It is empty if the sampler was started without one."""
        return self._progress.vocabulary

    @functools.cached_property
    def rng(self) -> random.Random:
        """Randomness that depends only on the seed, the token's position and the step's index.

        With one shared stream, a rounding difference in one step would shift every later draw.
        """
        return random.Random(f"{self._progress.seed}:{len(self.reply)}:{self._index}")

    @property
    def tokens(self) -> Tensor:
        """The prompt and the reply in one tensor. All steps share it, so do not write into it."""
        return self._progress.tokens

    @property
    def logit_count(self) -> int:
        """How many logits the model gave, which may be more than it has tokens. 0 in `prepare`."""
        return self._progress.logit_count
