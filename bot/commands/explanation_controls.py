"""The buttons and menus under an explanation."""

from collections.abc import Sequence

from ..lab.explanation import Explanation
from ..lab.labels import percent
from .result import Action, Menu

_MENU_CHOICES = 25


def explanation_controls(
    explanation: Explanation, place: int | None, reference: str, wants_text: bool
) -> Sequence[Action]:
    view, count = {"reply": reference, "text": str(int(wants_text))}, len(explanation.traces)
    shown = "all" if place is None else str(place + 1)
    other_form = {"token": shown, "text": str(int(not wants_text))}
    switch = Action("Picture" if wants_text else "Text", "explain", view | other_form)

    def tokens(label: str, places: Sequence[int]) -> Menu:
        choices = [
            (
                str(at + 1),
                f"{at + 1}: {explanation.label(at)} {percent(explanation.probability(at))}",
            )
            for at in places[:_MENU_CHOICES]
        ]
        return Menu(label, "explain", view, option="token", choices=choices)

    contested = tokens("Go to a contested token", explanation.by_contest)
    if place is None:
        return [switch, contested]

    def move(label: str, by: int) -> Action:
        target = min(max(place + by, 0), count - 1)
        return Action(label, "explain", view | {"token": str(target + 1)}, target != place)

    first = max(0, min(place - _MENU_CHOICES // 2, count - _MENU_CHOICES))
    candidates = [
        (str(row.number), f"{row.number}: {row.label}") for row in explanation.rows(place)
    ]
    return [
        move(f"Back {_MENU_CHOICES}", -_MENU_CHOICES),
        move("Previous", -1),
        move("Next", 1),
        move(f"On {_MENU_CHOICES}", _MENU_CHOICES),
        Action("Whole reply", "explain", view | {"token": "all"}),
        switch,
        tokens("Go to a token nearby", range(first, count)),
        contested,
        Menu(
            "Branch: take another candidate",
            "branch",
            {"reply": reference, "token": shown},
            option="candidate",
            choices=candidates,
        ),
    ]
