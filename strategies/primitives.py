"""The kinds of step that do more than rescore one token: constraints, rewinds and populations."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from .candidates import Candidates
from .context import Context
from .errors import DeadEndError
from .step import Picker, Step


class Constraint(Step):
    """A step whose rule holds without exception. It runs before the other steps.

    If it allows no token, the reply fails. Override `allowed`, `forced` or both, but not `apply`.
    """

    def allowed(self, candidates: Candidates, context: Context) -> Tensor | None:
        """A boolean for each candidate, or None to allow them all."""
        forced = self.forced(context)
        return candidates.ids == forced[0] if forced else None

    def forced(self, context: Context) -> Sequence[int]:
        """The tokens that come next, if they are known. The model takes them in one pass."""
        return ()

    def is_satisfied(self, context: Context) -> bool:
        """Whether the reply is valid if it ends here."""
        return True

    def apply(self, candidates: Candidates, context: Context) -> Candidates:
        mask = self.allowed(candidates, context)
        if mask is None:
            return candidates
        if not torch.as_tensor(mask).any():
            raise DeadEndError(self.name, len(context.reply))
        return candidates.keep(mask)


def judges_validity(step: Step) -> bool:
    """Whether the step is a constraint under which a reply can be unfinished."""
    return isinstance(step, Constraint) and type(step).is_satisfied is not Constraint.is_satisfied


@dataclass(frozen=True)
class Rewind:
    """Take back the reply's tokens from this index on. The first is not drawn there again."""

    position: int


@dataclass(frozen=True)
class Hold:
    """Go on, but do not show the reply's tokens from this index on: they may be taken back."""

    position: int


class Rewinder(Step):
    """A step that can take tokens back. It runs before the other steps."""

    def review(self, context: Context) -> Rewind | Hold | None:
        """Called after each token. None makes the whole reply so far final."""
        raise NotImplementedError("it has no review() method")

    def apply(self, candidates: Candidates, context: Context) -> Candidates:
        return candidates


@dataclass(frozen=True, eq=False)
class Reply:
    """One reply of a population, as it stands."""

    # The tokens since the population began, and the sum of the model's log-probabilities for them.
    tokens: Sequence[int]
    log_probability: float
    # A number that the step keeps with the reply, through `go_on`. It starts at 0.
    weight: float
    # What the pipeline leaves for the next token, or None if the reply has ended.
    candidates: Candidates | None
    context: Context

    def go_on(self, token: int | None = None, weight: float | None = None) -> "Continuation":
        """Keep the reply. Without a token, the picker draws one. An ended reply stays as it is."""
        return Continuation(self, token, self.weight if weight is None else float(weight))


@dataclass(frozen=True)
class Continuation:
    """A reply's place in the next round of a population. Make one with `Reply.go_on`."""

    reply: Reply
    token: int | None
    weight: float


class Population(Picker):
    """The last step of a pipeline, which writes several replies side by side and chooses one.

    It draws as `multinomial` does, unless another picker stands just before it.
    """

    def population_size(self) -> int:
        """How many replies it starts with. No more than that may be unfinished at once."""
        raise NotImplementedError("it has no population_size() method")

    def select(self, replies: Sequence[Reply], context: Context) -> Iterable[Continuation]:
        """Called before each token: which replies go on, and how often. The others are dropped."""
        return [reply.go_on() for reply in replies]

    def score(self, reply: Reply) -> float:
        """How good an ended reply is. By default, its mean log-probability."""
        return reply.log_probability / len(reply.tokens)

    def choose(self, replies: Sequence[Reply], context: Context) -> Reply:
        """Called when all replies have ended: the one that people get."""
        return max(replies, key=self.score)
