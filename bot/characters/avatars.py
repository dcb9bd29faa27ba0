"""Makes a character's avatar from the picture of its card."""

import io

from PIL import Image, ImageOps

from ...config.pictures import upright

_SIDE = 256
_MOST_PIXELS = 40_000_000
_FORMATS = ("PNG", "JPEG", "WEBP", "GIF")
# A portrait's face is near its top.
_CENTRE = (0.5, 0.15)


def avatar_of(picture: bytes) -> bytes:
    """A square PNG picture without metadata. Empty if the picture is unreadable or too large."""
    try:
        with Image.open(io.BytesIO(picture), formats=_FORMATS) as image:
            if image.width * image.height > _MOST_PIXELS:
                return b""
            turned = upright(image, image.convert("RGBA"))
            square = ImageOps.fit(turned, (_SIDE, _SIDE), centering=_CENTRE)
    except Exception:
        # Pillow's decoders fail in many ways.
        return b""
    square.info.clear()
    return _png(square)


def blank_picture() -> bytes:
    """What carries a card that has no picture of its own."""
    return _png(Image.new("RGB", (_SIDE, _SIDE), "slategray"))


def _png(image: Image.Image) -> bytes:
    file = io.BytesIO()
    image.save(file, "PNG")
    return file.getvalue()
