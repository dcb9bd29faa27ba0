"""An entry of a lorebook, as a reply's record holds it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class PlacedLore:
    """Lore in a prompt. A copy, so that the reply can be made again after its book changes."""

    # The turn that it stands before.
    turn: int
    # Tells whether the entry is still the same.
    key: str
    text: str
