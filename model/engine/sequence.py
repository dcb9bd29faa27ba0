"""A sequence: one request in progress inside the engine."""

from collections.abc import Iterator

from torch import Tensor

from ...config.language import Language, current_language
from ...strategies.search import Search
from ..events import Event, Finish, Finished, Searching
from ..forward.runner import KVState
from .drafter import NgramDrafter
from .kept_logits import KeptLogits
from .lane import Lane

# Few enough that the other replies keep streaming.
_FORCED_AT_ONCE = 32


class Sequence:
    """Joins a reply's search to the model: it keeps a lane for each context that needs logits."""

    def __init__(
        self,
        job: int,
        conversation: str,
        search: Search,
        lanes: list[Lane],
        room: int,
        kept: KeptLogits | None = None,
    ) -> None:
        """`lanes` are the reply's own and then each companion's. Its logits go into `kept`."""
        self.job = job
        self.conversation = conversation
        # That of its request, for the errors of its steps.
        self.language: Language = current_language()
        # How many of the batch's places it takes.
        self.room = room
        self.cached_tokens = 0
        self.done = False
        # How many rounds the last `sample` went through.
        self.sampled = 0
        # The tokens that this pass takes after the pending one, in the hope that they are drawn.
        self.ahead: list[int] = []
        self._search = search
        self._prompts = [lane.keys for lane in lanes]
        self._prompt = tuple(lanes[0].prompt)
        self._kept = kept
        self._drafter = NgramDrafter(self._prompt)
        self._forced: list[int] = []
        # For each live hypothesis, a lane for each prompt.
        self._lanes = [lanes]

    @property
    def lanes(self) -> list[Lane]:
        return [lane for own in self._lanes for lane in own]

    @property
    def has_logits(self) -> bool:
        return all(lane.logits is not None for lane in self.lanes)

    @property
    def is_decoding(self) -> bool:
        """Whether every lane is past its prefill, and waits with one token."""
        return all(len(lane.pending) == 1 for lane in self.lanes)

    def begin(self, needs_pass: bool = False) -> list[Event]:
        """Take the given prefix at once, unless the caller, a trace or a step needs its logits."""
        if not needs_pass:
            self._search.skip_prefix()
        for token in self._search.lead.tokens:
            self._drafter.add(token)
        for lane in self.lanes:
            lane.pending += self._search.lead.tokens
        return self._events()

    def forced(self, most: int) -> list[int]:
        """Tokens that are known to follow: those of the prefix, or what a constraint expects."""
        return self._forced[: self._search.may_look_ahead(min(most, _FORCED_AT_ONCE))]

    def draft(self, most: int, least_chance: float) -> list[int]:
        """Tokens that may follow the pending one. The model can check them in the same pass."""
        count = self._search.may_look_ahead(most)
        return self._drafter.draft(count, least_chance) if count else []

    def sample(self) -> list[Event]:
        """Go on from each row of logits, for as long as the tokens looked ahead prove right.

        The steps never see those tokens, so looking ahead changes neither draws nor their state.
        """
        search, self.sampled = self._search, 0
        scores = self._lanes[0][0].take_scores()
        if not search.live:
            return [*scores, *self.finish("length")]
        for logits, expected in zip(self._rows(), [*self.ahead, None], strict=True):
            length = len(search.lead.tokens)
            if self._kept and not search.is_spread:
                self._kept.keep(self._prompts, search.lead.tokens, logits[0])
            search.advance(logits)
            self.sampled += 1
            if len(search.lead.tokens) > length:
                self._drafter.add(search.lead.tokens[-1])
            elif not search.is_spread:
                self._drafter = NgramDrafter(self._prompt + search.lead.tokens)
            if not search.live or search.lead.tokens[length:] != (expected,):
                break
        self.ahead = []
        if search.live:
            self._follow_search()
            self._forced = search.forced(_FORCED_AT_ONCE)
        return [*scores, *self._events()]

    def finish(self, reason: Finish) -> list[Event]:
        """End the reply with the tokens that are final."""
        self.done = True
        lead = self._search.lead
        events = [*lead.take_output(), *lead.reader.flush()]
        finished = Finished(
            "stop" if lead.reader.stopped else reason,
            lead.tokens[: lead.final],
            self.cached_tokens,
            route=lead.route,
            unsatisfied=tuple(lead.unsatisfied()),
        )
        return [*events, finished]

    def give_up_states(self) -> list[KVState]:
        """Release the KV states, but for those of one reply: its own, then its companions'."""
        kept = self._lanes.pop(min(self._search.lead.origin, len(self._lanes) - 1))
        for lane in self.lanes:
            lane.state.release()
        self._lanes = []
        return [lane.state for lane in kept]

    def _rows(self) -> Iterator[list[list[Tensor]]]:
        """For each token of this pass, every hypothesis's logits in each of its contexts."""
        for row in range(1 + len(self.ahead)):
            yield [
                [lane.logits[row] for lane in own if lane.logits is not None] for own in self._lanes
            ]

    def _follow_search(self) -> None:
        """Fork, release and rewind the lanes, so that each live hypothesis has its own."""
        live, earlier = self._search.live, self._lanes
        origins = [hypothesis.origin for hypothesis in live]
        self._lanes = [
            earlier[origin]
            if origins.index(origin) == index
            else [lane.fork() for lane in earlier[origin]]
            for index, origin in enumerate(origins)
        ]
        for origin in set(range(len(earlier))) - set(origins):
            for lane in earlier[origin]:
                lane.state.release()
        for hypothesis, own in zip(live, self._lanes, strict=True):
            for lane in own:
                lane.follow(hypothesis.tokens)

    def _events(self) -> list[Event]:
        search = self._search
        if search.lead.finish:
            return self.finish(search.lead.finish)
        events: list[Event] = search.lead.take_output()
        if search.is_spread:
            events.append(Searching(search.size, max(len(live.tokens) for live in search.live)))
        return events
