"""The colours that the pictures and the terminal share."""

import math

Colour = tuple[int, int, int]

PAPER: Colour = (255, 255, 255)
INK: Colour = (28, 30, 36)
FAINT: Colour = (98, 104, 116)
RULE: Colour = (214, 217, 224)
ACCENT: Colour = (24, 88, 200)
ALERT: Colour = (176, 32, 32)
# A bar's length shows a probability. Only `surprise` varies in darkness.
BAR: Colour = (176, 208, 252)
CELL: Colour = (244, 246, 250)
HIGHLIGHT: Colour = (255, 226, 110)


def surprise(probability: float) -> Colour:
    """Pale for a token that the model expected, and ever more orange for one that it did not."""
    return _between((243, 244, 246), (255, 150, 56), 1 - math.sqrt(probability))


def _between(start: Colour, end: Colour, share: float) -> Colour:
    red, green, blue = (round(a + (b - a) * share) for a, b in zip(start, end, strict=True))
    return red, green, blue
