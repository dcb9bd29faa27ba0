"""The JSON of a card or a lorebook: reading it within limits, and checking its fields."""

import json
import re
from typing import Annotated, Any, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    StringConstraints,
    ValidationError,
    model_validator,
)

from ...config.language import tr
from ...config.text import NotTextError, decode_text, storable
from ...strategies.errors import clip
from .errors import CardError

Json = dict[str, Any]

MOST_JSON_BYTES = 16 * 2**20
MOST_FIELD_CHARACTERS = 200_000
_MOST_VALUES = 1_000_000
_MOST_DEPTH = 64
_WEB_PAGE = re.compile(r"\s*<(!doctype html|html)", re.IGNORECASE)


def _as_text(value: Any) -> Any:
    if type(value) in (int, float):
        return str(value)
    if isinstance(value, str):
        return storable(value).replace("\r\n", "\n").replace("\r", "\n")
    return value


def _without_nulls(value: Any) -> Any:
    return [item for item in value if item is not None] if isinstance(value, list) else [value]


Text = Annotated[
    str, StringConstraints(max_length=MOST_FIELD_CHARACTERS), BeforeValidator(_as_text)
]
# A list of texts, or a single one.
Texts = Annotated[tuple[Text, ...], BeforeValidator(_without_nulls)]


class Fields(BaseModel):
    """The fields of a JSON object that the bot reads. Null and "" count as absent."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _given(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        fields = cls.flattened(data)
        return {name: value for name, value in fields.items() if value not in (None, "")}

    @classmethod
    def flattened(cls, data: Json) -> Json:
        """The object, with what the bot reads of its `extensions` moved up."""
        return data


AnyFields = TypeVar("AnyFields", bound=Fields)


def read_fields(kind: type[AnyFields], data: Json) -> AnyFields:
    try:
        return kind.model_validate(data)
    except ValidationError as error:
        first = error.errors()[0]
        field = clip(".".join(map(str, first["loc"])), 80)
        if first["type"] in ("string_too_long", "too_long"):
            most = first.get("ctx", {})["max_length"]
            message = tr("The field {field} is too long: over {most:,}.", field=field, most=most)
        else:
            value = clip(json.dumps(first["input"]))
            message = tr("The field {field} cannot be {value}.", field=field, value=value)
        raise CardError(message) from None


def object_at(data: Json, *path: str) -> Json:
    """The object under these keys, or an empty one."""
    for key in path:
        data = found if isinstance(found := data.get(key), dict) else {}
    return data


def parse_json(data: bytes) -> Json:
    require_json_size(len(data))
    try:
        text = decode_text(data)
    except NotTextError:
        raise CardError(tr("It is not JSON, a PNG picture or a CHARX archive.")) from None
    if not text.strip():
        raise CardError(tr("It is empty."))
    if _WEB_PAGE.match(text):
        raise CardError(tr("It is a web page. Download the file itself, and not its page."))
    # An upper bound on the values, since each takes many times its text's size in memory.
    if sum(map(text.count, ",[{")) > _MOST_VALUES:
        raise CardError(tr("Its JSON has over {most:,} values.", most=_MOST_VALUES))
    try:
        document = json.loads(text, strict=False)
    except json.JSONDecodeError as error:
        raise CardError(
            tr(
                "It is not valid JSON, at line {line}, column {column}: {reason}.",
                line=error.lineno,
                column=error.colno,
                reason=error.msg.removesuffix(" at"),
            )
        ) from None
    except ValueError:
        raise CardError(tr("Its JSON has a number with too many digits.")) from None
    except RecursionError:
        raise _too_deep() from None
    if not isinstance(document, dict):
        raise CardError(tr("Its JSON is not an object, so it is no card and no lorebook."))
    _require_shallow(document)
    return document


def dump_json(document: Json) -> bytes:
    # Half a surrogate pair is written as the escape that it was read from.
    text = json.dumps(document, ensure_ascii=False, separators=(",", ":"))
    data = text.encode(errors="backslashreplace")
    require_json_size(len(data))
    return data


def load_json(data: bytes) -> Json:
    """The document that `dump_json` wrote."""
    return json.loads(data)


def require_json_size(size: int) -> None:
    if size > MOST_JSON_BYTES:
        raise CardError(tr("Its JSON is too large: over {most} MiB.", most=MOST_JSON_BYTES >> 20))


def _require_shallow(document: Json) -> None:
    level: list[Any] = [document]
    for _ in range(_MOST_DEPTH):
        groups = (item.values() if isinstance(item, dict) else item for item in level)
        level = [child for group in groups for child in group if isinstance(child, dict | list)]
    if level:
        raise _too_deep()


def _too_deep() -> CardError:
    return CardError(tr("Its JSON is nested more than {most} levels deep.", most=_MOST_DEPTH))
