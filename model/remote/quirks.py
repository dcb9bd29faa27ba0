"""What a server's refusals have shown about the requests that it accepts."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace

from .server import ServerError
from .translation import Translation

# Fields that a reply can do without.
_OPTIONAL = ("seed", "stream_options")
# The field is refused as such, and not for a value that is out of range.
_UNSUPPORTED = re.compile(
    r"unsupported|(not|n't|no longer) support|unknown (name|parameter|field)|unrecognized"
    r"|not permitted|deprecated",
    re.IGNORECASE,
)
_NO_SYSTEM_TURN = re.compile(
    r"system (role|message|prompt|instruction)s? (is |are )?not (support|allow|enabl)"
    r"|not support '?system|developer instruction is not enabled|roles must alternate"
    r"|only user and assistant roles",
    re.IGNORECASE,
)
_NO_PICTURES = re.compile(
    r"not a multimodal model|image_url is only supported|unknown variant .image_url"
    r"|(image|multimodal)s? (inputs? |content )?(is |are )?not support|support image input"
    r"|(not|n't) support (images|vision|multimodal)|required for image input"
    r"|content must be a string",
    re.IGNORECASE,
)
_FEWER_PICTURES = re.compile(r"at most (\d{1,4}) image|only supports one image", re.IGNORECASE)


@dataclass(frozen=True)
class Quirks:
    """The ways in which one server differs from its dialect."""

    # Optional fields, and those that are sent only when a step needs them.
    unwanted: frozenset[str] = frozenset()
    # Fields that are never sent, so that their steps are left out.
    unsupported: frozenset[str] = frozenset()
    needs_max_completion_tokens: bool = False
    # The `reasoning_effort` that comes nearest to no thinking.
    least_effort: str = "none"
    takes_system: bool = True
    # The config's limit, until the server shows that its own is lower.
    max_pictures: int = 0

    def left_out(self, sampling: Translation) -> frozenset[str]:
        return self.unsupported | self.unwanted.intersection([*sampling.neutral, *_OPTIONAL])

    def after_pictures(self, error: ServerError, sent: int) -> "Quirks":
        """These quirks, with the limit on pictures that the refusal of so many shows."""
        fewer = _FEWER_PICTURES.search(error.said)
        most = int(fewer[1] or 1) if fewer else 0 if _NO_PICTURES.search(error.said) else sent
        return replace(self, max_pictures=most) if most < sent else self

    def after(self, error: ServerError, sampling: Translation, can_fold: bool) -> "Quirks":
        """These quirks and any that the error shows. `can_fold` is for the system prompt."""
        said = error.said
        if can_fold and _NO_SYSTEM_TURN.search(said):
            return replace(self, takes_system=False)
        # A refusal of a schema may quote its properties, which can have the names of fields.
        if not error.is_bad_request or _named(said, sampling.required):
            return self
        unwanted = self.unwanted | _named(said, [*sampling.neutral, *_OPTIONAL])
        if not _UNSUPPORTED.search(said):
            return replace(self, unwanted=unwanted)
        if "max_completion_tokens" in said:
            return replace(self, needs_max_completion_tokens=True)
        if "'none'" in said and "'minimal'" in said:
            return replace(self, least_effort="minimal")
        droppable = sampling.fields.keys() - sampling.neutral - sampling.required
        unsupported = self.unsupported | _named(said, droppable)
        return replace(self, unwanted=unwanted, unsupported=unsupported)


def _named(said: str, fields: Collection[str]) -> set[str]:
    """The fields that a message names. Some servers write them in camel case."""
    words = {word.replace("_", "") for word in re.findall(r"\w+", said.lower())}
    return {field for field in fields if field.replace("_", "") in words}
