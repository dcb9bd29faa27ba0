"""Makes a chat template print a request's date instead of today's."""

import datetime
import re

_CALL = re.compile(r"""\bstrftime_now\(\s*(["'])([^"'\\]*)\1\s*\)""")


def pin_clock(source: str, time: str) -> dict[str, object]:
    """The arguments with which transformers fills in this template as at an ISO time.

    A template takes only plain data, so each call of its clock becomes a look-up.
    """
    formats = [call[2] for call in _CALL.finditer(source)]
    if not formats:
        return {}
    moment = datetime.datetime.fromisoformat(time)
    return {
        "chat_template": _CALL.sub(r"pinned_times[\1\2\1]", source),
        "pinned_times": {pattern: moment.strftime(pattern) for pattern in formats},
    }
