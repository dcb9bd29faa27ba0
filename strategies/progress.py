"""The state of one reply that all of its steps share. Steps see it through a Context."""

import bisect
import codecs
import copy
import dataclasses
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy
import torch
from torch import Tensor

from .route import Detour, Route
from .vocabulary import Vocabulary


@dataclass(frozen=True, kw_only=True)
class Setup:
    """What a reply's steps may know besides its tokens."""

    system: str = ""
    # Pairs of a role and a text.
    messages: tuple[tuple[str, str], ...] = ()
    # What the pipeline's @names stand for.
    files: Mapping[str, str] = field(default_factory=dict)
    secrets: Mapping[str, str] = field(default_factory=dict, repr=False)
    # The texts that open and close the model's reasoning, if it may reason in this reply.
    thought_marks: tuple[str, str] | None = None
    prompt_opens_thought: bool = False


@dataclass(frozen=True)
class Companion:
    """A second context that a step has asked for. None is as in the reply's own context."""

    system: str | None
    messages: tuple[tuple[str, str], ...] | None


class Progress:
    """A reply's tokens so far, the logits for the next one, and the route that led here."""

    def __init__(
        self, prompt: Iterable[int], seed: int, vocabulary: Vocabulary, setup: Setup
    ) -> None:
        self.prompt = tuple(map(int, prompt))
        self.reply: tuple[int, ...] = ()
        self.tokens = torch.from_numpy(numpy.array(self.prompt, dtype=numpy.int64))
        self.seed = seed
        self.vocabulary = vocabulary
        self.setup = setup
        # By the index of the step that asked.
        self.companions: dict[int, Companion] = {}
        # The model's logits for the reply's own context, and then for each companion.
        self.logits: Sequence[Tensor] = ()
        self.route = Route()
        self._log_probs: dict[int, Tensor] = {}
        self._text = _Text(vocabulary)
        # For each position, how often a token there was taken back.
        self._attempts: Counter[int] = Counter()
        # For each position, the detours that began there since an earlier token last changed.
        self._rejections: dict[int, tuple[Detour, ...]] = {}

    def fork(self) -> Self:
        twin = copy.copy(self)
        twin._text = self._text.copy()
        twin._attempts = self._attempts.copy()
        return twin

    def append(self, token: int) -> None:
        self.reply += (token,)
        self.tokens = torch.from_numpy(numpy.concatenate([self.tokens.numpy(), [token]]))

    def use_logits(self, logits: Sequence[Tensor]) -> None:
        self.logits = logits
        self._log_probs = {}

    def log_probs(self, context: int = 0) -> Tensor:
        if context not in self._log_probs:
            self._log_probs[context] = self.logits[context].detach().cpu().float().log_softmax(0)
        return self._log_probs[context]

    def follow(self, route: Route) -> None:
        """Draw from here on as a reply did that took this route."""
        self.route = route
        for detour in route.detours:
            self._remember(detour)

    def take_back(self, step: str, position: int) -> None:
        """Drop the reply's tokens from `position` on, and add that to the route."""
        tokens = self.reply[position:]
        detour = Detour(step, position, tokens, self.vocabulary.decode(tokens))
        self.route = dataclasses.replace(self.route, detours=(*self.route.detours, detour))
        self._remember(detour)
        self.reply = self.reply[:position]
        self.tokens = self.tokens[: len(self.prompt) + position]
        self._text.truncate(position)

    def rejected(self, step: str) -> list[int]:
        """The tokens that this step has taken back at the next position."""
        detours = self._rejections.get(len(self.reply), ())
        return [detour.tokens[0] for detour in detours if detour.step == step]

    def variation(self, position: int) -> str:
        """What sets the draws at a position apart from a plain reply's, which has nothing."""
        streams = (stream for start, stream in reversed(self.route.streams) if start <= position)
        stream, attempt = next(streams, 0), self._attempts[position]
        return f":{stream}:{attempt}" if stream or attempt else ""

    @property
    def text(self) -> "_Text":
        """The reply as text. It is decoded only if a step asks."""
        self._text.catch_up(self.reply)
        return self._text

    def thought_start(self) -> int | None:
        """The index in the reply of the first token of a thought that is still open."""
        if not self.setup.thought_marks:
            return None
        opening, closing = (mark.encode() for mark in self.setup.thought_marks)
        data, start = self.text.data, 0
        if not self.setup.prompt_opens_thought:
            if not data.lstrip().startswith(opening):
                return None
            start = data.index(opening) + len(opening)
        return None if closing in data[start:] else self.text.tokens_in(start)

    def _remember(self, detour: Detour) -> None:
        self._attempts.update(range(detour.position, detour.position + len(detour.tokens)))
        kept = {at: found for at, found in self._rejections.items() if at <= detour.position}
        kept[detour.position] = (*kept.get(detour.position, ()), detour)
        self._rejections = kept


class _Boundary(NamedTuple):
    """Where the decoding stands between two tokens."""

    byte_count: int
    character_count: int
    # The start of a character that is not whole yet, and the index of the token that began it.
    unfinished: bytes
    begun_by: int


class _Text:
    """A reply's bytes, the characters that people will see, and the token behind each."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self.data = b""
        self.characters = ""
        self._owners: list[int] = []
        self._boundaries = [_Boundary(0, 0, b"", 0)]

    @property
    def newest(self) -> str:
        """The characters that the last token completed."""
        return self.characters[self._boundaries[-2:][0].character_count :]

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin._owners = self._owners.copy()
        twin._boundaries = self._boundaries.copy()
        return twin

    def catch_up(self, reply: Sequence[int]) -> None:
        for index in range(len(self._boundaries) - 1, len(reply)):
            self._add(index, reply[index])

    def truncate(self, length: int) -> None:
        del self._boundaries[length + 1 :]
        last = self._boundaries[-1]
        self.data = self.data[: last.byte_count]
        self.characters = self.characters[: last.character_count]
        del self._owners[last.character_count :]

    def token_at(self, offset: int) -> int:
        return self._owners[offset] if offset < len(self._owners) else self._boundaries[-1].begun_by

    def tokens_in(self, byte_count: int) -> int:
        """How many tokens it takes to reach this many bytes."""
        return bisect.bisect_left(self._boundaries, byte_count, key=lambda at: at.byte_count)

    def _add(self, index: int, token: int) -> None:
        before, data = self._boundaries[-1], self._vocabulary.bytes_of(token)
        self.data += data
        # People see neither special tokens nor invalid bytes, so a phrase goes on across them.
        visible = before.unfinished + (b"" if token in self._vocabulary.special_ids else data)
        piece, used = codecs.utf_8_decode(visible, "ignore", False)
        piece = piece.replace("\ufffd", "")
        # The first character is an earlier token's, unless what that token began came to nothing.
        is_continued = visible.startswith(piece[0].encode()) if piece else used == 0
        owners = [before.begun_by if is_continued else index, *[index] * len(piece)]
        self.characters += piece
        self._owners += owners[:-1]
        unfinished = visible[used:]
        begun_by = owners[-1] if unfinished else index + 1
        self._boundaries.append(
            _Boundary(len(self.data), len(self.characters), unfinished, begun_by)
        )
