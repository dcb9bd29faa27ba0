"""The parts of an explanation that go beyond one draw: rewinds, second contexts and rivals."""

from dataclasses import dataclass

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
        f"At token {detour.position + 1}, {detour.step} took back {_quoted(detour.text, limits)}"
        for detour in sorted(nearest, key=lambda detour: detour.position)
    ]
    return Section("Taken back", lines + _rest(len(detours), limits))


def _guided(explanation: Explanation, step: int, limits: _Limits) -> Section:
    lines = [
        f"Token {shift.index + 1} “{explanation.label(shift.index)}”: "
        f"from {percent(shift.before)} to {percent(shift.after)}"
        for shift in explanation.shifts(step)[: limits.lines]
        if percent(shift.before) != percent(shift.after)
    ]
    return Section(f"What {explanation.steps[step]} changed most", lines or ["Nothing that shows."])


def _rivals(explanation: Explanation, limits: _Limits) -> Section:
    route = explanation.route
    lines = [
        f"Score {rival.score:.4g}: {_quoted(_from_parting(rival.text, explanation.text), limits)}"
        for rival in route.rivals[: limits.lines]
    ]
    lines += _rest(len(route.rivals), limits)
    title = f"Replies that lost to this one, which scored {route.score:.4g}"
    return Section(title, lines or ["None was different."])


def _from_parting(rival: str, reply: str) -> str:
    """The rival, without most of the start that it shares with the reply. Beams share much."""
    shared = first_difference(rival, reply) or 0
    return rival if shared <= 2 * _LEAD_IN else f"…{rival[shared - _LEAD_IN :]}"


def _quoted(text: str, limits: _Limits) -> str:
    """The text on one line, so that it cannot pass for a line of the explanation."""
    shown = text if len(text) <= limits.characters else f"{text[: limits.characters]}…"
    return "“{}”".format(visible(shown).replace("\n", ""))


def _rest(count: int, limits: _Limits) -> list[str]:
    return [f"And {count - limits.lines:,} more."] if count > limits.lines else []
