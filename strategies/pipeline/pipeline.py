"""An ordered list of steps that ends in a picker."""

import secrets
from collections.abc import Iterable

from ..errors import PipelineError
from ..sampler import Sampler
from ..step import Picker, Step, values_of
from ..steps.pickers import Multinomial
from ..vocabulary import Vocabulary
from .parameters import parameters_of, show_value
from .parser import read_calls

MAX_STEPS = 64


class Pipeline:
    """Steps in order, ending in a picker. Make one with `Registry.parse`.

    It never changes: each reply samples with its own copy of the steps.
    """

    def __init__(self, steps: Iterable[Step]) -> None:
        listed = list(steps)
        if not listed or not isinstance(listed[-1], Picker):
            listed.append(Multinomial())
        if len(listed) > MAX_STEPS:
            raise PipelineError(
                f"A pipeline may have {MAX_STEPS} steps; this one has {len(listed)}."
            )
        for position, step in enumerate(listed[:-1], start=1):
            if isinstance(step, Picker):
                raise PipelineError(
                    f"At position {position}: {step.name} chooses the token, so it must be last."
                )
        self.steps = tuple(listed)
        self._text = " -> ".join(map(show_step, listed))
        # What is printed gets stored, so it must be within the reader's limits too.
        read_calls(self._text)

    def start(
        self,
        prompt: Iterable[int] = (),
        seed: int | None = None,
        vocabulary: Vocabulary | None = None,
    ) -> Sampler:
        """A sampler for one reply. Without a seed, one is drawn."""
        seed = secrets.randbits(32) if seed is None else seed
        return Sampler(self.steps, prompt, seed, vocabulary or Vocabulary())

    def __str__(self) -> str:
        return self._text

    def __repr__(self) -> str:
        return f"<Pipeline {self}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Pipeline) and self._contents() == other._contents()

    def __hash__(self) -> int:
        return hash(tuple(step.name for step in self.steps))

    def _contents(self) -> list[object]:
        return [(step.name, values_of(step)) for step in self.steps]


def show_step(step: Step) -> str:
    """The step as pipeline text. Defaults are left out, except that of the first parameter."""
    values = values_of(step)
    shown: list[str] = []
    positional = True
    for index, parameter in enumerate(parameters_of(type(step))):
        value = values[parameter.name]
        if parameter.keyword_only or (index > 0 and not parameter.required):
            positional = False
        if positional:
            shown.append(show_value(value))
        elif parameter.required or value != parameter.default:
            shown.append(f"{parameter.name}={show_value(value)}")
    return f"{step.name}({', '.join(shown)})" if shown else step.name
