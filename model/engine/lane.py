"""A lane: one run of tokens through the model, with its own KV state."""

from collections.abc import Sequence

from torch import Tensor

from ..events import PromptLogprobs
from ..forward.runner import ForwardChunk, KVState


class Lane:
    """A prompt and a reply after it. A population has a lane for each reply, as has a companion."""

    def __init__(self, prompt: Sequence[int], state: KVState) -> None:
        self.state = state
        # The tokens that the model must take in before the next one is sampled: at first the
        # prompt, which is prefilled, and then the last token alone.
        self.pending = list(prompt)
        # Once nothing is pending: the logits for the next token, and for each token looked ahead.
        self.logits: Tensor | None = None
        self.prompt = prompt

    @property
    def skippable(self) -> list[int]:
        """The pending tokens that a cached state can stand in for. The last needs its logits."""
        return self.pending[:-1]

    def chunk(self, most: int, ahead: Sequence[int] = ()) -> ForwardChunk:
        """Up to `most` pending tokens, and after the last of them those to look ahead to."""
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
        return Lane(self.prompt, self.state.fork(len(self.state.tokens)))

    def follow(self, reply: Sequence[int]) -> None:
        """Make the reply's last token pending. Whatever the state holds beyond that is dropped."""
        known = len(self.prompt) + len(reply) - 1
        if len(self.state.tokens) > known:
            self.state.rewind(known)
        self.pending = [(reply or self.prompt)[-1]]
        self.logits = None
