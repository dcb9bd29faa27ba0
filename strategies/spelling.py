"""Finds the name that a misspelt or shortened one stands for."""

import difflib
import re
from collections.abc import Iterable


def nearest(name: str, known: Iterable[str], cutoff: float = 0.6) -> str:
    """The known name that this is short for, as temp and rep_pen are, or else the most alike.

    It is empty if none is at least `cutoff` alike, on difflib's scale from 0 to 1.
    """
    name, names = name[:100].lower(), list(known)
    shortened = re.compile("[^_]*_".join(map(re.escape, name.split("_"))))
    if longer := [other for other in names if len(name) > 2 and shortened.match(other)]:
        return min(longer, key=len)
    found = difflib.get_close_matches(name, names, n=1, cutoff=cutoff)
    return found[0] if found else ""
