"""An ordered list of steps that ends in a picker."""

from collections.abc import Iterable, Mapping, Sequence
from secrets import randbits

from ...config.language import tr
from ..errors import PipelineError, StepError
from ..primitives import Constraint, Population, Rewinder
from ..progress import Setup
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
        # Behind a cut, a constraint or a rewinder could be left with nothing that it allows.
        listed = sorted(steps, key=lambda step: not runs_first(step))
        if not listed or not isinstance(listed[-1], Picker):
            listed.append(Multinomial())
        if (
            len(listed) > 1
            and type(listed[-2]) is Multinomial
            and isinstance(listed[-1], Population)
        ):
            del listed[-2]
        if len(listed) > MAX_STEPS:
            raise PipelineError(
                tr(
                    "A pipeline may have {most} steps; this one has {count}.",
                    most=MAX_STEPS,
                    count=len(listed),
                )
            )
        _check_order(listed)
        self.steps = tuple(listed)
        self._text = " -> ".join(map(show_step, listed))
        # What is printed gets stored, so it must be within the reader's limits too.
        read_calls(self._text)

    def start(
        self,
        prompt: Iterable[int] = (),
        seed: int | None = None,
        vocabulary: Vocabulary | None = None,
        *,
        files: Mapping[str, str] | None = None,
        secrets: Mapping[str, str] | None = None,
    ) -> Sampler:
        """A sampler for one reply. Without a seed, one is drawn.

        It gets logits from its caller, so it refuses the steps that need to direct a model.
        """
        seed = randbits(32) if seed is None else seed
        setup = Setup(files=files or {}, secrets=secrets or {})
        sampler = Sampler(self.steps, prompt, seed, vocabulary or Vocabulary(), setup=setup)
        for index, step in enumerate(self.steps):
            if isinstance(step, Rewinder | Population) or index in sampler.progress.companions:
                raise StepError(step.name, "cannot start: it needs a model, and not only logits")
        return sampler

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


def runs_first(step: Step) -> bool:
    """Whether a pipeline moves the step before the ordinary ones, wherever it was written."""
    return isinstance(step, Constraint | Rewinder)


def _check_order(steps: Sequence[Step]) -> None:
    last = steps[-1]
    for position, step in enumerate(steps[:-1], start=1):
        if isinstance(step, Population):
            raise PipelineError(
                tr(
                    "At position {position}: {step} chooses the reply, so it must be last.",
                    position=position,
                    step=step.name,
                )
            )
        draws_for_population = position == len(steps) - 1 and isinstance(last, Population)
        if isinstance(step, Picker) and not draws_for_population:
            raise PipelineError(
                tr(
                    "At position {position}: {step} chooses the token, so it must be last.",
                    position=position,
                    step=step.name,
                )
            )
    in_step = isinstance(last, Population) and type(last).select is not Population.select
    if in_step and (rewinder := next((s for s in steps if isinstance(s, Rewinder)), None)):
        raise PipelineError(
            tr(
                "{population} compares its replies token by token, so {rewinder} cannot take "
                "tokens back beside it. best_of_n can be used with it.",
                population=last.name,
                rewinder=rewinder.name,
            )
        )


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
