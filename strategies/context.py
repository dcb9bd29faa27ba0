"""What a step may know about the reply in progress."""

import functools
import random
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from torch import Tensor

from ..config.language import tr
from .progress import Companion, Progress
from .vocabulary import Vocabulary


class Context:
    """One step's view of the reply, at one token."""

    def __init__(self, progress: Progress, index: int, position: int | None = None) -> None:
        """`position` is that of the token which the step is asked about. `prepare` has none."""
        self._progress = progress
        self._index = index
        self._position = position

    def __deepcopy__(self, memo: dict[Any, Any]) -> "Context":
        # A step that keeps its context must see the fork's reply once it is forked.
        return Context(memo.get(Progress, self._progress), self._index, self._position)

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
        Each reply of a population, and each new attempt after a rewind, has numbers of its own.
        """
        variation = "" if self._position is None else self._progress.variation(self._position)
        return random.Random(f"{self._progress.seed}:{len(self.reply)}:{self._index}{variation}")

    @property
    def tokens(self) -> Tensor:
        """The prompt and the reply in one tensor. All steps share it, so do not write into it."""
        return self._progress.tokens

    @property
    def logit_count(self) -> int:
        """How many logits the model gave, which may be more than it has tokens. 0 in `prepare`."""
        return len(self._progress.logits[0]) if self._progress.logits else 0

    @property
    def log_probs(self) -> Tensor:
        """The model's own log-probabilities for this token, by id, as no step has changed them."""
        return self._progress.log_probs()

    @property
    def text(self) -> str:
        """The reply so far as people see it: whole characters, and no special tokens."""
        return self._progress.text.characters

    @property
    def new_text(self) -> str:
        """The end of `text` that the last token added."""
        return self._progress.text.newest

    def token_at(self, offset: int) -> int:
        """The index in `reply` of the token in which `text[offset]` begins.

        For `len(text)` it is that of the token in which the next character has begun or will begin.
        """
        return self._progress.text.token_at(offset)

    @property
    def thought_marks(self) -> tuple[str, str] | None:
        """The texts that open and close the model's reasoning, if it may reason in this reply."""
        return self._progress.setup.thought_marks

    @property
    def thought_length(self) -> int | None:
        """How many tokens the model has reasoned for so far. None if it is not reasoning now."""
        start = self._progress.thought_start()
        return None if start is None else len(self.reply) - start

    @property
    def system(self) -> str:
        return self._progress.setup.system

    @property
    def messages(self) -> Sequence[tuple[str, str]]:
        """The conversation behind the prompt, as pairs of "user" or "assistant" and a text."""
        return self._progress.setup.messages

    def add_companion(
        self, system: str | None = None, messages: Iterable[tuple[str, str]] | None = None
    ) -> None:
        """In `prepare`: have the model also follow the reply in a changed conversation."""
        if self._position is not None:
            raise ValueError("add_companion() belongs in prepare()")
        pairs = None if messages is None else tuple((role, text) for role, text in messages)
        if any(role not in ("user", "assistant") for role, _ in pairs or ()):
            raise ValueError('a companion\'s roles are "user" and "assistant"')
        self._progress.companions[self._index] = Companion(system, pairs)

    @property
    def companion_log_probs(self) -> Tensor:
        """Like `log_probs`, in the context that this step gave to `add_companion`."""
        if self._index not in self._progress.companions:
            raise ValueError("call context.add_companion() in prepare() first")
        return self._progress.log_probs(1 + list(self._progress.companions).index(self._index))

    def read_file(self, reference: str) -> str:
        """The text of the uploaded file that a pipeline names, as in "@schema"."""
        return _look_up(self._progress.setup.files, "file", reference)

    def read_secret(self, reference: str) -> str:
        """The value that a `Secret` parameter names."""
        return _look_up(self._progress.setup.secrets, "secret", reference)


def _look_up(known: Mapping[str, str], kind: str, reference: str) -> str:
    name = reference.removeprefix("@").lower()
    if name not in known:
        raise ValueError(
            tr("there is no file called {name}", name=f"@{name}")
            if kind == "file"
            else tr("there is no secret called @{name}", name=name)
        )
    return known[name]
