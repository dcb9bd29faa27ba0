"""Reads the pictures in a caller's messages, in the forms of transformers and of OpenAI."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from PIL import Image

from ...config.pictures import (
    Picture,
    PictureError,
    from_image,
    read_data_url,
    read_picture,
    require_size,
)

PICTURE_TYPES = ("image", "image_url")
_ADDRESS = re.compile(r"data:|\w{2,}://", re.IGNORECASE)


def read_picture_part(part: Mapping[str, Any]) -> Picture:
    """The picture in a part of one of the PICTURE_TYPES, or PictureError."""
    match part:
        case {"image_url": {"url": str(url)} | str(url)} | {"url": str(url)}:
            return read_data_url(url)
        case {"image": str(url)} if _ADDRESS.match(url):
            return read_data_url(url)
        case {"image": str() | os.PathLike() as path} | {"path": str() | os.PathLike() as path}:
            return _read_file(Path(path))
        case {"image": bytes(data)}:
            return read_picture(data, lossless=True)
        case {"image": Image.Image() as image}:
            return from_image(image, lossless=True)
        case _:
            raise PictureError('"image" must be a PIL image, a path, bytes or a data URL.')


def _read_file(path: Path) -> Picture:
    try:
        require_size(path.stat().st_size)
        data = path.read_bytes()
    except OSError as error:
        raise PictureError(f"{path} cannot be read: {error.strerror}.") from None
    return read_picture(data, lossless=True)
