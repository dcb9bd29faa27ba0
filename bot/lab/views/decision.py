"""One plain sentence on what decided a token."""

from ..explanation import Draw, Row
from ..labels import percent


def decision(draw: Draw) -> str:
    """Whether it was the model, a step, chance or a person, with the figures of the table."""
    taken, drawn = _row(draw, draw.trace.token), _row(draw, draw.trace.drawn)
    if taken.mark == "kept":
        return f"{draw.steps[-1]} kept {_with_figure(taken)} for the sake of the whole reply."
    if draw.is_chosen_by_person:
        other = "it too" if drawn is taken else _name(drawn)
        return f"You chose {_with_figure(taken)}, where the steps draw {other}."
    if drawn is not taken:
        return _why_another(taken, drawn)
    return _why_drawn(draw, drawn)


def _why_another(taken: Row, drawn: Row) -> str:
    lead = f"Now {_name(drawn)} is drawn, with a chance of {_chance(drawn)}"
    if taken.removed_by:
        return f"{lead}, since {taken.removed_by} removes the reply's {_name(taken)}."
    return f"{lead}, in place of the reply's {_name(taken)}, which has {_chance(taken)}."


def _why_drawn(draw: Draw, drawn: Row) -> str:
    favourite, survivors = draw.rows[0], draw.trace.survivors
    leader = max(draw.rows, key=lambda row: _at(row, len(draw.steps)))
    among = f"a chance of {_chance(drawn)} among {survivors[-1]:,} candidates"
    if _at(leader, len(draw.steps)) > drawn.probabilities[-1] and not favourite.removed_by:
        return (
            f"Chance decided: {_name(drawn)} was drawn with {among}, "
            f"although {_name(leader)} had {_chance(leader)}."
        )
    cause = _why_ahead(draw, drawn, favourite)
    if survivors[-1] > 1:
        subject = _name(drawn) if favourite.removed_by else "it"
        return f"{cause}, and {subject} was drawn with {among}."
    cut = ["the model", *draw.steps][survivors.index(1)]
    left = f"only {_name(drawn)}" if favourite.removed_by else "no other candidate"
    return f"{cause}, and {cut} left {left}."


def _why_ahead(draw: Draw, drawn: Row, favourite: Row) -> str:
    """How the drawn token came to be ahead of the model's favourite, unless it is that."""
    figure = percent(favourite.probabilities[0])
    behind = [
        stage for stage in range(len(draw.steps) + 1) if _at(drawn, stage) < _at(favourite, stage)
    ]
    if drawn is favourite or not (behind or favourite.removed_by):
        return f"{_name(drawn)} was the model's favourite, at {figure}"
    # The step after the last stage at which it was still behind.
    step = behind[-1] if behind else len(favourite.probabilities) - 1
    rival = f"the model's favourite, {_name(favourite)} ({figure})"
    if step + 1 == len(favourite.probabilities):
        return f"{favourite.removed_by} removed {rival}"
    return f"{draw.steps[step]} put {_name(drawn)} ahead of {rival}"


def _row(draw: Draw, token: int) -> Row:
    return next(row for row in draw.rows if row.token == token)


def _at(row: Row, stage: int) -> float:
    """The candidate's probability at a stage, which is 0 once it has been removed."""
    return row.probabilities[stage] if stage < len(row.probabilities) else 0.0


def _name(row: Row) -> str:
    return f"“{row.label}”"


def _chance(row: Row) -> str:
    return percent(row.probabilities[-1])


def _with_figure(row: Row) -> str:
    probability = percent(_at(row, 0))
    return f"{_name(row)} ({probability} under the model)"
