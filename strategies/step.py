"""The base classes that plugins extend."""

from typing import ClassVar

from pydantic import BaseModel, ConfigDict

from .candidates import Candidates
from .context import Context


class Step(BaseModel):
    """One stage between the model's logits and the next token.

    Fields are the step's parameters. Each reply gets a new instance, so private attributes
    (`_count: int = 0`) can hold state. The first line of the docstring is the summary in help.
    """

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    name: ClassVar[str]
    credit: ClassVar[str] = ""

    def prepare(self, context: Context) -> None:
        """Called once before the reply's first token. Raise ValueError to refuse a parameter."""

    def apply(self, candidates: Candidates, context: Context) -> Candidates:
        """Return the candidates, rescored or fewer. May be called twice for one token."""
        raise NotImplementedError("it has no apply() method")

    def accept(self, token: int, context: Context) -> None:
        """Called with each chosen token, which `context.reply` already ends with."""


class Picker(Step):
    """The last step of a pipeline: it chooses the token.

    By default it draws in proportion to the probabilities that its `apply` leaves.
    """

    def apply(self, candidates: Candidates, context: Context) -> Candidates:
        return candidates

    def pick(self, candidates: Candidates, context: Context) -> int:
        """Return the id of one of the candidates."""
        # One uniform number, whatever the survivor count, keeps a seed's draws stable.
        running = candidates._exact_probs().cumsum()
        passed = running.searchsorted(context.rng.random() * running[-1], "right")
        return candidates._id_at(min(int(passed), len(running) - 1))
