"""A message's content, which is a list of texts and pictures, and the ways to combine it."""

import itertools
from collections.abc import Callable, Iterable

from ..config.pictures import Picture

Part = str | Picture
# A list of parts, or a text as the short form of a list with one.
Content = str | tuple[Part, ...]

# What a model reads in place of a picture that it does not get.
NOT_SHOWN = "[A picture that is not shown]\n"


def parts_of(content: Content) -> tuple[Part, ...]:
    return (content,) if isinstance(content, str) else content


def text_in(content: Content) -> str:
    return "".join(part for part in parts_of(content) if isinstance(part, str))


def pictures_in(content: Content) -> list[Picture]:
    return [part for part in parts_of(content) if isinstance(part, Picture)]


def join(*contents: Content | Picture) -> Content:
    """One after another. Adjacent texts become one, and without a picture the result is text."""
    runs: list[list[str]] = [[]]
    pictures: list[Picture] = []
    for content in contents:
        for part in (content,) if isinstance(content, Picture) else parts_of(content):
            if isinstance(part, str):
                runs[-1].append(part)
            else:
                pictures.append(part)
                runs.append([])
    parts: list[Part] = ["".join(runs[0])]
    for picture, run in zip(pictures, runs[1:], strict=True):
        parts += [picture, "".join(run)]
    return tuple(part for part in parts if part != "") if pictures else "".join(runs[0])


def join_with(separator: str, contents: Iterable[Content]) -> Content:
    return join(*[piece for content in contents for piece in (separator, content)][1:])


def from_given_parts(parts: Iterable[Part]) -> Content:
    """The parts that an API was given. Adjacent texts get a line each."""
    runs = itertools.groupby(parts, key=lambda part: isinstance(part, str))
    return join(*(join_with("\n" if is_text else "", map(join, run)) for is_text, run in runs))


def change_text(content: Content, change: Callable[[str], str]) -> Content:
    """The content with each run of its text changed."""
    if isinstance(joined := join(content), str):
        return change(joined)
    return tuple(change(part) if isinstance(part, str) else part for part in joined)


def keep_last_pictures(contents: list[Content], count: int) -> list[Content]:
    """The contents with a note in place of each picture but the last `count`."""
    surplus = sum(len(pictures_in(content)) for content in contents) - count

    def shown(part: Part) -> Part:
        nonlocal surplus
        if isinstance(part, str) or surplus <= 0:
            return part
        surplus -= 1
        return NOT_SHOWN

    return [join(*map(shown, parts_of(content))) for content in contents]
