"""One reply in progress: its sampler, its text and when it ends."""

from torch import Tensor

from ..strategies import Vocabulary
from ..strategies.sampler import Sampler
from .detokenizer import Detokenizer
from .events import Event, Finish, Finished
from .lookup import Lookup
from .prompt import Prompt
from .reply_filter import ReplyFilter
from .request import Request


class Generation:
    def __init__(
        self, request: Request, prompt: Prompt, limit: int, sampler: Sampler, vocabulary: Vocabulary
    ) -> None:
        # The tokens that the model must read before the next one can be sampled.
        self.unread = [*prompt.ids, *request.prefix]
        self.cached_tokens = 0
        self.done = False
        self._lookup = Lookup(self.unread)
        self._prefix = request.prefix
        self._tokens: list[int] = []
        self._limit = len(request.prefix) + limit
        self._sampler = sampler
        self._end_ids = vocabulary.end_ids
        self._detokenizer = Detokenizer(vocabulary)
        self._filter = ReplyFilter(request, prompt.speakers, prompt.text)

    def begin(self) -> list[Event]:
        """Take the forced prefix as the reply's start."""
        for token in self._prefix:
            self._sampler.accept(token)
        self._tokens += self._prefix
        return [*self._filter.add("".join(map(self._detokenizer.add, self._prefix)))]

    def guess(self, most: int) -> list[int]:
        """Tokens that may follow the unread one. The model can check them in the same pass."""
        return self._lookup.guess(min(most, self._limit - len(self._tokens) - 1))

    def advance(self, logits: Tensor) -> list[Event]:
        token = self._sampler.sample(logits)
        self._tokens.append(token)
        self._lookup.add(token)
        self.unread = [token]
        if token in self._end_ids:
            return self.finish("eos")
        events: list[Event] = [*self._filter.add(self._detokenizer.add(token))]
        if self._filter.stopped or len(self._tokens) >= self._limit:
            events += self.finish("length")
        return events

    def finish(self, reason: Finish) -> list[Event]:
        self.done = True
        rest = self._filter.add(self._detokenizer.flush(), last=True)
        reason = "stop" if self._filter.stopped else reason
        return [*rest, Finished(reason, tuple(self._tokens), self.cached_tokens)]
