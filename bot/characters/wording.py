"""The words in which a card and its lore reach the model."""

from collections.abc import Iterable, Sequence

from .card import Card
from .lorebook import Entry
from .macros import Macros
from .scanning import estimate_tokens

# Who {{user}} is when several people talk. Any one name would change the prompt's start each turn.
ANY_USER = "User"

_ROLE = "You are {{char}}. Stay in character, and write only {{char}}'s next reply to {{user}}."
_GROUP = (
    f"Several people take part, and {ANY_USER} means any of them. Each of their messages begins "
    "with its writer's name."
)
_EXAMPLE = "An example of how {{char}} talks, which is not part of this chat:"


def system_prompt(
    card: Card | None, own: str, permanent: Sequence[Entry], macros: Macros, is_group: bool
) -> str:
    """The channel's own system prompt, with the card and the lore that is always there."""
    before = [macros.fill(entry.content) for entry in permanent if entry.is_before_character]
    after = [macros.fill(entry.content) for entry in permanent if not entry.is_before_character]
    if not card:
        return _paragraphs([own, *before, *after])
    role = macros.fill(_ROLE)
    instructions = [own, role]
    if card.system_prompt.strip():
        instructions = [macros.fill(card.system_prompt, original=own or role)]
    character = [
        macros.fill(card.description),
        _labelled(f"{macros.char}'s personality", macros.fill(card.personality)),
        _labelled("Scenario", macros.fill(card.scenario)),
    ]
    return _paragraphs([*instructions, *before, *character, *after, _GROUP if is_group else ""])


def permanent_text(card: Card, own: str, macros: Macros) -> str:
    """All of a card that no prompt can do without."""
    return _paragraphs([system_prompt(card, own, (), macros, False), postscript(card, macros)])


def examples(card: Card, macros: Macros, most_tokens: int) -> tuple[str, ...]:
    """The first of the card's examples, as far as they could fit."""
    heading, filled = macros.fill(_EXAMPLE), []
    for block in card.examples:
        filled.append(f"{heading}\n{macros.fill(block)}")
        if (most_tokens := most_tokens - estimate_tokens(filled[-1])) < 0:
            return tuple(filled[:-1])
    return tuple(filled)


def postscript(card: Card, macros: Macros) -> str:
    text = _paragraphs(map(macros.fill, (card.depth_prompt, card.post_history_instructions)))
    return f"[Instructions for {macros.char}: {text}]" if text else ""


def note(entry: Entry, macros: Macros) -> str:
    text = macros.fill(entry.content).strip()
    return f"[Background: {text}]" if text else ""


def _labelled(label: str, text: str) -> str:
    return f"{label}: {text.strip()}" if text.strip() else ""


def _paragraphs(texts: Iterable[str]) -> str:
    return "\n\n".join(filter(None, map(str.strip, texts)))
