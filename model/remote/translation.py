"""Turns a pipeline into a server's request fields, and says what does not carry over."""

import itertools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from ...strategies import Registry
from ...strategies.pipeline.parser import Call
from ...strategies.pipeline.pipeline import Pipeline
from ...strategies.plugins.loader import BUILT_IN, Source
from ...strategies.step import Picker, Step
from ...strategies.steps import BUILT_IN_STEPS
from ...strategies.steps.lookback import LookBack, Scope
from ...strategies.steps.pickers import Greedy, Multinomial
from ...strategies.steps.temperature import COLDEST, Temperature

Fields = dict[str, Any]

# The first parameter's value at which a step does nothing.
_OFF: dict[str, object] = {"ban": [], "logit_bias": {}}
_OFF |= dict.fromkeys(("temperature", "repetition_penalty", "top_p", "typical", "tail_free"), 1)
_OFF |= dict.fromkeys(("top_k", "min_p", "top_a", "top_n_sigma", "epsilon", "eta", "xtc"), 0)
_OFF |= dict.fromkeys(
    ("frequency_penalty", "presence_penalty", "dry", "no_repeat_ngram", "smoothing"), 0
)
# These never change which token is the most likely.
_KEEP_THE_TOP = {"temperature", "dynamic_temperature", "top_k", "top_p", "min_p", "top_a"}
_KEEP_THE_TOP |= {"top_n_sigma", "top_h", "p_less", "tail_free", "epsilon", "eta"}
# Within each group, the order makes no difference.
_COMMUTING = (
    {"temperature", "repetition_penalty", "ban"},
    {"temperature", "top_k"},
    {"temperature", "top_n_sigma"},
    {"top_k", "min_p"},
    {"logit_bias", "frequency_penalty", "presence_penalty", "dry", "ban"},
)


@dataclass
class Translation:
    fields: Fields = field(default_factory=dict)
    limitations: list[str] = field(default_factory=list)


class Translator:
    """Translates one pipeline. Each kind of server has a subclass."""

    # Sent unless a step replaces them, so that the server's defaults add no hidden step.
    neutral: ClassVar[Mapping[str, Any]]
    # The server's own order, by our names.
    order: ClassVar[Sequence[str]] = ()

    def __init__(self, window: int, omitted: Collection[str] = ()) -> None:
        self._window = window
        self._omitted = set(omitted)
        self._fields: Fields = {}
        self._limitations: list[str] = []

    def translate(self, pipeline: Pipeline) -> Translation:
        sent: list[Step] = []
        for step in self._steps_that_matter(pipeline):
            if any(other.name == step.name for other in sent):
                self._note(f"the second {step.name} is left out: the server runs a step once.")
            elif self._add(step):
                sent.append(step)
        self._compare_order(sent)
        fields = {**self.neutral, **self._fields}
        return Translation(
            {key: value for key, value in fields.items() if key not in self._omitted},
            self._limitations,
        )

    def _fields_of(self, step: Step) -> Fields | None:
        """None if the server has no such step."""
        raise NotImplementedError

    def _arrange(self, sent: Sequence[Step]) -> Sequence[str]:
        """The order in which the server will run the steps, by our names."""
        return self.order

    def _note(self, limitation: str) -> None:
        self._limitations.append(limitation)

    def _clamped(self, what: str, value: float, low: float, high: float) -> float:
        nearest = min(max(value, low), high)
        if nearest != value:
            self._note(f"{what} runs at {nearest:g}, the server's limit, and not {value:g}.")
        return nearest

    def _looks_back(self, step: LookBack, scope: Scope, window: int) -> None:
        """Note where the step reads other tokens than the server will. A window of 0 is all."""
        if step.scope != scope:
            reads = "the prompt too" if scope == "context" else "only the reply"
            self._note(f"{step.name} counts {reads}.")
        elif scope == "context" and step.spare_special:
            self._note(f"{step.name} counts end and template tokens too.")
        if step.window != window:
            size = f"a window of {window} tokens" if window else "no window"
            self._note(f"{step.name} runs with {size}.")

    def _add(self, step: Step) -> bool:
        if type(step) not in BUILT_IN_STEPS:
            self._note(f"{step.name} is left out: a plugin's step needs a local or Ray model.")
            return False
        noted = len(self._limitations)
        fields = {"temperature": 0} if isinstance(step, Greedy) else self._fields_of(step)
        if fields is None:
            reason = "the server has no such step"
        elif omitted := fields.keys() & self._omitted:
            reason = f"the config's omit_fields holds {min(omitted)}"
        elif "temperature" in fields.keys() & self._fields:
            reason = "the server takes one temperature"
        else:
            self._fields |= fields
            return True
        del self._limitations[noted:]
        self._note(f"{step.name} is left out: {reason}.")
        return False

    def _steps_that_matter(self, pipeline: Pipeline) -> list[Step]:
        steps = [step for step in pipeline.steps if not _does_nothing(step)]
        before = list(itertools.takewhile(lambda step: not _leaves_one_token(step), steps))
        if before == steps:
            return steps
        while before and before[-1].name in _KEEP_THE_TOP:
            before.pop()
        # Servers spell greedy as a temperature of 0, which leaves no room for another.
        for place, step in enumerate(before):
            is_harmless = all(_commute(step, later) for later in before[place + 1 :])
            if _is_temperature(step) and not (is_harmless and isinstance(step, Temperature)):
                self._note(f"{step.name} is left out: greedy is the server's temperature of 0.")
        return [*itertools.filterfalse(_is_temperature, before), Greedy()]

    def _compare_order(self, sent: Sequence[Step]) -> None:
        order = self._arrange(sent)
        wanted = [step for step in sent if step.name in order and not isinstance(step, Picker)]
        actual = sorted(wanted, key=lambda step: order.index(step.name))
        if any(
            order.index(first.name) > order.index(second.name) and not _commute(first, second)
            for first, second in itertools.combinations(wanted, 2)
        ):
            self._note(f"the steps run in the order {' -> '.join(one.name for one in actual)}.")


class BuiltInSteps(Registry):
    """Reads any other name as a plugin's step, which is only ever named and never run."""

    def __init__(self) -> None:
        super().__init__([Source("built-in", BUILT_IN)])

    def _build(self, call: Call) -> Step:
        if call.name in self._steps:
            return super()._build(call)
        return type("PluginStep", (Step,), {"name": call.name, "__module__": __name__})()


def first_value(step: Step) -> Any:
    return next(value for name, value in step if name not in LookBack.model_fields)


def _does_nothing(step: Step) -> bool:
    is_off = step.name in _OFF and first_value(step) == _OFF[step.name]
    return is_off or type(step) is Multinomial


def _leaves_one_token(step: Step) -> bool:
    if step.name == "temperature":
        return first_value(step) < COLDEST
    return step.name == "greedy" or (step.name == "top_p" and first_value(step) == 0)


def _is_temperature(step: Step) -> bool:
    return step.name in ("temperature", "dynamic_temperature")


def _commute(first: Step, second: Step) -> bool:
    return any({first.name, second.name} <= group for group in _COMMUTING)
