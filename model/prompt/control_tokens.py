"""Finds the control tokens that someone has typed, so that they can stay text."""

import collections
import re
from collections.abc import Iterable
from typing import Any

from .marks import Marks, template_source


class ControlTokens:
    """The added tokens of one tokenizer that steer the model."""

    def __init__(self, tokenizer: Any, marks: Marks, more: Iterable[str] = ()) -> None:
        used = template_source(tokenizer) + marks.opening + marks.closing
        self._tokens = {
            token.content
            for id_, token in tokenizer.added_tokens_decoder.items()
            if len(token.content) > 1
            and (token.special or id_ in marks.end_ids or _is_marker(token.content, used))
        }.union(more)
        # One pattern of thousands of tokens is slow, so they are looked up by how they start.
        self._lengths = collections.defaultdict[str, set[int]](set)
        for token in self._tokens:
            self._lengths[token[:2]].add(len(token))
        self._start = re.compile(
            f"(?=({'|'.join(map(re.escape, self._lengths)) or '(?!)'})).", re.DOTALL
        )

    def cut(self, text: str, seam: str) -> str:
        """The text with `seam` after the first character of each control token."""

        def replace(found: re.Match[str]) -> str:
            start = found.start()
            spans = (text[start : start + length] for length in self._lengths[found[1]])
            return found[0] if self._tokens.isdisjoint(spans) else found[0] + seam

        return self._start.sub(replace, text)


def _is_marker(token: str, used: str) -> bool:
    """Whether a token steers the model though it is not special. Gemma's <b> is plain text."""
    return token[0] in "<[◁" and (token in used or "|" in token or "｜" in token)
