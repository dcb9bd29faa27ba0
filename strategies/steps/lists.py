"""Reads a parameter that is a list of texts, or the name of a file that holds one."""

import functools
import json
import re
from collections.abc import Sequence

from ...config.language import tr
from ..context import Context

# The start of a JSON list below something else, such as a comment or a Markdown fence.
_BURIED_LIST = re.compile(r'^\[\s*"[^\n]*"\s*[,\]]', re.MULTILINE)


def texts_of(value: Sequence[str] | str, context: Context) -> tuple[str, ...]:
    return texts_in(context.read_file(value)) if isinstance(value, str) else tuple(value)


@functools.lru_cache(maxsize=16)
def texts_in(file: str) -> tuple[str, ...]:
    """A JSON list, or a text on each line, which may be in quotes. Pairs give their first item."""
    try:
        entries = json.loads(file)
    except (ValueError, RecursionError):
        entries = None
    if not isinstance(entries, list):
        if file.lstrip().startswith(('["', "[\n", "{")) or _BURIED_LIST.search(file):
            raise ValueError(
                tr("the file must be a valid JSON list, or have one text on each line")
            )
        entries = [_unquoted(line.strip()) for line in file.splitlines()]
    texts = [entry[0] if isinstance(entry, list) and entry else entry for entry in entries]
    if not all(isinstance(text, str) for text in texts):
        raise ValueError(tr("the file's list must hold only texts"))
    # A list that is copied from a web page has no-break spaces, which a model does not write.
    return tuple(str(text).replace("\xa0", " ") for text in texts if text)


def _unquoted(line: str) -> str:
    return line[1:-1] if len(line) > 1 and line[0] + line[-1] in ('""', "“”") else line
