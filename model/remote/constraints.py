"""Constraints on a server: what each kind can enforce, and the bot's own check of the answer."""

import json
import time
from collections.abc import Callable, Mapping
from typing import Any

import jsonschema.validators
import referencing
import regex

from ...config.language import tr
from ...strategies.pipeline.parameters import with_values
from ...strategies.pipeline.pipeline import Pipeline
from ...strategies.references import is_reference
from ...strategies.step import Step
from ...strategies.steps.grammars import Choice, Grammar, JsonSchema, Regex, is_lark
from ...strategies.steps.lengths import MinLength
from ...strategies.steps.lists import texts_in
from ..errors import ErrorCode, RequestError

Fields = dict[str, Any]
Language = Regex | Choice | JsonSchema | Grammar

_CHECK_SECONDS = 1
_GBNF_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n", "\r": r"\r"})


class UnenforceableError(Exception):
    """A server cannot enforce a constraint. The message says why."""


def openai_fields(step: Step) -> Fields:
    if not isinstance(step, JsonSchema):
        raise UnenforceableError(tr("the server has no such step"))
    # Without `strict`, the schema is only a hint.
    described = {"name": "reply", "schema": _schema_of(step), "strict": True}
    return {"response_format": {"type": "json_schema", "json_schema": described}}


def vllm_fields(step: Step) -> Fields:
    match step:
        case MinLength():
            return {"min_tokens": step.tokens}
        case Regex():
            return {"structured_outputs": {"regex": step.pattern}}
        case Choice():
            return {"structured_outputs": {"choice": step.options}}
        case Grammar():
            return {"structured_outputs": {"grammar": step.text}}
        case JsonSchema():
            return {"structured_outputs": {"json": _schema_of(step)}}
    raise UnenforceableError(tr("the bot could not tell whether the server keeps to it"))


def llama_server_fields(step: Step) -> Fields:
    match step:
        case Choice():
            options = (f'"{option.translate(_GBNF_ESCAPES)}"' for option in step.options)
            return {"grammar": f"root ::= {' | '.join(options)}"}
        case Grammar():
            if is_lark(step.text):
                raise UnenforceableError(
                    tr("the server reads only GBNF, and this grammar is in Lark")
                )
            return {"grammar": step.text}
    return openai_fields(step)


def ollama_fields(step: Step) -> Fields:
    if not isinstance(step, JsonSchema):
        raise UnenforceableError(tr("the server has no such step"))
    return {"format": _schema_of(step)}


def with_files(pipeline: Pipeline, files: Mapping[str, str]) -> list[Step]:
    """The pipeline's steps, with a file's content wherever a constraint names one."""
    return [_with_file(step, files) for step in pipeline.steps]


def is_valid(step: Language, answer: str) -> bool:
    """Whether the answer keeps to the constraint. Raises RequestError if that cannot be told."""
    if isinstance(step, Choice):
        return answer in step.options
    if not isinstance(step, JsonSchema):
        return step.matches(answer)
    try:
        value = json.loads(answer, parse_constant=_refuse_constant)
    except (ValueError, RecursionError):
        return False
    try:
        return _validator(_schema_of(step)).is_valid(value)
    except Exception as error:
        # jsonschema lets through whatever an odd schema causes.
        message = tr(
            "The reply could not be checked against {name} ({kind}).",
            name=step.name,
            kind=type(error).__name__,
        )
        raise RequestError(message, ErrorCode.STEP_FAILED, step.name) from None


def _with_file(step: Step, files: Mapping[str, str]) -> Step:
    if not isinstance(step, Choice | JsonSchema | Grammar):
        return step
    parameter, value = next(iter(step))
    if not is_reference(value):
        return step
    text = files.get(value[1:].lower())
    try:
        if text is None:
            raise ValueError(tr("there is no file called {name}", name=value))
        if is_reference(text):
            raise ValueError(tr("the file {value} only names another", value=value))
        content = list(texts_in(text)) if isinstance(step, Choice) else text
    except ValueError as error:
        raise RequestError(
            tr("{name} cannot start: {error}.", name=step.name, error=error), step=step.name
        ) from None
    return with_values(step, {parameter: content})


def _schema_of(step: JsonSchema) -> dict[str, Any]:
    if is_reference(step.schema):
        # Only the list of limitations is made without the files.
        return {}
    text = step.schema if isinstance(step.schema, str) else json.dumps(step.schema)
    return json.loads(text, object_hook=_require_checkable)


def _require_checkable(part: dict[str, Any]) -> dict[str, Any]:
    # jsonschema would search for these patterns with no time limit.
    if "patternProperties" in part:
        raise UnenforceableError(tr("the bot cannot check a reply against patternProperties"))
    return part


def _validator(schema: dict[str, Any]) -> Any:
    """A validator that fetches no $ref, and raises TimeoutError if it takes too long."""
    deadline = time.monotonic() + _CHECK_SECONDS

    def timed(keyword: Callable[..., Any]) -> Callable[..., Any]:
        def check(*arguments: Any) -> Any:
            if time.monotonic() > deadline:
                raise TimeoutError
            return keyword(*arguments)

        return check

    base = jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)
    keywords = {**base.VALIDATORS, "pattern": _check_pattern}
    kind = jsonschema.validators.extend(base, {key: timed(run) for key, run in keywords.items()})
    # At each $schema, jsonschema would go back to its own validator.
    plain = json.loads(json.dumps(schema), object_hook=_without_dialect)
    return kind(plain, registry=referencing.Registry(), format_checker=base.FORMAT_CHECKER)


def _check_pattern(validator: Any, pattern: str, value: Any, schema: Any) -> list[Exception]:
    if isinstance(value, str) and not regex.search(pattern, value, timeout=_CHECK_SECONDS):
        return [jsonschema.ValidationError("The pattern does not match.")]
    return []


def _without_dialect(part: dict[str, Any]) -> dict[str, Any]:
    if isinstance(part.get("$schema"), str):
        del part["$schema"]
    return part


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not JSON")
