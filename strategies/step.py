"""The base classes that plugins extend."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, TypeVar, get_args

from pydantic import BaseModel, ConfigDict

from .candidates import Candidates
from .context import Context

Stage = Literal["first", "bias", "temperature", "penalty", "cut"]
STAGES = get_args(Stage)


@dataclass(frozen=True, kw_only=True)
class StepFacts:
    """What a step promises with its present values, whatever the logits. False promises nothing.

    stage: where the step goes when it is added without a position.
    is_noop: it changes no probability.
    cuts: unless it is a no-op, it removes tokens by their probability.
    forbids_tokens: it removes tokens for what they are, so it belongs before any cut.
    leaves_one_token: exactly one token survives, even among equals.
    keeps_top_token: the most likely token survives and stays the most likely.
    """

    stage: Stage | None = None
    is_noop: bool = False
    cuts: bool = False
    forbids_tokens: bool = False
    leaves_one_token: bool = False
    keeps_top_token: bool = False

    def __post_init__(self) -> None:
        if self.stage is not None and self.stage not in STAGES:
            raise ValueError(f"the stage must be one of {', '.join(STAGES)}")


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

    # Plugins name their own fields and methods freely, so any name added here must be an unlikely
    # one. A new fact belongs in StepFacts.
    def step_facts(self) -> StepFacts:
        """What the step promises. Advice and its default position come from this."""
        return StepFacts()


class Picker(Step):
    """The last step of a pipeline: it chooses the token.

    By default it draws in proportion to the probabilities that its `apply` leaves.
    """

    def apply(self, candidates: Candidates, context: Context) -> Candidates:
        return candidates

    def pick(self, candidates: Candidates, context: Context) -> int:
        """Return the id of one of the candidates."""
        # One uniform number, whatever the survivor count, keeps a seed's draws stable.
        running = candidates.exact_probs().cumsum()
        passed = running.searchsorted(context.rng.random() * running[-1], "right")
        return candidates.id_at(min(int(passed), len(running) - 1))


AnyStep = TypeVar("AnyStep", bound=Step)


def values_of(step: Step) -> dict[str, Any]:
    """The step's parameters as JSON values, by name."""
    return step.model_dump(mode="json", include=set(type(step).model_fields))


def from_values(kind: type[AnyStep], values: Mapping[str, Any]) -> AnyStep:
    """A new step with these parameters. Raises pydantic's ValidationError for bad ones."""
    # Strict JSON takes 1 for a float and a list for a tuple, but not true or "1" for a number.
    return kind.model_validate_json(json.dumps(values), strict=True, by_name=True)
