"""The error with which a route refuses, and the status and JSON that any error becomes."""

import logging
from collections.abc import Mapping
from typing import Any

from aiohttp import web

from ...model.errors import ErrorCode, ModelError, RequestError
from ...model.events import Failed
from ...strategies import PipelineError
from ..chat.errors import ChatError, explain_error

log = logging.getLogger(__name__)

# Clients retry 429 and 5xx, so whatever would fail again is a 400.
_STATUSES = {
    ErrorCode.QUEUE_FULL: 429,
    ErrorCode.OUT_OF_MEMORY: 503,
    ErrorCode.UNAVAILABLE: 503,
    ErrorCode.INTERNAL: 500,
}
_TOO_LONG = (ErrorCode.MESSAGE_TOO_LONG, ErrorCode.SYSTEM_TOO_LONG, ErrorCode.CONTEXT_FULL)
_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


class WebError(Exception):
    """A refusal. The client gets its message, and `param` names the field at fault."""

    def __init__(
        self,
        message: str,
        status: int = 400,
        *,
        code: str | None = None,
        param: str | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.param = param
        self.headers = dict(headers or {})
        if status == 429:
            self.headers.setdefault("Retry-After", "1")

    @classmethod
    def from_failure(cls, failure: Failed) -> "WebError":
        code = "context_length_exceeded" if failure.code in _TOO_LONG else failure.code.value
        return cls(failure.message, _STATUSES.get(failure.code, 400), code=code)

    def as_json(self) -> dict[str, Any]:
        """The error in OpenAI's form."""
        kind = "server_error" if self.status >= 500 else "invalid_request_error"
        kind = _TYPES.get(self.status, kind)
        return {
            "error": {"message": str(self), "type": kind, "param": self.param, "code": self.code}
        }

    def as_response(self) -> web.Response:
        return web.json_response(self.as_json(), status=self.status, headers=self.headers)


def as_web_error(error: Exception, request: web.Request) -> WebError:
    """What to tell the client. A bug's details go only to the log: they could hold a secret."""
    match error:
        case WebError():
            return error
        case RequestError():
            return WebError.from_failure(Failed.from_error(error))
        case PipelineError():
            return WebError(str(error), code="invalid_pipeline")
        case ChatError():
            return WebError(str(error))
        case ModelError():
            # It may name a folder or an address, which is the operator's business.
            log.warning("%s", error)
            return WebError("The model could not be started. The server's log says why.", 503)
        case web.HTTPException():
            allowed = {"Allow": error.headers["Allow"]} if "Allow" in error.headers else {}
            message = f"{error.reason}: {request.method} {request.raw_path[:200]}"
            return WebError(message, error.status, headers=allowed)
        case _:
            return WebError(explain_error(error), 500)
