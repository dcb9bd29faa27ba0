"""Turns a transformers `LogitsProcessor` into a step."""

import copy
import functools
import inspect
import math
from collections.abc import Callable
from typing import Any, ClassVar

import torch
from pydantic import Field, TypeAdapter, create_model
from torch import Tensor

from ..candidates import Candidates
from ..context import Context
from ..step import Step

Processor = Callable[[Tensor, Tensor], Tensor]


class _Wrapped(Step):
    """A step that runs a processor on the whole vocabulary, with `-inf` for removed tokens."""

    make_processor: ClassVar[Callable[..., Any]]
    _processor: Processor
    # This token's scores, before and after. A processor with state expects one call for a token.
    _answered: tuple[Tensor, Tensor] | None = None

    def model_post_init(self, context: Any) -> None:
        # Built here, so that the processor's own checks refuse a bad value when it is typed.
        self._processor = type(self).make_processor(**dict(self))

    def apply(self, candidates: Candidates, context: Context) -> Candidates:
        ids = candidates.ids
        scores = torch.full((context.logit_count,), -math.inf)
        scores[ids] = candidates.logits
        if self._answered is None or not torch.equal(self._answered[0], scores):
            processed = self._processor(context.tokens[None].clone(), scores[None].clone())
            self._answered = scores, processed[0]
        return candidates.with_logits(self._answered[1][ids])

    def accept(self, token: int, context: Context) -> None:
        self._answered = None


def wrap_processor(processor: Any, name: str, **fixed: Any) -> type[Step]:
    """A step class that runs a `LogitsProcessor`.

    Given a class, the step's parameters are the constructor's, less those in `fixed`. Given an
    instance, the step has no parameters and each reply uses a copy of it.
    """
    if inspect.isclass(processor):
        origin = processor
        fields = _fields(processor, fixed)
        make = functools.partial(processor, **fixed)
    else:
        origin = type(processor)
        fields = {}
        make = functools.partial(copy.deepcopy, processor)
    step = create_model(
        origin.__name__, __base__=_Wrapped, __doc__=f"Run {origin.__name__}.", **fields
    )
    step.name = name
    step.make_processor = staticmethod(make)
    return step


def _fields(processor: type, fixed: dict[str, Any]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, parameter in inspect.signature(processor, eval_str=True).parameters.items():
        optional = parameter.default is not parameter.empty
        variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        # A filter_value of -inf means "remove", and steps always run on the CPU.
        if name in fixed or variadic or (optional and name in ("filter_value", "device")):
            continue
        annotation = Any if parameter.annotation is parameter.empty else parameter.annotation
        if _can_be_typed(annotation):
            default = parameter.default if optional else ...
            fields[name] = (annotation, Field(default, description=f"See {processor.__name__}"))
        elif not optional:
            raise TypeError(f"{name} cannot be typed in a pipeline: pass it to wrap_processor()")
    return fields


def _can_be_typed(annotation: Any) -> bool:
    try:
        TypeAdapter(annotation).json_schema()
    except Exception:
        return False
    return True
