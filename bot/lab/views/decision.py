"""One plain sentence on what decided a token."""

from ....config.language import marked, tr
from ..explanation import Draw, Explanation, Row
from ..labels import percent

# The steps whose names are plain words.
_IN_WORDS = {
    "temperature": marked("the temperature"),
    "repetition_penalty": marked("the repetition penalty"),
    "frequency_penalty": marked("the frequency penalty"),
    "presence_penalty": marked("the presence penalty"),
}


def decision(draw: Draw) -> str:
    """Whether it was the model, a step, chance or a person, with the figures of the table."""
    sentence = _Decision(draw).sentence()
    return sentence[0].upper() + sentence[1:]


def opening(explanation: Explanation, index: int | None) -> str:
    """The sentence that an explanation opens with. For a whole reply, it is on the closest draw."""
    if index is not None:
        return decision(explanation.draw(index))
    index = explanation.by_contest[0]
    sentence = _Decision(explanation.draw(index)).sentence()
    return tr("At token {number}, {decision}", number=index + 1, decision=sentence)


class _Decision:
    """Words one draw. Its sentences start in lower case, so that they can follow a lead-in."""

    def __init__(self, draw: Draw) -> None:
        self._draw = draw
        self._last = len(draw.steps)
        self._favourite = draw.rows[0]
        self._taken = next(row for row in draw.rows if row.token == draw.trace.token)
        self._drawn = next(row for row in draw.rows if row.token == draw.trace.drawn)

    def sentence(self) -> str:
        if self._taken.mark == "kept" or self._draw.is_chosen_by_person:
            return self._not_drawn()
        if self._drawn is not self._taken:
            return self._drawn_otherwise()
        leader = max(self._draw.rows, key=lambda row: _at(row, self._last))
        if leader is not self._favourite:
            return self._overturned(leader)
        if self._drawn is not leader:
            return tr(
                "chance decided: {token} was drawn at {chance}, although {leader} had {lead}.",
                token=self._name(self._drawn),
                chance=_chance(self._drawn),
                leader=self._name(leader),
                lead=_chance(leader),
            )
        return self._as_expected()

    def _not_drawn(self) -> str:
        taken = {"token": self._name(self._taken), "probability": percent(_at(self._taken, 0))}
        if self._taken.mark == "kept":
            message = marked("{step} kept {token} ({probability}) for the sake of the whole reply.")
        elif self._drawn is self._taken:
            message = marked("you chose {token} ({probability}), and the steps draw it too.")
        else:
            message = marked("you chose {token} ({probability}), where the steps draw {drawn}.")
        return tr(message, **taken, step=self._step(self._last), drawn=self._name(self._drawn))

    def _drawn_otherwise(self) -> str:
        names = {"drawn": self._name(self._drawn), "token": self._name(self._taken)}
        if self._taken.removed_by:
            return tr(
                "now {drawn} is drawn, at {chance}, since {step} removes the reply's {token}.",
                **names,
                chance=_chance(self._drawn),
                step=self._step(len(self._taken.probabilities)),
            )
        return tr(
            "now {drawn} is drawn, at {chance}, in place of the reply's {token}, which has {own}.",
            **names,
            chance=_chance(self._drawn),
            own=_chance(self._taken),
        )

    def _as_expected(self) -> str:
        survivors = self._draw.trace.survivors
        token = {"token": self._name(self._drawn), "probability": percent(_at(self._drawn, 0))}
        if survivors[-1] > 1:
            return tr(
                "the model favoured {token}, at {probability}, and it was drawn at {chance}.",
                **token,
                chance=_chance(self._drawn),
            )
        return tr(
            "the model favoured {token}, at {probability}, and {step} left no other candidate.",
            **token,
            step=self._step(survivors.index(1)),
        )

    def _overturned(self, leader: Row) -> str:
        """A step took the lead from the model's favourite."""
        change, token = self._change(leader), self._name(self._drawn)
        if self._draw.trace.survivors[-1] == 1:
            return tr("{change}, and only {token} was left.", change=change, token=token)
        if self._drawn is self._favourite:
            return tr(
                "{change}, but {token} was still drawn, at {chance}.",
                change=change,
                token=token,
                chance=_chance(self._drawn),
            )
        return tr(
            "{change}, and {token} was drawn at {chance}.",
            change=change,
            token=token,
            chance=_chance(self._drawn),
        )

    def _change(self, leader: Row) -> str:
        """What the step did after which the favourite was never again level with the leader."""
        favourite = self._favourite
        level = [at for at in range(self._last) if _at(favourite, at) >= _at(leader, at)]
        stage = min(max(level, default=0) + 1, len(favourite.probabilities))
        fell, rose = ([_at(row, stage - 1), _at(row, stage)] for row in (favourite, leader))
        row, (before, after) = favourite, fell
        if stage == len(favourite.probabilities):
            message = marked("{step} removed {token}, which had {before}")
        # The larger factor is the step's doing. The other token only shares in the result.
        elif fell[0] * rose[0] >= fell[1] * rose[1]:
            message = marked("{step} cut {token} from {before} to {after}")
        else:
            message = marked("{step} lifted {token} from {before} to {after}")
            row, (before, after) = leader, rose
        figures = {"before": percent(before), "after": percent(after)}
        return tr(message, step=self._step(stage), token=self._name(row), **figures)

    def _step(self, stage: int) -> str:
        if stage == 0:
            return tr("the model")
        name = self._draw.steps[stage - 1]
        return tr(_IN_WORDS[name]) if name in _IN_WORDS else tr("the step {step}", step=name)

    def _name(self, row: Row) -> str:
        """The token in quotes. Its leading space is shown only where that tells it from another."""
        word = row.label.removeprefix("␣")
        is_clear = word[:1].isalnum() and all(other.label != word for other in self._draw.rows)
        return f"“{word if is_clear else row.label}”"


def _at(row: Row, stage: int) -> float:
    """The candidate's probability at a stage, which is 0 once it has been removed."""
    return row.probabilities[stage] if 0 <= stage < len(row.probabilities) else 0.0


def _chance(row: Row) -> str:
    return percent(row.probabilities[-1])
