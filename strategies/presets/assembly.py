"""Adds to an imported pipeline the steps that may not fit in it, or says why they are left out."""

import hashlib
import itertools
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ...config.language import marked, tr
from ..errors import PipelineError
from ..pipeline.parameters import build_step, show_value, with_values
from ..pipeline.parser import MAX_CHARACTERS, MAX_ITEMS
from ..pipeline.pipeline import Pipeline
from ..plugins.registry import Registry
from ..primitives import Constraint, Population, Rewinder
from ..step import Step
from ..steps.grammars import Grammar, JsonSchema
from ..steps.guidance import Guidance
from ..steps.phrases import BanPhrases

# The steps that still matter when nothing is drawn.
BEFORE_GREEDY = {"ban", "logit_bias", "no_repeat_ngram", "dry"}
BEFORE_GREEDY |= {"repetition_penalty", "frequency_penalty", "presence_penalty"}
# For each step that can name a file: the parameter, and how such a file's name begins.
_FILES: Mapping[type[Step], tuple[str, str]] = {
    BanPhrases: ("phrases", "phrases"),
    Grammar: ("text", "grammar"),
    JsonSchema: ("schema", "schema"),
}
# What a shortened list leaves free in the pipeline's text, for later steps.
_SPARE_CHARACTERS = 1000
# As for a file that is uploaded.
MOST_FILE_BYTES = 2**20
_ADD_FILE = marked("a manager can save up to 1 MiB with /file upload, and name it in {step}")


@dataclass(frozen=True)
class Wish:
    """A step that a setting asks for. The import goes on without it if it cannot be had."""

    setting: str
    kind: type[Step]
    values: dict[str, Any]
    # What to tell if the step is added.
    notes: Sequence[str] = ()


class Assembly:
    """A pipeline that grows by a file's wishes. With `may_save`, long values become files."""

    def __init__(self, steps: Sequence[Step], registry: Registry, may_save: bool) -> None:
        self.pipeline = Pipeline(steps)
        # The text of each file that the pipeline names, by name.
        self.files: dict[str, str] = {}
        self.notes: list[str] = []
        # Each setting whose step could not be added, with the reason.
        self.left_out: list[str] = []
        self._registry = registry
        self._may_save = may_save

    def add(self, wish: Wish) -> None:
        if self._registry.find(wish.kind.name) is not wish.kind:
            return self._leave_out(
                wish, tr("a plugin has replaced the step {name}", name=wish.kind.name)
            )
        try:
            step = build_step(wish.kind, wish.values)
        except PipelineError as error:
            return self._leave_out(wish, str(error).removesuffix("."))
        if isinstance(step, Population):
            self._end_with(step, wish)
        elif not self._insert(step):
            self._add_long(step, wish)

    def _end_with(self, population: Population, wish: Wish) -> None:
        steps = self.pipeline.steps
        if any(isinstance(step, Rewinder) for step in steps):
            return self._leave_out(wish, tr("beams cannot run beside banned phrases"))
        kept = [
            step
            for step in steps
            if step.name in BEFORE_GREEDY or isinstance(step, Constraint | Guidance)
        ]
        if self._become([*kept, population]):
            self.notes += wish.notes
        else:
            self._leave_out(wish, tr("it does not fit in the pipeline"))

    def _add_long(self, step: Step, wish: Wish) -> None:
        if wish.kind not in _FILES:
            return self._leave_out(wish, tr("its text does not fit in a pipeline"))
        parameter, stem = _FILES[wish.kind]
        value = wish.values[parameter]
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        # JSON can hold half of a surrogate pair, and UTF-8 cannot.
        data = text.encode(errors="replace")
        # Named by its content, so that it never replaces a file that another pipeline uses.
        name = f"{stem}-{hashlib.sha256(data).hexdigest()[:8]}"
        may_save = self._may_save and len(data) <= MOST_FILE_BYTES
        if may_save and self._insert(with_values(step, {parameter: f"@{name}"})):
            self.files[name] = data.decode()
            return
        remedy = tr(_ADD_FILE, step=step.name)
        if isinstance(step, BanPhrases):
            kept = fitting(value, MAX_CHARACTERS - _SPARE_CHARACTERS - len(str(self.pipeline)))
            if kept and self._insert(with_values(step, {parameter: kept})):
                self.notes.append(
                    tr(
                        "{count} of the {total} banned phrases are left out: they would not "
                        "fit in a pipeline. For the whole list, {remedy}.",
                        count=len(value) - len(kept),
                        total=len(value),
                        remedy=remedy,
                    )
                )
                return
        self._leave_out(
            wish, tr("it is too long or too deep for a pipeline's text; {remedy}", remedy=remedy)
        )

    def _insert(self, step: Step) -> bool:
        steps = list(self.pipeline.steps)
        # Guidance works on the model's own scores, and the other steps move to the front anyway.
        steps.insert(0 if isinstance(step, Guidance) else len(steps) - 1, step)
        return self._become(steps)

    def _become(self, steps: Sequence[Step]) -> bool:
        """Take these steps if a pipeline's text can hold them, and return whether it can."""
        try:
            self.pipeline = Pipeline(steps)
        except PipelineError:
            return False
        return True

    def _leave_out(self, wish: Wish, reason: str) -> None:
        self.left_out.append(f"{wish.setting} ({reason})")
        self.notes.append(tr("Not imported: {names}.", names=self.left_out[-1]))


def fitting(texts: Sequence[str], room: int) -> list[str]:
    """The first texts of a list, as many as fit in `room` characters of a pipeline."""
    first = texts[:MAX_ITEMS]
    lengths = itertools.accumulate(len(show_value(text) + ", ") for text in first)
    return [text for text, length in zip(first, lengths, strict=True) if length <= room]
