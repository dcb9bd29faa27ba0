"""Parameter types whose values are kept outside the pipeline's text, and named in it."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, WithJsonSchema

from ..config.language import tr

REFERENCE = r"@\w(?:[\w.]|-(?!>)){0,39}"
NamedKind = Literal["file", "secret"]


def is_reference(value: object) -> bool:
    """Whether a parameter's value names a file or a secret, as "@schema" does."""
    return isinstance(value, str) and re.fullmatch(REFERENCE, value) is not None


def referenced_names(pipeline: str) -> set[str]:
    """The names, without their @, that pipeline text may refer to."""
    return {reference[1:].lower() for reference in re.findall(REFERENCE, pipeline)}


def _require_secret_name(value: str) -> str:
    # The message must not repeat the value, which may be the secret itself.
    if not is_reference(value):
        raise ValueError(
            tr("a secret is never written in a pipeline. Store it, and give its @name")
        )
    return value


def _require_file_name(value: str) -> str:
    if not is_reference(value):
        raise ValueError(
            tr(
                "plain text does not fit here. A list goes in [brackets], and a file is given as "
                "@name"
            )
        )
    return value


# The format tells the bot which names a pipeline cannot do without.
TextOrFile = Annotated[str, WithJsonSchema({"type": "string", "format": "file"})]
FileName = Annotated[TextOrFile, AfterValidator(_require_file_name), Field(examples=["@name"])]
Secret = Annotated[
    str,
    AfterValidator(_require_secret_name),
    WithJsonSchema({"type": "string", "format": "secret"}),
    Field(examples=["@key"]),
]
