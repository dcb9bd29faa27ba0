"""Constraints that keep the answer within a language: a pattern, a choice, a schema, a grammar."""

import copy
import json
import re
import warnings
from collections.abc import Sequence
from typing import Annotated, Any, Self

import llguidance
import torch
from llguidance.gbnf_to_lark import any_to_lark
from pydantic import Field, model_validator
from torch import Tensor

from ...config.language import tr
from ..candidates import Candidates
from ..context import Context
from ..errors import StepError
from ..primitives import Constraint
from ..references import FileName, TextOrFile, is_reference
from ..step import StepFacts
from .lists import texts_of
from .matcher import Matcher, check_grammar, is_in_language

_CREDIT = "Willard and Louf, Efficient Guided Generation (2023); run by llguidance"
# So that what is allowed is what Python's re would match.
_CLASSES = {
    r"\d": "[0-9]",
    r"\s": r"[\s\x1c-\x1f]",
    r"\S": r"[^\s\x1c-\x1f]",
    r"\w": r"[\p{L}\p{N}_]",
    r"\W": r"[^\p{L}\p{N}_]",
}
# An escape or a set of characters, in which a plus sign is no quantifier.
_ESCAPE_OR_SET = re.compile(r"\\[pPxuU]\{\w*\}|\\.|\[\^?\]?(?:\\.|[^\\\]])*\]")
# llguidance would read a{3}+ as (a{3})+.
_POSSESSIVE = re.compile(r"(?:[*+?]|\{[0-9,]+\})\+")
# One layout, since a small model that may write any whitespace often writes nothing else.
_JSON_LAYOUT = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
# With these on, llguidance would pass over the keywords that it cannot enforce.
_JSON_STRICT = {"lenient": False, "coerce_one_of": False}
# Without \u, since llguidance takes a property's name that is spelled with it for another name.
_JSON_ESCAPES = {"json_allowed_escapes": 'nrbtf\\"'}
# llguidance holds a number as a float, which rounds the integers above this one.
_LARGEST_EXACT = 2**53


class _Language(Constraint):
    """Allows the tokens whose bytes can continue a text of a language. Reasoning is left free."""

    _start: Matcher
    _matcher: Matcher
    _is_thinking: bool = False
    # The tokens still to come of the mark that opens a thought, while the model may write it.
    _opening: tuple[int, ...] = ()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self._names_file():
            check_grammar(self._lark(None))
        return self

    def _lark(self, context: Context | None) -> str:
        """The language as a Lark grammar. Without a context, no file is named."""
        raise NotImplementedError

    def matches(self, text: str) -> bool:
        """Whether a whole answer is valid. The step must name no file."""
        return is_in_language(self._lark(None), text)

    def _names_file(self) -> bool:
        return any(is_reference(value) for _, value in self)

    def step_facts(self) -> StepFacts:
        return StepFacts(stage="first")

    def prepare(self, context: Context) -> None:
        self._start = Matcher.start(self._lark(context), context.vocabulary)
        self._matcher = copy.deepcopy(self._start)
        self._is_thinking = context.thought_length is not None
        if context.thought_marks and not self._is_thinking:
            self._opening = tuple(context.vocabulary.encode(context.thought_marks[0]))

    def allowed(self, candidates: Candidates, context: Context) -> Tensor:
        if self._is_thinking:
            ends = torch.tensor(sorted(context.vocabulary.end_ids), dtype=torch.long)
            return ~torch.isin(candidates.ids, ends)
        if self._opening and context.reply:
            return candidates.ids == self._opening[0]
        table = self._table(context)
        table[list(self._opening[:1])] = True
        return table if len(table) == len(candidates) else table[candidates.ids]

    def forced(self, context: Context) -> Sequence[int]:
        if self._is_thinking or self._opening:
            return ()
        return self._matcher.forced(context.vocabulary)

    def accept(self, token: int, context: Context) -> None:
        was_thinking, self._is_thinking = self._is_thinking, context.thought_length is not None
        if self._is_thinking:
            self._opening = ()
        elif was_thinking:
            self._begin_answer(context)
        elif self._opening[:1] == (token,) and (
            len(context.reply) > 1 or not self._table(context)[token]
        ):
            self._opening = self._opening[1:]
        else:
            self._opening = ()
            if token not in context.vocabulary.end_ids:
                self._consume([token])

    def is_satisfied(self, context: Context) -> bool:
        is_opening = bool(self._opening and context.reply)
        return not (self._is_thinking or is_opening) and self._matcher.may_end

    def _table(self, context: Context) -> Tensor:
        try:
            return torch.from_numpy(self._matcher.allowed(context.logit_count))
        except ValueError as problem:
            raise StepError(self.name, tr("cannot go on: {problem}.", problem=problem)) from None

    def _consume(self, tokens: Sequence[int]) -> None:
        try:
            self._matcher.consume(tokens)
        except ValueError as problem:
            raise StepError(self.name, tr("cannot go on: {problem}.", problem=problem)) from None

    def _begin_answer(self, context: Context) -> None:
        """The token that closed the thought may also hold the answer's first characters."""
        _, closing = context.thought_marks or ("", "")
        tail = context.vocabulary.decode(context.reply[-len(closing.encode()) :])
        self._matcher = copy.deepcopy(self._start)
        if begun := tail.rpartition(closing)[2].lstrip():
            self._consume(context.vocabulary.encode(begun))


class Regex(_Language):
    """Allow only an answer that a regular expression matches in full.

    Look-arounds, back-references and possessive quantifiers are not supported, and \\d is a digit
    from 0 to 9. Inside [brackets], &&, -- and [:alpha:] mean what they do in Rust's regex crate.
    """

    name = "regex"
    credit = _CREDIT
    pattern: str = Field(min_length=1, description="The pattern", examples=["[0-9]{1,3}"])

    def _names_file(self) -> bool:
        return False

    def _lark(self, context: Context | None) -> str:
        if _POSSESSIVE.search(_ESCAPE_OR_SET.sub("x", self.pattern)):
            raise ValueError(tr("possessive quantifiers, such as *+ and {3}+, are not supported"))
        pattern = re.sub(r"\\.", lambda found: _CLASSES.get(found[0], found[0]), self.pattern)
        return f"start: /{llguidance.regex_to_lark(pattern, use_ascii='')}/"


class Choice(_Language):
    """Allow only an answer that is exactly one of the options."""

    name = "choice"
    credit = _CREDIT
    options: (
        Annotated[list[Annotated[str, Field(min_length=1)]], Field(min_length=1)] | FileName
    ) = Field(
        description="Texts, or a file with one on each line, as @name", examples=[["yes", "no"]]
    )

    def _lark(self, context: Context | None) -> str:
        options = texts_of(self.options, context) if context else self.options
        if not options:
            raise ValueError(tr("the file has no options"))
        alternatives = " | ".join(json.dumps(option, ensure_ascii=False) for option in options)
        return f"start: CHOICE\nCHOICE: {alternatives}"


with warnings.catch_warnings():
    # pydantic's base class has a deprecated method that is also called `schema`.
    warnings.filterwarnings("ignore", 'Field name "schema"')

    class JsonSchema(_Language):
        """Allow only an answer that is JSON and valid under a schema.

        A schema with a keyword that cannot be enforced is refused. Properties come in the schema's
        order. Text that the schema fixes is spelled with its usual tokens, and takes one pass.
        Characters are written as they are, never as \\u escapes. Numbers are compared as exact
        decimals, and a date may be the 29th of February in any year.
        """

        name = "json_schema"
        credit = _CREDIT
        schema: dict[str, Any] | TextOrFile = Field(  # pyright: ignore[reportIncompatibleMethodOverride]
            description="A JSON Schema, or a file that holds one, as @name",
            examples=[{"type": "array", "items": {"type": "integer"}, "maxItems": 3}],
        )

        def allowed(self, candidates: Candidates, context: Context) -> Tensor:
            mask = super().allowed(candidates, context)
            if forced := self.forced(context):
                usual = mask & (candidates.ids == forced[0])
                return usual if usual.any() else mask
            return mask

        def _lark(self, context: Context | None) -> str:
            schema = self.schema
            if isinstance(schema, str):
                schema = _read_schema(_text_or_file(schema, context))
            own = schema.get("x-guidance")
            options = _JSON_LAYOUT | (own if isinstance(own, dict) else {}) | _JSON_STRICT
            _require_enforceable(schema)
            return f"start: %json {json.dumps(schema | {'x-guidance': options | _JSON_ESCAPES})}"


class Grammar(_Language):
    """Allow only an answer that a grammar generates, in Lark's notation or in llama.cpp's GBNF."""

    name = "grammar"
    credit = _CREDIT
    text: TextOrFile = Field(
        min_length=1,
        description="The grammar, or a file that holds it, as @name",
        examples=['root ::= "yes" | "no"'],
    )

    def _lark(self, context: Context | None) -> str:
        text = _text_or_file(self.text, context)
        if is_lark(text):
            return text
        try:
            return any_to_lark(text)
        except Exception as error:
            # The converter raises plain Exceptions.
            raise ValueError(
                tr(
                    "it has no Lark rule start, and is not valid GBNF ({error})",
                    error=str(error)[:160],
                )
            ) from None


def is_lark(grammar: str) -> bool:
    """Whether a grammar is in Lark's notation. Any other is read as GBNF."""
    return re.search(r"(?m)^\s*[?!]?start\s*:(?!:)", grammar) is not None


def _text_or_file(value: str, context: Context | None) -> str:
    return context.read_file(value) if context and is_reference(value) else value


def _read_schema(text: str) -> dict[str, Any]:
    try:
        schema = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ValueError(tr("the schema is not valid JSON ({error})", error=error)) from None
    if not isinstance(schema, dict):
        raise ValueError(tr("the schema must be a JSON object"))
    return schema


def _require_enforceable(part: object, is_literal: bool = False) -> None:
    """Refuse the parts of a schema that llguidance accepts, and then does not keep to."""
    if isinstance(part, list):
        for item in part:
            _require_enforceable(item, is_literal)
    elif isinstance(part, dict):
        fewest, required = part.get("minProperties"), part.get("required")
        named = len(required) if isinstance(required, list) else 0
        # Two properties that the schema does not name could be one name, written twice.
        if not is_literal and isinstance(fewest, int) and fewest > named + 1:
            raise ValueError(
                tr("minProperties can be enforced only up to one more than are required")
            )
        for keyword, value in part.items():
            if not is_literal and keyword == "properties" and isinstance(value, dict):
                _require_enforceable(list(value.values()))
            else:
                _require_enforceable(value, is_literal or keyword in ("const", "enum"))
    elif is_literal and isinstance(part, int) and abs(part) > _LARGEST_EXACT:
        raise ValueError(
            tr("the number {part} is too large to be written exactly. Make it a string", part=part)
        )
