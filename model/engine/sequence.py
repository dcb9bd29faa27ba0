"""One reply in progress: its sampler, its text and when it ends."""

from collections.abc import Callable

from torch import Tensor

from ...strategies import Vocabulary
from ...strategies.sampler import Sampler
from ...strategies.trace import trace_token
from ..events import Event, Finish, Finished
from ..prompt.template import Prompt
from ..request import Request
from ..text.detokenizer import Detokenizer
from ..text.parser import ReplyFilter
from .drafter import Lookup

# Few enough that the other replies keep streaming.
_FORCED_AT_ONCE = 32


class Generation:
    def __init__(
        self,
        request: Request,
        prompt: Prompt,
        limit: int,
        sampler: Sampler,
        vocabulary: Vocabulary,
        spell: Callable[[int], bytes],
    ) -> None:
        # The tokens that the model must read before the next one can be sampled.
        self.unread = [*prompt.ids]
        self.cached_tokens = 0
        self.done = False
        self._lookup = Lookup(self.unread)
        self._prefix = request.prefix
        self._traces = request.trace
        self._tokens: list[int] = []
        self._limit = len(request.prefix) + limit
        self._sampler = sampler
        self._spell = spell
        self._end_ids = vocabulary.end_ids
        self._detokenizer = Detokenizer(vocabulary)
        self._filter = ReplyFilter(request, prompt.speakers, prompt.text)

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
        self.unread += self._prefix
        return events

    def forced(self, most: int) -> list[int]:
        """Tokens of the prefix that follow the unread one. The model can read them with it."""
        return [*self._prefix[len(self._tokens) :][: self._ahead(min(most, _FORCED_AT_ONCE))]]

    def guess(self, most: int) -> list[int]:
        """Tokens that may follow the unread one. The model can check them in the same pass."""
        return self._lookup.guess(most) if (most := self._ahead(most)) else []

    def advance(self, logits: Tensor) -> list[Event]:
        count = len(self._tokens)
        drawn, stages = self._sampler.draw(logits, keep_stages=self._traces)
        token = self._prefix[count] if count < len(self._prefix) else drawn
        events: list[Event] = [trace_token(stages, token, drawn, self._spell)] if stages else []
        self._sampler.accept(token)
        self.unread = [token]
        return events + self._take(token)

    def finish(self, reason: Finish) -> list[Event]:
        self.done = True
        rest = self._filter.add(self._detokenizer.flush(), last=True)
        reason = "stop" if self._filter.stopped else reason
        return [*rest, Finished(reason, tuple(self._tokens), self.cached_tokens)]

    def _ahead(self, most: int) -> int:
        """The reply's last token is never read."""
        return max(0, min(most, self._limit - len(self._tokens) - 1))

    def _take(self, token: int) -> list[Event]:
        self._tokens.append(token)
        self._lookup.add(token)
        may_end = len(self._tokens) >= len(self._prefix)
        if may_end and token in self._end_ids:
            return self.finish("eos")
        events: list[Event] = [*self._filter.add(self._detokenizer.add(token))]
        if may_end and (self._filter.stopped or len(self._tokens) >= self._limit):
            events += self.finish("length")
        return events
