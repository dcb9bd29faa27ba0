"""Figures: an explanation or a comparison as sentences, a terminal table and a picture."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from ..comparison import Comparison
from ..explanation import Explanation
from . import pictures, sentences, tables


@dataclass(frozen=True, kw_only=True)
class Figure:
    """One thing in three forms, of which a front end shows the best that it can."""

    # In sentences, which a screen reader can follow.
    text: str
    # Something that rich can print, given whether it may use colour.
    table: Callable[[bool], Any]
    # A PNG. Drawing takes a while, so do it off the event loop.
    picture: Callable[[], bytes] | None
    # False if the picture leaves something out, so that the text is shown beside it.
    picture_is_enough: bool = True


def explanation_figure(explanation: Explanation, index: int | None, drawn: bool = True) -> Figure:
    """The figure for one token or, without an index, for the whole reply."""
    if index is None:
        text = sentences.overview_text(explanation)
    else:
        text = sentences.token_text(explanation, index)
    return Figure(
        text=text,
        table=partial(tables.explanation_table, explanation, index),
        picture=partial(pictures.explanation_picture, explanation, index) if drawn else None,
    )


def comparison_figure(comparison: Comparison) -> Figure:
    return Figure(
        text=sentences.comparison_text(comparison),
        table=lambda colour: tables.comparison_table(comparison),
        picture=partial(pictures.comparison_picture, comparison),
        picture_is_enough=False,
    )
