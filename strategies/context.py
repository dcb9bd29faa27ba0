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

    def __init__(self, progress: Progress, place: int) -> None:
        self._progress = progress
        self._place = place

    @property
    def prompt(self) -> Sequence[int]:
        return self._progress.prompt

    @property
    def reply(self) -> Sequence[int]:
        return self._progress.reply

    @property
    def vocabulary(self) -> Vocabulary:
        """Empty if the sampler was started without one."""
        return self._progress.vocabulary

    @functools.cached_property
    def rng(self) -> random.Random:
        """Randomness that depends only on the seed, the token's position and the step's place.

        With one shared stream, a rounding difference in one step would shift every later draw.
        """
        return random.Random(f"{self._progress.seed}:{len(self.reply)}:{self._place}")

    @property
    def _tokens(self) -> Tensor:
        return self._progress.tokens
