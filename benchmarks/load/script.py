"""What the scripted model says. Every word names its message, so that a reply can be traced."""

import re

# A question is "c12m345": the channel's number and its own. A system prompt is "c12".
QUESTION = re.compile(r"c\d+m(\d+)")
WORD = re.compile(r"\bm(\d+)w\d+\b")
CHANNEL = re.compile(r"\bc(\d+)(?:m\d+)?\b")


def words_of(number: int) -> list[str]:
    """One reply in 50 is too long for one Discord message."""
    count = 250 if number % 50 == 49 else 5 + number % 30
    return [f"m{number}w{index}" for index in range(count)]


def reply_to(texts: list[str]) -> list[str]:
    """It starts with every channel that the prompt mentions, which gives a leak away."""
    channels = sorted({f"c{number}" for text in texts for number in CHANNEL.findall(text)})
    numbers = QUESTION.findall(texts[-1])
    # A comparison's prompt is no question of the run.
    return [*channels, *(words_of(int(numbers[-1])) if numbers else ["Some", "words"] * 3)]
