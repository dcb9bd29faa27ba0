"""Describes steps from their code. Run as a module, it prints docs/steps.md."""

import inspect
import sys

from .pipeline.parameters import Parameter, example_call, parameters_of, show_value
from .primitives import Constraint, Population, Rewinder
from .step import Picker, Step
from .steps import BUILT_IN_STEPS

# The first that fits is shown, since a population is also a picker.
_ROLES = {
    Constraint: "constraint",
    Rewinder: "rewinder",
    Population: "population",
    Picker: "picker",
}
_INTRODUCTION = """\
# Step reference

<!-- Generated from the code by `make docs`. -->

The built-in steps: the simple ones in their default order, and then those that go
[beyond one token](primitives.md). `/steps` shows the same in chat, with the plugins' steps
too. [Pipelines](pipelines.md) explains how to combine them.

z is a logit, p the softmax of z over the tokens still alive, N their number, and H = -Σ p ln p.
Every step keeps at least one token, except that a constraint or a rewinder that allows none fails
the reply. Parameters after `*` must be given by name.
"""


def summary(kind: type[Step]) -> str:
    return _paragraphs(kind)[0]


def details(kind: type[Step]) -> list[str]:
    return _paragraphs(kind)[1:]


def role(kind: type[Step]) -> str:
    """The word for a step that does more than rescore or remove tokens, or else nothing."""
    return next((word for base, word in _ROLES.items() if issubclass(kind, base)), "")


def signature(kind: type[Step]) -> str:
    parts: list[str] = []
    for parameter in parameters_of(kind):
        if parameter.keyword_only and "*" not in parts:
            parts.append("*")
        default = "" if parameter.required else f"={show_value(parameter.default)}"
        parts.append(parameter.name + default)
    return f"{kind.name}({', '.join(parts)})" if parts else kind.name


def step_reference() -> str:
    return "\n".join([_INTRODUCTION, *map(_section, BUILT_IN_STEPS)])


def _paragraphs(kind: type[Step]) -> list[str]:
    text = inspect.cleandoc(kind.__doc__ or "No description.")
    return [" ".join(paragraph.split()) for paragraph in text.split("\n\n")]


def _section(kind: type[Step]) -> str:
    title = f"{kind.name} ({role(kind)})" if role(kind) else kind.name
    # An asterisk in a formula would start italics.
    prose = " ".join(_paragraphs(kind)).replace(" * ", " × ")
    blocks = [f"## {title}", f"`{signature(kind)}`", prose]
    if parameters := parameters_of(kind):
        header = "| Parameter | Allowed | Meaning |\n|---|---|---|"
        blocks.append("\n".join([header, *map(_row, parameters)]))
    blocks.append(f"Example: `{example_call(kind)}`. Credit: {kind.credit}.")
    return "\n\n".join(blocks) + "\n"


def _row(parameter: Parameter) -> str:
    return f"| `{parameter.name}` | {parameter.allowed} | {parameter.description} |"


if __name__ == "__main__":
    sys.stdout.buffer.write(step_reference().encode())
