"""The parts of an explanation that go beyond one draw: rewinds, second contexts and rivals."""

from dataclasses import dataclass

from ....config.language import tr
from ....strategies.route import Detour
from ..explanation import Explanation
from ..labels import percent, visible
from ..measures import first_difference

# How much of the text that a rival shares with the reply is shown.
_LEAD_IN = 20


@dataclass(frozen=True)
class Section:
    """A title and its lines, as every view shows them."""

    title: str
    lines: list[str]


@dataclass(frozen=True)
class _Limits:
    lines: int
    characters: int


_BESIDE_TOKEN = _Limits(lines=4, characters=100)
_WHOLE_REPLY = _Limits(lines=16, characters=300)


def sections(explanation: Explanation, index: int | None) -> list[Section]:
    """The sections for one token or, without an index, the longer ones for the whole reply."""
    limits = _WHOLE_REPLY if index is None else _BESIDE_TOKEN
    found = [_guided(explanation, step, limits) for step in explanation.companion_steps]
    if explanation.route.detours:
        found.insert(0, _taken_back(explanation, index, limits))
    if explanation.route.score is not None:
        found.append(_rivals(explanation, limits))
    return found


def _taken_back(explanation: Explanation, index: int | None, limits: _Limits) -> Section:
    def distance(detour: Detour) -> int:
        return abs(detour.position - (index or 0))

    detours = explanation.route.detours
    nearest = sorted(detours, key=distance)[: limits.lines]
    lines = [
        tr(
            "At token {number}, {step} took back {text}",
            number=detour.position + 1,
            step=detour.step,
            text=_quoted(detour.text, limits),
        )
        for detour in sorted(nearest, key=lambda detour: detour.position)
    ]
    return Section(tr("Taken back"), lines + _rest(len(detours), limits))


def _guided(explanation: Explanation, step: int, limits: _Limits) -> Section:
    lines = [
        tr(
            "Token {number} “{token}”: from {before} to {after}",
            number=shift.index + 1,
            token=explanation.label(shift.index),
            before=percent(shift.before),
            after=percent(shift.after),
        )
        for shift in explanation.shifts(step)[: limits.lines]
        if percent(shift.before) != percent(shift.after)
    ]
    title = tr("What {step} changed most", step=explanation.steps[step])
    return Section(title, lines or [tr("Nothing that shows.")])


def _rivals(explanation: Explanation, limits: _Limits) -> Section:
    route = explanation.route
    lines = [
        tr(
            "Score {score:.4g}: {text}",
            score=rival.score,
            text=_quoted(_from_parting(rival.text, explanation.text), limits),
        )
        for rival in route.rivals[: limits.lines]
    ]
    lines += _rest(len(route.rivals), limits)
    title = tr("Replies that lost to this one, which scored {score:.4g}", score=route.score)
    return Section(title, lines or [tr("None was different.")])


def _from_parting(rival: str, reply: str) -> str:
    """The rival, without most of the start that it shares with the reply. Beams share much."""
    shared = first_difference(rival, reply) or 0
    return rival if shared <= 2 * _LEAD_IN else f"…{rival[shared - _LEAD_IN :]}"


def _quoted(text: str, limits: _Limits) -> str:
    """The text on one line, so that it cannot pass for a line of the explanation."""
    shown = text if len(text) <= limits.characters else f"{text[: limits.characters]}…"
    return "“{}”".format(visible(shown).replace("\n", ""))


def _rest(count: int, limits: _Limits) -> list[str]:
    return [tr("And {count:,} more.", count=count - limits.lines)] if count > limits.lines else []
