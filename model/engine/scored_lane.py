"""A lane that measures the log-probability of each token of its prompt while it prefills."""

from collections.abc import Sequence

from torch import Tensor

from ...strategies import Vocabulary
from ...strategies.logprobs import Logprob, TokenLogprobs, token_logprobs
from ..events import PromptLogprobs
from ..forward.runner import ForwardChunk, Runner
from .lane import Lane

# Every token of a chunk gets a row of logits, so this bounds the memory whatever the prompt.
_MOST_ROWS = 128


class ScoredLane(Lane):
    """Asks for the logits at every token of the prompt, and keeps only a few numbers of each."""

    def __init__(
        self, prompt: Sequence[int], runner: Runner, alternatives: int, vocabulary: Vocabulary
    ) -> None:
        super().__init__(prompt, runner.new_state())
        # A state that cannot prefill in chunks can still take one token after another.
        self._most_rows = _MOST_ROWS if runner.resumable else 1
        self._alternatives = alternatives
        self._vocabulary = vocabulary
        first = Logprob(prompt[0], vocabulary.bytes_of(prompt[0]).hex(), None)
        self._pieces = [PromptLogprobs((TokenLogprobs(first),))]
        self._scored = 1

    @property
    def skippable(self) -> list[int]:
        return []

    def chunk(self, most: int, ahead: Sequence[int] = ()) -> ForwardChunk:
        if self._scored == len(self.prompt):
            return super().chunk(most, ahead)
        tokens = self.pending[: min(most, self._most_rows)]
        return ForwardChunk(self.state, tokens, len(tokens))

    def take(self, chunk: ForwardChunk, logits: Tensor) -> None:
        if self._scored == len(self.prompt):
            super().take(chunk, logits)
            return
        following = self.prompt[self._scored : self._scored + len(logits)]
        entries = (
            token_logprobs(row.float().log_softmax(0), token, self._alternatives, self._vocabulary)
            for row, token in zip(logits, following, strict=False)
        )
        self._pieces.append(PromptLogprobs(tuple(entries)))
        self._scored += len(following)
        del self.pending[: len(chunk.tokens)]
        if not self.pending:
            self.logits = logits[-1:]

    def take_scores(self) -> list[PromptLogprobs]:
        pieces, self._pieces = self._pieces, []
        return pieces
