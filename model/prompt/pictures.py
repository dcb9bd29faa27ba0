"""The pictures of a local model's prompt: their tokens, their pixels, and their place in it."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from PIL import Image

from ...config.language import tr
from ...config.pictures import Picture
from ...strategies.errors import describe_fault
from ..errors import RequestError
from ..parts import Content, parts_of

_SIZES_KEPT = 1024


@dataclass(frozen=True)
class PlacedPicture:
    """A picture, and the tokens of a prompt that stand for it: from `start` up to `end`."""

    picture: Picture
    start: int
    end: int


def cache_keys(ids: Sequence[int], pictures: Sequence[PlacedPicture]) -> tuple[int, ...]:
    """The ids, with a negative number from the picture's digest for each token of a picture.

    All pictures of one size have the same ids, so a cache that went by those would mix them up.
    """
    keys = list(ids)
    for placed in pictures:
        key = -1 - int(placed.picture.digest[:32], 16)
        keys[placed.start : placed.end] = range(key, key - (placed.end - placed.start), -1)
    return tuple(keys)


class PictureProcessor:
    """A vision model's processor from transformers, for one picture at a time."""

    def __init__(self, processor: Any, placeholder_id: int, settings: Mapping[str, Any]) -> None:
        """`settings` are further arguments for each call of the processor."""
        self.tokenizer = processor.tokenizer
        # What the chat template writes for a picture.
        self.mark: str = processor.image_token
        # Nobody may type these, even if the tokenizer does not call them special.
        self.control_tokens = {self.mark, self.tokenizer.convert_ids_to_tokens(placeholder_id)}
        self._processor = processor
        # The token whose embedding the model replaces with a part of the picture.
        self._placeholder_id = placeholder_id
        self._settings = settings
        self._for_size = functools.lru_cache(_SIZES_KEPT)(self._measure)

    def expand(self, text: str, pictures: Sequence[Picture]) -> str:
        """The filled template, with each picture's tokens in place of its mark."""
        first, *rest = text.split(self.mark)
        if len(rest) != len(pictures) or (rest and not rest[-1]):
            raise RequestError(tr("The model's chat template has no place for a picture there."))
        pairs = zip(pictures, rest, strict=True)
        return first + "".join(self._tokens_of(picture)[0] + after for picture, after in pairs)

    def place(self, ids: Sequence[int], pictures: Sequence[Picture]) -> tuple[PlacedPicture, ...]:
        """Find the pictures in the tokens of an expanded text."""
        found = [index for index, token in enumerate(ids) if token == self._placeholder_id]
        placed: list[PlacedPicture] = []
        for picture in pictures:
            count = self._tokens_of(picture)[1]
            placed.append(PlacedPicture(picture, found[0], found[count - 1] + 1))
            del found[:count]
        return tuple(placed)

    def model_inputs(self, picture: Picture) -> dict[str, Any]:
        """The model's arguments for a picture alone: its pixels, and the ids of its tokens."""
        inputs = dict(self._process(picture.open()))
        ids = inputs["input_ids"]
        found = (ids[0] == self._placeholder_id).nonzero()
        return inputs | {"input_ids": ids[:, int(found[0]) : int(found[-1]) + 1]}

    def _tokens_of(self, picture: Picture) -> tuple[str, int]:
        try:
            return self._for_size(picture.width, picture.height)
        except Exception as error:
            raise RequestError(
                tr(
                    "The model cannot read a picture of {width} by {height} pixels ({reason}).",
                    width=picture.width,
                    height=picture.height,
                    reason=describe_fault(error),
                )
            ) from error

    def _measure(self, width: int, height: int) -> tuple[str, int]:
        """The text for any picture of a size, and the number of placeholders in it."""
        blank = Image.new("RGB", (width, height))
        inputs = self._process(blank, return_text_replacement_offsets=True)
        text = inputs["text_replacement_offsets"][0][0]["replacement"]
        return text, int((inputs["input_ids"] == self._placeholder_id).sum())

    def _process(self, image: Image.Image, **options: bool) -> Any:
        return self._processor(
            text=[self.mark],
            images=[[image]],
            add_special_tokens=False,
            return_tensors="pt",
            **self._settings,
            **options,
        )


def as_template_parts(content: Content) -> list[dict[str, str]]:
    """Content in the form that a vision model's chat template takes."""
    return [
        {"type": "text", "text": part} if isinstance(part, str) else {"type": "image"}
        for part in parts_of(content)
    ]
