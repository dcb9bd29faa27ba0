"""Reads a request's JSON body, within limits, and checks it against a pydantic model."""

import asyncio
import re
from typing import Any, TypeVar

import pydantic_core
from aiohttp import web
from pydantic import BaseModel, ConfigDict, ValidationError

from .errors import WebError

MAX_BODY_BYTES = 4 * 2**20
# With the base64 of its pictures, which costs little to parse.
MAX_BYTES_WITH_PICTURES = 48 * 2**20
MAX_NESTING = 64
READ_SECONDS = 30
# A larger body is checked in a thread, so that the event loop goes on meanwhile.
_SMALL_BODY_BYTES = 2**16
_BASE64 = re.compile(rb";base64,[\w+/=\\]{1024,}+")


class Body(BaseModel):
    """The base of request bodies. Unknown fields are ignored, and numbers must be finite."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


BodyT = TypeVar("BodyT", bound=BaseModel)


async def read_body(request: web.Request, model: type[BodyT], with_pictures: bool = False) -> BodyT:
    """The validated body, or a WebError that names the field. A null counts as a missing field."""
    limit = MAX_BYTES_WITH_PICTURES if with_pictures else MAX_BODY_BYTES
    data = await _read_bytes(request, limit)
    if len(data) <= _SMALL_BODY_BYTES:
        return _validate(data, model)
    return await asyncio.to_thread(_validate, data, model)


async def _read_bytes(request: web.Request, limit: int) -> bytes:
    if (coding := request.headers.get("Content-Encoding", "identity")).lower() != "identity":
        raise WebError(f"Send the body uncompressed, and not in {coding!r:.40}.", 415)
    if (request.content_length or 0) > limit:
        raise _too_large(limit)
    try:
        async with asyncio.timeout(READ_SECONDS):
            return await request.clone(client_max_size=limit).read()
    except web.HTTPRequestEntityTooLarge:
        raise _too_large(limit) from None
    except web.RequestPayloadError:
        raise WebError("The request's body is malformed.") from None
    except TimeoutError:
        raise WebError(f"The body did not arrive within {READ_SECONDS} seconds.", 408) from None


def _too_large(limit: int) -> WebError:
    more = "" if limit == MAX_BODY_BYTES else f", or {limit // 2**20} MiB with its pictures"
    return WebError(f"A request's body may have {MAX_BODY_BYTES // 2**20} MiB{more}.", 413)


def _validate(data: bytes, model: type[BodyT]) -> BodyT:
    if len(data) - sum(run.end() - run.start() for run in _BASE64.finditer(data)) > MAX_BODY_BYTES:
        raise _too_large(MAX_BODY_BYTES)
    too_deep = WebError(f"The body's JSON may be nested {MAX_NESTING} levels deep.")
    try:
        # Unlike the standard library's parser, this one refuses lone surrogates.
        document = pydantic_core.from_json(data.decode("utf-8-sig"), allow_inf_nan=False)
    except UnicodeDecodeError as error:
        raise WebError(f"The body must be in UTF-8, and byte {error.start + 1:,} is not.") from None
    except ValueError as error:
        if "recursion limit" in str(error):
            raise too_deep from None
        raise WebError(f"The body is not valid JSON: {error}.") from None
    if not isinstance(document, dict):
        raise WebError("The body must be a JSON object.")
    if _depth(document) > MAX_NESTING:
        raise too_deep
    given = {key: value for key, value in document.items() if value is not None}
    try:
        return model.model_validate(given)
    except ValidationError as error:
        first = error.errors(include_input=False, include_url=False)[0]
        field = ".".join(map(str, first["loc"]))[:100]
        reason = first["msg"].removeprefix("Value error, ").rstrip(".")
        raise WebError(f"{field or 'The body'}: {reason}.", param=field or None) from None


def _depth(document: dict[str, Any]) -> int:
    level: list[Any] = [document]
    depth = 0
    while level:
        depth += 1
        level = [
            child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, (dict, list))
        ]
    return depth
