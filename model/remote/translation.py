"""Turns a pipeline into a server's request fields, and says what does not carry over."""

import itertools
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from ...config.language import tr
from ...strategies import Registry
from ...strategies.pipeline.parser import Call
from ...strategies.plugins.loader import BUILT_IN, Source
from ...strategies.primitives import Constraint, Population
from ...strategies.step import Picker, Step
from ...strategies.steps import BUILT_IN_STEPS
from ...strategies.steps.guidance import Guidance
from ...strategies.steps.lookback import LookBack, Scope
from ...strategies.steps.phrases import BanPhrases
from ...strategies.steps.pickers import Greedy
from ...strategies.steps.populations import BeamSearch
from ...strategies.steps.temperature import DynamicTemperature, Temperature
from ..errors import RequestError
from .constraints import Fields, Language, UnenforceableError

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
    """A request's sampling fields, and a sentence for each thing that they cannot express."""

    fields: Fields = field(default_factory=dict)
    limitations: list[str] = field(default_factory=list)
    # The fields that no step asked for. They only turn the server's defaults off.
    neutral: frozenset[str] = frozenset()
    # The constraints that are sent, and their fields, without which no request may go.
    constraints: Sequence[Step] = ()
    required: frozenset[str] = frozenset()
    # Why each of the other constraints cannot be enforced, by its name.
    unenforceable: Mapping[str, str] = field(default_factory=dict)

    def require_enforced(self) -> None:
        """Raise RequestError if a constraint would not hold on the server."""
        for name, reason in self.unenforceable.items():
            raise RequestError(
                tr(
                    "{name} is a constraint that this model's server cannot enforce: {reason}. "
                    "Remove the step, or use a local or Ray model.",
                    name=name,
                    reason=reason,
                ),
                step=name,
            )


class Translator:
    """Translates one pipeline. Each kind of server has a subclass."""

    # Sent unless a step replaces them, so that the server's defaults add no hidden step. A field
    # whose default is always off is not here, because some servers refuse it.
    neutral: ClassVar[Mapping[str, Any]]
    # The server's own order, by our names.
    order: ClassVar[Sequence[str]] = ()
    # Gives the request fields for a built-in constraint, or raises UnenforceableError.
    constraint_fields: ClassVar[Callable[[Step], Fields]]

    def __init__(
        self, window: int, omitted: Collection[str] = (), refused: Collection[str] = ()
    ) -> None:
        self._window = window
        self._omitted = set(omitted)
        self._refused = set(refused)
        self._fields: Fields = {}
        self._limitations: list[str] = []
        self._constraints: list[Step] = []
        self._required: Fields = {}
        self._unenforceable: dict[str, str] = {}

    def translate(self, steps: Sequence[Step]) -> Translation:
        sent: list[Step] = []
        for step in self._steps_that_matter(self._sampling_steps(steps)):
            if any(other.name == step.name for other in sent):
                self._note(
                    tr(
                        "the second {name} is left out: the server runs a step once.",
                        name=step.name,
                    )
                )
            elif self._add(step):
                sent.append(step)
        self._compare_order(sent)
        fields = {**self.neutral, **self._fields, **self._required}
        return Translation(
            {key: value for key, value in fields.items() if key not in self._omitted},
            self._limitations,
            frozenset(self.neutral.keys() - self._fields.keys() - self._omitted),
            self._constraints,
            frozenset(self._required),
            self._unenforceable,
        )

    def _sampling_steps(self, steps: Sequence[Step]) -> list[Step]:
        """Deal with the steps that do more than rescore a token, and return the others."""
        others: list[Step] = []
        for step in steps:
            if isinstance(step, BanPhrases):
                self._note(
                    tr("{name} is left out: a server cannot take tokens back.", name=step.name)
                )
            elif step.step_facts().is_noop:
                continue
            elif isinstance(step, Constraint):
                self._enforce(step)
            elif isinstance(step, Guidance):
                self._note(
                    tr("{name} is left out: a server reads no second context.", name=step.name)
                )
            elif isinstance(step, BeamSearch):
                self._note(
                    tr("{name} runs as greedy: the server writes one reply.", name=step.name)
                )
                others = [other for other in others if not isinstance(other, Picker)]
                others.append(Greedy())
            elif isinstance(step, Population):
                self._note(tr("{name} is left out: the server writes one reply.", name=step.name))
            else:
                others.append(step)
        return others

    def _enforce(self, step: Step) -> None:
        try:
            self._required |= self._enforcing_fields(step)
            self._constraints.append(step)
        except UnenforceableError as reason:
            self._unenforceable[step.name] = str(reason)
            self._note(
                tr(
                    "replies are refused, since {name} cannot be enforced: {reason}.",
                    name=step.name,
                    reason=reason,
                )
            )

    def _enforcing_fields(self, step: Step) -> Fields:
        if type(step) not in BUILT_IN_STEPS:
            raise UnenforceableError(tr("no plugin's step runs on a server"))
        fields = type(self).constraint_fields(step)
        if omitted := fields.keys() & self._omitted:
            raise UnenforceableError(
                tr("the config's omit_fields holds {field}", field=min(omitted))
            )
        for other in self._constraints:
            if isinstance(other, Language) == isinstance(step, Language):
                raise UnenforceableError(
                    tr("the server cannot run it together with {name}", name=other.name)
                )
        return fields

    def _fields_of(self, step: Step) -> Fields | None:
        """The request fields for a step, or None if the server has no such step."""
        raise NotImplementedError

    def _arrange(self, sent: Sequence[Step]) -> Sequence[str]:
        """The order in which the server will run the steps, by our names."""
        return self.order

    def _note(self, limitation: str) -> None:
        self._limitations.append(limitation)

    def _clamped(self, what: str, value: float, low: float, high: float) -> float:
        nearest = min(max(value, low), high)
        if nearest != value:
            self._note(
                tr(
                    "{what} runs at {nearest:g}, the server's limit, and not {value:g}.",
                    what=what,
                    nearest=nearest,
                    value=value,
                )
            )
        return nearest

    def _looks_back(self, step: LookBack, scope: Scope, window: int) -> None:
        """Note where the step reads other tokens than the server will. A window of 0 is all."""
        if step.scope != scope:
            self._note(
                tr("{name} counts the prompt too.", name=step.name)
                if scope == "context"
                else tr("{name} counts only the reply.", name=step.name)
            )
        elif scope == "context" and step.spare_special:
            self._note(tr("{name} counts end and template tokens too.", name=step.name))
        if step.window != window:
            self._note(
                tr("{name} runs with a window of {window} tokens.", name=step.name, window=window)
                if window
                else tr("{name} runs with no window.", name=step.name)
            )

    def _add(self, step: Step) -> bool:
        if type(step) not in BUILT_IN_STEPS:
            self._note(
                tr(
                    "{name} is left out: a plugin's step needs a local or Ray model.",
                    name=step.name,
                )
            )
            return False
        noted = len(self._limitations)
        fields = {"temperature": 0} if isinstance(step, Greedy) else self._fields_of(step)
        if fields is None:
            reason = tr("the server has no such step")
        elif omitted := fields.keys() & self._omitted:
            reason = tr("the config's omit_fields holds {field}", field=min(omitted))
        elif refused := fields.keys() & self._refused:
            reason = tr("the server has refused {field}", field=min(refused))
        elif "temperature" in fields.keys() & self._fields:
            reason = tr("the server takes one temperature")
        else:
            self._fields |= fields
            return True
        del self._limitations[noted:]
        self._note(tr("{name} is left out: {reason}.", name=step.name, reason=reason))
        return False

    def _steps_that_matter(self, steps: list[Step]) -> list[Step]:
        before = list(itertools.takewhile(lambda step: not _is_greedy(step), steps))
        if before == steps:
            return steps
        while before and before[-1].step_facts().keeps_top_token:
            before.pop()
        # Servers spell greedy as a temperature of 0, which leaves no room for another.
        for index, step in enumerate(before):
            is_harmless = all(_commute(step, later) for later in before[index + 1 :])
            if _is_temperature(step) and not (is_harmless and isinstance(step, Temperature)):
                self._note(
                    tr(
                        "{name} is left out: greedy is the server's temperature of 0.",
                        name=step.name,
                    )
                )
        return [*itertools.filterfalse(_is_temperature, before), Greedy()]

    def _compare_order(self, sent: Sequence[Step]) -> None:
        order = self._arrange(sent)
        wanted = [step for step in sent if step.name in order and not isinstance(step, Picker)]
        actual = sorted(wanted, key=lambda step: order.index(step.name))
        if any(
            order.index(first.name) > order.index(second.name) and not _commute(first, second)
            for first, second in itertools.combinations(wanted, 2)
        ):
            self._note(
                tr(
                    "the steps run in the order {actual}.",
                    actual=" -> ".join(step.name for step in actual),
                )
            )


class BuiltInSteps(Registry):
    """A registry that gives a stand-in for each step of the `plugins`, and for an unknown name."""

    def __init__(self, plugins: Sequence[Source] = ()) -> None:
        super().__init__([Source("built-in", BUILT_IN)])
        others = [source for source in plugins if source.kind != "built-in"]
        self._plugin_steps = {name for source in others for name in source.steps}
        self._plugin_constraints = {name for source in others for name in source.constraints}

    def build_call(self, call: Call) -> Step:
        if call.name in self.steps and call.name not in self._plugin_steps:
            return super().build_call(call)
        base = Constraint if call.name in self._plugin_constraints else Step
        kind: Any = type("PluginStep", (base,), {"name": call.name, "__module__": __name__})
        return kind()


def first_value(step: Step) -> Any:
    """The value of the step's main parameter."""
    return next(value for name, value in step if name not in LookBack.model_fields)


def _is_greedy(step: Step) -> bool:
    facts = step.step_facts()
    return facts.leaves_one_token and facts.keeps_top_token


def _is_temperature(step: Step) -> bool:
    return isinstance(step, Temperature | DynamicTemperature)


def _commute(first: Step, second: Step) -> bool:
    return any({first.name, second.name} <= group for group in _COMMUTING)
