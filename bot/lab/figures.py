"""Each view in all its forms."""

from functools import partial

from ..chat.answer import Figure
from . import pictures, sentences, tables
from .comparison import Comparison
from .explanation import Explanation


def explanation_figure(explanation: Explanation, place: int | None, drawn: bool = True) -> Figure:
    """For one token or, without a place, for the whole reply."""
    if place is None:
        text = sentences.overview_text(explanation)
    else:
        text = sentences.token_text(explanation, place)
    return Figure(
        text=text,
        table=partial(tables.explanation_table, explanation, place),
        picture=partial(pictures.explanation_picture, explanation, place) if drawn else None,
    )


def comparison_figure(comparison: Comparison) -> Figure:
    return Figure(
        text=sentences.comparison_text(comparison),
        table=lambda colour: tables.comparison_table(comparison),
        picture=partial(pictures.comparison_picture, comparison),
        picture_is_enough=False,
    )
