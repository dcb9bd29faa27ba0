"""The buttons and menus under an explanation."""

from collections.abc import Sequence

from ...config.language import tr
from ..lab.explanation import Explanation
from ..lab.labels import percent
from .result import Action, Menu

_MENU_CHOICES = 25


def explanation_controls(
    explanation: Explanation, index: int | None, reference: str, wants_text: bool
) -> Sequence[Action]:
    """The controls for the token at `index` or, without one, for the whole reply."""
    count = len(explanation.traces)
    shown = "all" if index is None else str(index + 1)
    view = {"reply": reference, "text": "1" if wants_text else "0"}
    other_form = {"token": shown, "text": "0" if wants_text else "1"}
    switch = Action(tr("Picture") if wants_text else tr("Text"), "explain", view | other_form)

    def token_menu(label: str, tokens: Sequence[int]) -> Menu:
        choices = []
        for token in tokens[:_MENU_CHOICES]:
            title = f"{explanation.label(token)} {percent(explanation.probability(token))}"
            choices.append((str(token + 1), f"{token + 1}: {title}"))
        return Menu(label, "explain", view, option="token", choices=choices)

    contested = token_menu(tr("Go to a contested token"), explanation.by_contest)
    if index is None:
        return [switch, contested]

    def move(label: str, by: int) -> Action:
        target = min(max(index + by, 0), count - 1)
        return Action(label, "explain", view | {"token": str(target + 1)}, target != index)

    first = max(0, min(index - _MENU_CHOICES // 2, count - _MENU_CHOICES))
    candidates = [
        (str(row.number), f"{row.number}: {row.label}") for row in explanation.rows(index)
    ]
    return [
        move(tr("Back {count}", count=_MENU_CHOICES), -_MENU_CHOICES),
        move(tr("Previous"), -1),
        move(tr("Next"), 1),
        move(tr("On {count}", count=_MENU_CHOICES), _MENU_CHOICES),
        Action(tr("Whole reply"), "explain", view | {"token": "all"}),
        switch,
        token_menu(tr("Go to a token nearby"), range(first, count)),
        contested,
        Menu(
            tr("Branch: take another candidate"),
            "branch",
            {"reply": reference, "token": shown},
            option="candidate",
            choices=candidates,
        ),
    ]
