"""A lane: one run of tokens through the model, with its own KV state."""

from collections.abc import Sequence

from torch import Tensor

from ..events import PromptLogprobs
from ..forward.runner import ForwardChunk, KVState
from ..prompt.pictures import PlacedPicture, cache_keys


class Lane:
    """A prompt and a reply after it. A population has a lane for each reply, as has a companion."""

    def __init__(
        self, prompt: Sequence[int], state: KVState, pictures: Sequence[PlacedPicture] = ()
    ) -> None:
        self.state = state
        self.pictures = pictures
        # The prompt as the caches and the KV state know it, which tells pictures apart.
        self.keys = cache_keys(prompt, pictures)
        # The tokens that the model must take in before the next one is sampled: at first the
        # prompt, which is prefilled, and then the last token alone.
        self.pending = list(self.keys)
        # Once nothing is pending: the logits for the next token, and for each token looked ahead.
        self.logits: Tensor | None = None
        self.prompt = prompt

    @property
    def skippable(self) -> list[int]:
        """The pending tokens that a cached state can stand in for. The last needs its logits."""
        return self.pending[:-1]

    def resume(self, state: KVState) -> None:
        """Go on from a cached state, or from before the picture in which that ends."""
        for placed in self.pictures:
            if placed.start < len(state.tokens) < placed.end:
                state.rewind(placed.start)
        self.state = state
        del self.pending[: len(state.tokens)]

    def chunk(self, most: int, ahead: Sequence[int] = ()) -> ForwardChunk:
        """Up to `most` pending tokens, and after the last of them those to look ahead to.

        A picture is never split, and is a chunk of its own.
        """
        known = len(self.state.tokens)
        if placed := next((each for each in self.pictures if each.start >= known), None):
            if placed.start == known:
                tokens = self.pending[: placed.end - known]
                return ForwardChunk(self.state, tokens, 0, placed.picture)
            most = min(most, placed.start - known)
        if most < len(self.pending):
            return ForwardChunk(self.state, self.pending[:most], 0)
        return ForwardChunk(self.state, [*self.pending, *ahead], 1 + len(ahead))

    def take(self, chunk: ForwardChunk, logits: Tensor) -> None:
        del self.pending[: len(chunk.tokens)]
        if chunk.outputs:
            self.logits = logits

    def take_scores(self) -> list[PromptLogprobs]:
        """What a `ScoredLane` has measured since it was last asked."""
        return []

    def fork(self) -> "Lane":
        return Lane(self.prompt, self.state.fork(len(self.state.tokens)), self.pictures)

    def follow(self, reply: Sequence[int]) -> None:
        """Make the reply's last token pending. Whatever the state holds beyond that is dropped."""
        known = len(self.prompt) + len(reply) - 1
        if len(self.state.tokens) > known:
            self.state.rewind(known)
        self.pending = [(reply or self.prompt)[-1]]
        self.logits = None
