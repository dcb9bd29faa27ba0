"""Turns a picture file into the one form that is stored and shown to models."""

import base64
import binascii
import contextlib
import hashlib
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from PIL import ExifTags, Image, ImageOps
from pydantic import ConfigDict, with_config

from .language import tr

MAX_PICTURE_BYTES = 32 * 2**20
MAX_PIXELS = 70_000_000
LONGEST_SIDE = 1536
# Some models refuse a thinner strip, so it is padded.
_MOST_ASPECT_RATIO = 48
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "AVIF")
# A drawing or a screenshot stays exact. A larger PNG is a photo, which JPEG stores in far less.
_MOST_PNG_BYTES = 2**20
_JPEG_QUALITY = 90
# The first bytes of a file in one of the formats, and of a phone's HEIC photo.
_SIGNATURE = re.compile(
    rb"\xff\xd8\xff|\x89PNG|RIFF....WEBP|GIF8[79]a|BM....\0{4}|....ftypavi[fs]", re.DOTALL
)
_HEIC = re.compile(rb"....ftyp(hei[cxms]|hev[cx]|m[is]f1)", re.DOTALL)
_DATA_URL = re.compile(r"data:[^,]{0,200};base64,", re.IGNORECASE)


class PictureError(ValueError):
    """A file that cannot be used as a picture. The message is a sentence that says why."""


@with_config(ConfigDict(ser_json_bytes="base64", val_json_bytes="base64"))
@dataclass(frozen=True)
class Picture:
    """A picture that is upright, opaque and scaled down, in a file with no metadata."""

    data: bytes = field(repr=False)
    format: Literal["jpeg", "png"]
    width: int
    height: int

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.data).hexdigest()

    @property
    def as_base64(self) -> str:
        return base64.b64encode(self.data).decode()

    @property
    def as_data_url(self) -> str:
        return f"data:image/{self.format};base64,{self.as_base64}"

    def open(self) -> Image.Image:
        return Image.open(io.BytesIO(self.data), formats=[self.format])


def is_picture_file(data: bytes) -> bool:
    """Whether a file begins as a picture does, whatever its name says."""
    return bool(_SIGNATURE.match(data) or _HEIC.match(data))


def require_size(size: int) -> None:
    """Refuse a file by its size in bytes, which is known before it is read."""
    if size > MAX_PICTURE_BYTES:
        raise PictureError(tr("The picture is over {size} MiB.", size=MAX_PICTURE_BYTES // 2**20))


def read_picture(data: bytes, lossless: bool = False) -> Picture:
    """The picture in a file, or PictureError. Of an animation, it is the first frame.

    With `lossless`, one that need not be scaled keeps every pixel, in about ten times the space.
    """
    require_size(len(data))
    if not _SIGNATURE.match(data):
        if _HEIC.match(data):
            raise PictureError(tr("The picture is in HEIC, which cannot be read. Save it as JPEG."))
        raise PictureError(tr("The file holds no picture in JPEG, PNG, WebP, GIF, BMP or AVIF."))
    with _explaining(), Image.open(io.BytesIO(data), formats=_readable_formats()) as image:
        return _convert(image, lossless, may_draft=True)


def read_data_url(url: str, lossless: bool = True) -> Picture:
    """The picture in a data URL. Any other address is refused."""
    if not (header := _DATA_URL.match(url)):
        raise PictureError(
            tr("A picture must be a data URL, as in data:image/png;base64,… Links are not fetched.")
        )
    try:
        data = base64.b64decode("".join(url[header.end() :].split()), validate=True)
    except (binascii.Error, ValueError):
        raise PictureError(tr("The picture's base64 is not valid.")) from None
    return read_picture(data, lossless)


def from_image(image: Image.Image, lossless: bool) -> Picture:
    """One of Pillow's images as a picture. The image stays as it is."""
    with _explaining():
        return _convert(image, lossless, may_draft=False)


@contextlib.contextmanager
def _explaining() -> Iterator[None]:
    try:
        yield
    except PictureError:
        raise
    except Image.DecompressionBombError:
        raise _too_many_pixels() from None
    except Exception as error:
        # Pillow's decoders fail in many ways.
        raise PictureError(tr("The picture is damaged or cut short.")) from error


def _convert(image: Image.Image, lossless: bool, may_draft: bool) -> Picture:
    """`may_draft` lets a JPEG be decoded at a smaller size, which is faster."""
    if not 0 < image.width * image.height <= MAX_PIXELS:
        raise _too_many_pixels()
    is_photo = image.format in ("JPEG", "MPO")
    lossless = lossless and max(image.size) <= LONGEST_SIDE
    if may_draft:
        image.draft(None, (LONGEST_SIDE, LONGEST_SIDE))
    plain = _on_white(upright(image, _scaled_down(image)))
    if lossless or not is_photo:
        data = _saved(plain, "png", compress_level=1 if lossless else 6)
        if lossless or len(data) <= _MOST_PNG_BYTES:
            return Picture(data, "png", *plain.size)
    return Picture(_saved(plain, "jpeg", quality=_JPEG_QUALITY), "jpeg", *plain.size)


def _readable_formats() -> list[str]:
    Image.init()
    return [name for name in _FORMATS if name in Image.OPEN]


def _too_many_pixels() -> PictureError:
    return PictureError(tr("A picture may have up to {count:,} pixels.", count=MAX_PIXELS))


def _scaled_down(image: Image.Image) -> Image.Image:
    """A copy in RGB or RGBA that is no longer than LONGEST_SIDE."""
    if image.mode.startswith("I;16"):
        # A plain conversion would clip all but the darkest greys to white.
        image = image.convert("I").point(lambda value: value / 257).convert("L")
    copy = image.convert("RGBA" if image.has_transparency_data else "RGB")
    copy.thumbnail((LONGEST_SIDE, LONGEST_SIDE), Image.Resampling.LANCZOS)
    return copy


def upright(original: Image.Image, copy: Image.Image) -> Image.Image:
    """The copy, turned as the original's EXIF orientation says."""
    exif, tag = Image.Exif(), ExifTags.Base.Orientation
    # Cameras write broken EXIF often enough, and the pixels are still good.
    with contextlib.suppress(Exception):
        exif[tag] = original.getexif().get(tag, 1)
        copy.info = {"exif": exif.tobytes()}
        return ImageOps.exif_transpose(copy) or copy
    return copy


def _on_white(image: Image.Image) -> Image.Image:
    """The pixels on a new canvas, which has none of the metadata."""
    shortest = max(image.size) // _MOST_ASPECT_RATIO
    canvas = Image.new("RGB", (max(image.width, shortest), max(image.height, shortest)), "white")
    canvas.paste(image, mask=image if image.mode == "RGBA" else None)
    return canvas


def _saved(image: Image.Image, kind: str, **options: int) -> bytes:
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()
