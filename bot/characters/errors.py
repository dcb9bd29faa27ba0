"""The refusal of a card or a lorebook."""


class CardError(Exception):
    """A card or a lorebook that cannot be used. The message names the cause, for people."""
