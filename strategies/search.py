"""The search for one reply: a single hypothesis, or a population of them.

It knows no model. Whoever drives it supplies the logits for each unfinished hypothesis.
"""

import dataclasses
import itertools
import math
import operator
from collections.abc import Sequence

from torch import Tensor

from .context import Context
from .errors import DeadEndError, StepError, clip
from .hypothesis import Bounds, Hypothesis, Reader
from .primitives import Continuation, Population, Reply
from .route import Rival, Route
from .sampler import Sampler, checked_pick

# A population may keep this many replies for each of its size, counting those that have ended.
_MOST_KEPT = 4
_RIVAL_CHARACTERS = 1000
_MOST_RIVALS = 16


class Search:
    """Takes a reply from its first token to its end, one round of logits at a time."""

    def __init__(self, sampler: Sampler, reader: Reader, bounds: Bounds, route: Route) -> None:
        sampler.progress.follow(route)
        # The hypothesis whose final tokens may be shown. A population has none until it chooses.
        self.lead = Hypothesis(sampler, reader, bounds)
        # The hypotheses that need logits in the next round.
        self.live = [self.lead] if bounds.limit else []
        self.size = population_size(sampler)
        self._bounds = bounds
        self._members: list[Hypothesis] = []
        self._streams = itertools.count()
        last = sampler.steps[-1]
        self._population = last if isinstance(last, Population) else None

    @property
    def is_spread(self) -> bool:
        """Whether a population is at work, so that there is nothing to show yet."""
        return bool(self._members)

    def may_look_ahead(self, most: int) -> int:
        """For how many tokens after the next, up to `most`, the lead alone may need logits."""
        if self._population:
            most = min(most, len(self.lead.rest_of_prefix))
        return max(0, min(most, self._bounds.limit - len(self.lead.tokens) - 1))

    def forced(self, most: int) -> list[int]:
        """The next tokens, if they are given or a constraint expects them."""
        if not self.may_look_ahead(most):
            return []
        return list((self.lead.rest_of_prefix or self.lead.sampler.forced())[:most])

    def skip_prefix(self) -> None:
        """Take the given tokens without their logits, if no report and no step needs those."""
        if self._bounds.reports or self.lead.sampler.learns:
            return
        for token in self.lead.rest_of_prefix:
            self.lead.push(token)
        if self.lead.finish:
            self.live = []

    def advance(self, logits: Sequence[Sequence[Tensor]]) -> None:
        """Go on by one token. Each live hypothesis gets logits for its context and companions."""
        if self._population and not self.lead.rest_of_prefix:
            self._advance_population(self._population, logits)
        else:
            self.lead.narrow(logits[0])
            self.lead.extend()
            self.live = [] if self.lead.finish else [self.lead]

    def _advance_population(
        self, population: Population, logits: Sequence[Sequence[Tensor]]
    ) -> None:
        for origin, member in enumerate(self.live):
            member.origin = origin
        if not self._members:
            self._spread()
        views = self._narrowed(logits)
        self._members = self._continued(self._selected(population, views), views, logits)
        self.live = [member for member in self._members if not member.finish]
        if len(self.live) > self.size:
            raise StepError(population.name, f"kept over {self.size} unfinished replies, its size.")
        if not self.live:
            self._choose(population)

    def _spread(self) -> None:
        """Begin the population. The lead stays where it is, in case the reply is stopped."""
        self.lead.settle()
        start, length = self.lead.fork(), len(self.lead.tokens)
        start.take_output()
        progress = start.sampler.progress
        progress.route = dataclasses.replace(progress.route, settled=length, score=None, rivals=())
        start.log_probs = [0.0] * length
        self._members = [self._with_new_stream(start.fork()) for _ in range(self.size)]

    def _narrowed(self, logits: Sequence[Sequence[Tensor]]) -> dict[Reply, Hypothesis]:
        """Run the pipeline for each unfinished member. One that has no way on is left out."""
        views, dead_end = {}, None
        for member in self._members:
            try:
                if not member.finish:
                    member.narrow(logits[member.origin])
                views[self._view(member)] = member
            except DeadEndError as error:
                dead_end = error
        if dead_end and not views:
            raise dead_end
        return views

    def _selected(
        self, population: Population, views: dict[Reply, Hypothesis]
    ) -> list[Continuation]:
        most = _MOST_KEPT * self.size
        with self.lead.sampler.running(population):
            selected = population.select(list(views), self._context())
            continuations = list(itertools.islice(selected, most + 1))
        if not all(
            isinstance(kept, Continuation) and kept.reply in views for kept in continuations
        ):
            raise StepError(
                population.name, "must select with go_on() of the replies it was given."
            )
        if not 1 <= len(continuations) <= most:
            raise StepError(population.name, f"must select 1 to {most} replies.")
        return continuations

    def _continued(
        self,
        continuations: Sequence[Continuation],
        views: dict[Reply, Hypothesis],
        logits: Sequence[Sequence[Tensor]],
    ) -> list[Hypothesis]:
        """The next round's members. A reply that was selected more than once is forked."""
        members: list[Hypothesis] = []
        for continuation in continuations:
            member = views[continuation.reply]
            if member in members:
                member = member.fork()
                if continuation.token is None and not member.finish:
                    self._with_new_stream(member).narrow(logits[member.origin])
            member.weight = continuation.weight
            members.append(member)
        for member, continuation in zip(members, continuations, strict=True):
            if not member.finish:
                self._extend(member, continuation.token)
        return members

    def _extend(self, member: Hypothesis, assigned: int | None) -> None:
        progress, position = member.sampler.progress, len(member.tokens)
        if assigned is not None and self._population:
            assigned = checked_pick(self._population, assigned, member.candidates)
            route = progress.route
            progress.route = dataclasses.replace(route, assigned=(*route.assigned, position))
        member.extend(assigned)
        if len(member.tokens) > position:
            member.log_probs.append(float(progress.log_probs()[member.tokens[-1]]))

    def _choose(self, population: Population) -> None:
        views = {self._view(member): member for member in self._members}
        # A reply that was cut off before it was valid wins only if all were.
        valid = [view for view, member in views.items() if not member.unsatisfied()]
        with self.lead.sampler.running(population):
            scores = {view: _storable(population.score(view)) for view in views}
            chosen = population.choose(valid or list(views), self._context())
        if not isinstance(chosen, Reply) or chosen not in views:
            raise StepError(population.name, "must choose one of the replies it was given.")
        losers = {view.tokens: view for view in views if view.tokens != chosen.tokens}
        best = sorted(losers.values(), key=scores.__getitem__, reverse=True)[:_MOST_RIVALS]
        rivals = (Rival(clip(view.context.text, _RIVAL_CHARACTERS), scores[view]) for view in best)
        self.lead, self._members = views[chosen], []
        progress = self.lead.sampler.progress
        progress.route = dataclasses.replace(
            progress.route, score=scores[chosen], rivals=tuple(rivals)
        )

    def _with_new_stream(self, member: Hypothesis) -> Hypothesis:
        progress = member.sampler.progress
        streams = (*progress.route.streams, (len(member.tokens), next(self._streams)))
        progress.route = dataclasses.replace(progress.route, streams=streams)
        return member

    def _view(self, member: Hypothesis) -> Reply:
        start = len(self.lead.tokens)
        end = member.final if member.finish else len(member.tokens)
        return Reply(
            member.tokens[start:end],
            math.fsum(member.log_probs[:end]),
            member.weight,
            None if member.finish else member.candidates,
            member.sampler.context(len(member.sampler.steps) - 1),
        )

    def _context(self) -> Context:
        """The population's own context. Its index is no step's, so it has numbers of its own."""
        longest = max(self._members, key=lambda member: len(member.tokens))
        return longest.sampler.context(len(longest.sampler.steps))


def population_size(sampler: Sampler) -> int:
    """How many replies the pipeline writes side by side."""
    if not isinstance(last := sampler.steps[-1], Population):
        return 1
    with sampler.running(last):
        size = operator.index(last.population_size())
    if size < 1:
        raise StepError(last.name, f"has a population of {size}.")
    return size


def _storable(score: float) -> float:
    """JSON has no infinity or NaN."""
    return -1e30 if math.isnan(score) else min(max(float(score), -1e30), 1e30)
