"""Keeps a pipeline's secrets out of errors and the log, since a step's exception may quote one."""

import logging
from collections.abc import Iterable

from cachetools import LRUCache

_MOST_REMEMBERED = 1000


def redacted(text: str, secrets: Iterable[str]) -> str:
    """The text without the secrets, both plain and escaped as an exception quotes them."""
    forms = {form for secret in secrets for form in (secret, repr(secret)[1:-1]) if form}
    for form in sorted(forms, key=len, reverse=True):
        text = text.replace(form, "[hidden]")
    return text


class RedactingFormatter(logging.Formatter):
    """A log formatter that hides the secrets of recent requests, in tracebacks too."""

    def __init__(self, pattern: str) -> None:
        super().__init__(pattern)
        self._secrets = LRUCache[str, None](_MOST_REMEMBERED)

    def hide(self, secrets: Iterable[str]) -> None:
        self._secrets.update(dict.fromkeys(secrets))

    def format(self, record: logging.LogRecord) -> str:
        return redacted(super().format(record), list(self._secrets))
