"""A sequence: one reply in progress inside the engine."""

from collections.abc import Callable

from torch import Tensor

from ...strategies import Vocabulary
from ...strategies.sampler import Sampler
from ...strategies.trace import trace_token
from ..events import Event, Finish, Finished
from ..forward.runner import ForwardChunk, KVState
from ..prompt.template import Prompt
from ..request import Request
from ..text.reply_text import ReplyText
from .drafter import NgramDrafter

# Few enough that the other replies keep streaming.
_FORCED_AT_ONCE = 32


class Sequence:
    """One reply's tokens, KV state, sampler and text, and the decision that it has ended."""

    def __init__(
        self,
        job: int,
        request: Request,
        prompt: Prompt,
        limit: int,
        sampler: Sampler,
        vocabulary: Vocabulary,
        spell: Callable[[int], bytes],
        state: KVState,
    ) -> None:
        self.job = job
        self.conversation = request.conversation
        self.state = state
        # The tokens that the model must take in before the next one is sampled: at first the
        # prompt, which is prefilled, and then the last token alone.
        self.pending = list(prompt.ids)
        self.cached_tokens = 0
        self.done = False
        self._drafter = NgramDrafter(self.pending)
        self._prefix = request.prefix
        self._traces = request.trace
        self._tokens: list[int] = []
        self._limit = len(request.prefix) + limit
        self._sampler = sampler
        self._spell = spell
        self._end_ids = vocabulary.end_ids
        self._text = ReplyText(request, prompt, vocabulary)

    def begin(self) -> list[Event]:
        """Take the forced prefix at once, unless its logits are needed.

        A step that learns from each draw needs them, to end up in the state that it had before.
        """
        if self._traces or self._sampler.learns:
            return []
        events: list[Event] = []
        for token in self._prefix:
            self._sampler.accept(token)
            events += self._take(token)
        self.pending += self._prefix
        return events

    def forced(self, most: int) -> list[int]:
        """The prefix's tokens after the pending one. The model can take them in the same pass."""
        start = len(self._tokens)
        return list(self._prefix[start : start + self._ahead(min(most, _FORCED_AT_ONCE))])

    def draft(self, most: int) -> list[int]:
        """Tokens that may follow the pending one. The model can check them in the same pass."""
        count = self._ahead(most)
        return self._drafter.draft(count) if count else []

    def take_logits(self, chunk: ForwardChunk, logits: Tensor) -> list[Event]:
        """Sample from each row for as long as the draft proves right, and rewind past the rest.

        The sampler never sees the draft, so speculative decoding changes neither the draws nor a
        step's state.
        """
        del self.pending[: len(chunk.tokens)]
        draft = list(chunk.tokens[len(chunk.tokens) - chunk.outputs + 1 :])
        events: list[Event] = []
        for row in logits:
            events += self._sample(row)
            if self.done or self.pending != draft[:1]:
                break
            del draft[0]
        if draft:
            self.state.rewind(len(self.state.tokens) - len(draft))
        return events

    def _sample(self, logits: Tensor) -> list[Event]:
        count = len(self._tokens)
        drawn, stages = self._sampler.draw(logits, keep_stages=self._traces)
        token = self._prefix[count] if count < len(self._prefix) else drawn
        events: list[Event] = [trace_token(stages, token, drawn, self._spell)] if stages else []
        self._sampler.accept(token)
        self.pending = [token]
        return events + self._take(token)

    def finish(self, reason: Finish) -> list[Event]:
        self.done = True
        rest = self._text.flush()
        reason = "stop" if self._text.stopped else reason
        return [*rest, Finished(reason, tuple(self._tokens), self.cached_tokens)]

    def _ahead(self, most: int) -> int:
        """How many tokens, up to `most`, may follow the pending one. The last needs no pass."""
        return max(0, min(most, self._limit - len(self._tokens) - 1))

    def _take(self, token: int) -> list[Event]:
        self._tokens.append(token)
        self._drafter.add(token)
        may_end = len(self._tokens) >= len(self._prefix)
        if may_end and token in self._end_ids:
            return self.finish("eos")
        events: list[Event] = [*self._text.add(token)]
        if may_end and (self._text.stopped or len(self._tokens) >= self._limit):
            events += self.finish("length")
        return events
