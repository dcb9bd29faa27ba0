"""A step's pydantic fields as parameters: their order, their ranges, and building a step."""

import functools
import inspect
import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from ...config.language import Language, current_language, listed, marked, sentences, tr
from ..errors import PipelineError, clip, describe_fault, did_you_mean, raise_if_interrupt
from ..step import AnyStep, Step, StepFacts, from_values, values_of

_KINDS = {
    "number": marked("a number"),
    "integer": marked("a whole number"),
    "boolean": marked("true or false"),
    "string": marked("text"),
    "array": marked("a list"),
    "object": marked("a map"),
    "null": "null",
}
_BOUNDS = {
    "minimum": marked("at least {bound}"),
    "exclusiveMinimum": marked("above {bound}"),
    "maximum": marked("at most {bound}"),
    "exclusiveMaximum": marked("below {bound}"),
}


@dataclass(frozen=True)
class Parameter:
    """One parameter of a step, as help, completion and errors show it."""

    name: str
    description: str
    allowed: str
    required: bool
    keyword_only: bool
    default: Any
    # Values worth offering in completion, the most usual first.
    examples: tuple[Any, ...]


def parameters_of(kind: type[Step]) -> tuple[Parameter, ...]:
    """The step's parameters: the positional ones in order, then the keyword-only ones."""
    return _parameters_of(kind, current_language())


@functools.lru_cache(maxsize=512)
def _parameters_of(kind: type[Step], language: Language) -> tuple[Parameter, ...]:
    """`language` is the current one. It is part of the cache's key, since `allowed` is in it."""
    schema = kind.model_json_schema(by_alias=False)
    found = []
    for name in _declaration_order(kind):
        field = kind.model_fields[name]
        entry = _resolved(schema["properties"][name], schema)
        default = entry.get("default")
        if field.default_factory and not field.default_factory_takes_validated_data:
            default = field.get_default(call_default_factory=True)
        choices = [True, False] if entry.get("type") == "boolean" else entry.get("enum", [])
        usual = [] if field.is_required() else [default]
        parameter = Parameter(
            name=name,
            description=field.description or "",
            allowed=allowed_values(entry, schema),
            required=field.is_required(),
            keyword_only=bool(field.kw_only),
            default=default,
            examples=tuple(field.examples or choices or usual),
        )
        found.append(parameter)
    return tuple(sorted(found, key=lambda parameter: parameter.keyword_only))


def schema_of(kind: type[Step], parameter: str) -> dict[str, Any]:
    """The JSON schema of one parameter."""
    schema = kind.model_json_schema(by_alias=False)
    return _resolved(schema["properties"][parameter], schema)


def build_step(kind: type[AnyStep], values: Mapping[str, Any]) -> AnyStep:
    """Validate the values, or raise a PipelineError that says what is allowed."""
    known = {parameter.name: parameter for parameter in parameters_of(kind)}
    for name in values:
        if name not in known:
            problem = tr("{step} has no parameter called {name}.", step=kind.name, name=clip(name))
            raise PipelineError(sentences(problem, hint_at_parameters(name, known)))
    try:
        step = from_values(kind, values)
        # Asked here, so that a plugin's mistake refuses the step before anything is saved.
        if not isinstance(step.step_facts(), StepFacts):
            raise TypeError("step_facts() must return StepFacts")
        return step
    except ValidationError as error:
        raise PipelineError(_explain(kind, known, _most_telling(error))) from None
    except BaseException as fault:
        raise_if_interrupt(fault)
        raise PipelineError(
            tr(
                "{step} could not be set up: {problem}",
                step=kind.name,
                problem=describe_fault(fault),
            )
        ) from fault


def hint_at_parameters(wrong: str, names: Collection[str]) -> str:
    """A sentence with the parameter that was probably meant, or else with all of them."""
    if not names:
        return tr("It takes none.")
    return did_you_mean(wrong, names).strip() or tr("It takes {names}.", names=listed(names))


def with_values(step: AnyStep, values: Mapping[str, Any]) -> AnyStep:
    """A new step like this one, with some parameters changed."""
    return build_step(type(step), {**values_of(step), **values})


def show_value(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=list)


def example_call(kind: type[Step]) -> str:
    """The shortest text that uses the step, with a usual value for each required parameter."""
    shown = [
        (f"{parameter.name}=" if parameter.keyword_only else "")
        + (show_value(parameter.examples[0]) if parameter.examples else parameter.name.upper())
        for parameter in parameters_of(kind)
        if parameter.required
    ]
    return f"{kind.name}({', '.join(shown)})" if shown else kind.name


def _most_telling(error: ValidationError) -> ErrorDetails:
    """The first error, or among those of a union's members, one that a validator worded."""
    first, *others = error.errors()
    same_field = [first, *(other for other in others if other["loc"][:1] == first["loc"][:1])]
    return next((each for each in same_field if each["type"] == "value_error"), first)


def _explain(kind: type[Step], known: Mapping[str, Parameter], error: ErrorDetails) -> str:
    reason = error["msg"].removeprefix("Value error, ")
    parameter = known.get(str(error["loc"][0])) if error["loc"] else None
    if parameter is None or error["type"] == "value_error":
        return tr("{step}: {reason}.", step=kind.name, reason=tr(reason))
    if error["type"] == "missing":
        return tr(
            "{step} needs {name}, {allowed}, as in {example}.",
            step=kind.name,
            name=parameter.name,
            allowed=parameter.allowed,
            example=example_call(kind),
        )
    given = clip(show_value(error["input"]))
    if len(error["loc"]) > 1 or error["type"].startswith(("too_", "string_too_")):
        return tr(
            "{step}: {name} cannot hold {given}. {reason}.",
            step=kind.name,
            name=parameter.name,
            given=given,
            reason=reason,
        )
    return tr(
        "{step}: {name} must be {allowed}, not {given}.",
        step=kind.name,
        name=parameter.name,
        allowed=parameter.allowed,
        given=given,
    )


def _declaration_order(kind: type[Step]) -> list[str]:
    """The fields' names, inherited ones first. One that is declared again counts as new."""
    order: dict[str, None] = {}
    for base in reversed(kind.__mro__):
        for name in inspect.get_annotations(base):
            order.pop(name, None)
            order[name] = None
    return [name for name in order | dict.fromkeys(kind.model_fields) if name in kind.model_fields]


def _resolved(entry: dict[str, Any], schema: dict[str, Any]) -> dict[str, Any]:
    target = entry.get("$ref", "").rpartition("/")[2]
    return schema.get("$defs", {}).get(target, {}) | entry


def allowed_values(entry: dict[str, Any], schema: dict[str, Any]) -> str:
    """The values that an entry of a JSON schema allows, in words."""
    if "anyOf" in entry:
        options = (_resolved(option, schema) for option in entry["anyOf"])
        return tr(" or ").join(allowed_values(option, schema) for option in options)
    if "enum" in entry:
        return tr(" or ").join(map(show_value, entry["enum"]))
    kind = tr(_KINDS.get(entry.get("type", ""), marked("any value")))
    limits = {key: f"{entry[key]:.12g}" for key in _BOUNDS if key in entry}
    if "minimum" in limits and "maximum" in limits:
        return tr(
            "{kind} from {low} to {high}", kind=kind, low=limits["minimum"], high=limits["maximum"]
        )
    bounds = tr(" and ").join(tr(_BOUNDS[key], bound=limit) for key, limit in limits.items())
    return tr("{kind} that is {bounds}", kind=kind, bounds=bounds) if bounds else kind
