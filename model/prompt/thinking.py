"""Turns a model's thinking on and off through its chat template."""

import contextlib
import re
from collections.abc import Callable
from dataclasses import dataclass

from .marks import THINK, Marks


@dataclass(frozen=True)
class _Argument:
    """A template argument, with its values for thinking and for not thinking."""

    name: str
    on: object
    off: object
    # False if the lowest value only shortens the thought.
    silences: bool = True


_ARGUMENTS = (
    _Argument("enable_thinking", True, False),
    _Argument("thinking", True, False),
    _Argument("reasoning", True, False),
    _Argument("enable_reasoning", True, False),
    _Argument("thinking_budget", -1, 0),
    _Argument("thinking_mode", "thinking", "chat"),
    _Argument("reasoning_effort", "high", "none"),
    _Argument("reasoning_effort", "high", "no_think"),
    _Argument("reasoning_effort", "medium", "low", silences=False),
)


class ThinkingSwitch:
    """One template's way to turn thinking on and off.

    `render` fills in the template with the given arguments, to show which of them it heeds.
    """

    def __init__(self, source: str, render: Callable[..., str], marks: Marks) -> None:
        self._marks = marks
        self._argument = next(
            (argument for argument in _ARGUMENTS if _is_heeded(argument, source, render)), None
        )

    @property
    def choices(self) -> tuple[bool, ...]:
        """The values of `Request.thinking` that change the prompt."""
        if self._argument:
            return True, False
        return (False,) if self._marks.opening else ()

    def arguments(self, thinking: bool | None) -> dict[str, object]:
        if thinking is None or not self._argument:
            return {}
        return {self._argument.name: self._argument.on if thinking else self._argument.off}

    def close_thought(self, prompt: str) -> str:
        """The prompt with an empty thought, unless the template has turned thinking off itself."""
        marks = self._marks
        # Models with the <think> tags are trained on an empty thought in just this layout.
        gap = "\n\n" if marks.opening == THINK.opening else ""
        if marks.is_open(prompt):
            return f"{prompt.rstrip()}{gap}{marks.closing}{gap}"
        is_closed = prompt.rstrip().endswith(marks.closing)
        if is_closed or (self._argument and self._argument.silences):
            return prompt
        return f"{prompt}{marks.opening}{gap}{marks.closing}{gap}"


def _is_heeded(argument: _Argument, source: str, render: Callable[..., str]) -> bool:
    if not re.search(rf"\b{argument.name}\b", source):
        return False
    # A template may print any word that it is given, so it must name this one itself.
    is_word = isinstance(argument.off, str) and argument.silences
    if is_word and not re.search(f"['\"]{argument.off}['\"]", source):
        return False
    with contextlib.suppress(Exception):
        return render(**{argument.name: argument.on}) != render(**{argument.name: argument.off})
    return False
