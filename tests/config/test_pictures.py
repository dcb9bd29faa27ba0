import base64
import io
import struct
import zlib

import pytest
from PIL import Image, ImageCms, ImageOps, PngImagePlugin

from samplecord.config import pictures
from samplecord.config.pictures import PictureError, is_picture_file, read_data_url, read_picture
from support.pictures import noise, saved

ORIENTATION, MAKE, GPS = 0x0112, 0x010F, 0x8825


def corners():
    image = Image.new("RGB", (64, 32), "white")
    image.paste("red", (0, 0, 32, 16))
    image.paste("blue", (32, 0, 64, 16))
    return image


def distance(first, second):
    """The mean difference between two images' values."""
    assert first.size == second.size
    pairs = zip(first.convert("RGB").tobytes(), second.convert("RGB").tobytes(), strict=True)
    return sum(abs(one - other) for one, other in pairs) / (first.width * first.height * 3)


def png_that_claims(width, height):
    data = bytearray(saved(Image.new("1", (8, 8))))
    data[16:24] = struct.pack(">II", width, height)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    return bytes(data)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_photo_comes_out_upright(kind, orientation):
    exif = Image.Exif()
    exif[ORIENTATION] = orientation
    data = saved(corners(), kind, exif=exif)
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(data)))
    assert distance(read_picture(data).open(), upright) < 6


def test_a_photo_with_broken_exif_is_read():
    data = saved(corners(), "JPEG", exif=b"Exif\0\0not a TIFF header")
    assert distance(read_picture(data).open(), corners()) < 8


@pytest.mark.parametrize("lossless", [False, True])
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
def test_no_metadata_is_left(kind, lossless):
    exif, text = Image.Exif(), PngImagePlugin.PngInfo()
    exif[MAKE], exif[GPS] = "SECRET", {18: "SECRET"}
    text.add_text("Author", "SECRET")
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    more = {"comment": "SECRET", "xmp": b"SECRET", "pnginfo": text, "icc_profile": profile}
    picture = read_picture(saved(corners(), kind, exif=exif, **more) + b"SECRET", lossless)
    assert b"SECRET" not in picture.data
    assert not [key for key in picture.open().info if not key.startswith("jfif")]


def test_a_large_photo_is_scaled_down_and_a_small_drawing_stays_exact():
    photo = read_picture(saved(corners().resize((4032, 3024)), "JPEG"))
    assert (photo.format, photo.width, photo.height) == ("jpeg", 1536, 1152)
    assert photo.open().size == (1536, 1152)
    assert distance(read_picture(saved(noise(1))).open(), noise(1)) == 0
    assert read_picture(saved(noise(1, (700, 700)))).format == "jpeg"


@pytest.mark.parametrize(
    ("kind", "mode"),
    [
        *[("PNG", mode) for mode in ("P", "RGBA")],
        *[(kind, "RGB") for kind in ("GIF", "BMP", "WEBP", "AVIF")],
        ("JPEG", "CMYK"),
    ],
)
def test_formats_and_colour_modes(kind, mode):
    data = saved(corners().convert(mode), kind)
    assert is_picture_file(data) and distance(read_picture(data).open(), corners()) < 8


def test_what_is_transparent_becomes_white_and_16_bits_stay_grey():
    for image, colour in [
        (Image.new("RGBA", (4, 4), (0, 0, 0, 0)), 255),
        (Image.new("LA", (4, 4), (0, 0)), 255),
        (Image.new("I;16", (4, 4), 100 * 257), 100),
    ]:
        assert read_picture(saved(image)).open().getpixel((0, 0)) == (colour,) * 3


def test_an_animation_gives_its_first_frame():
    data = saved(corners(), "GIF", save_all=True, append_images=[Image.new("RGB", (64, 32))])
    assert distance(read_picture(data).open(), corners()) == 0


def test_a_thin_strip_is_padded():
    assert read_picture(saved(Image.new("RGB", (10_000, 1)))).open().size == (1536, 32)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "holds no picture"),
        (b"<html>Not found</html>", "holds no picture"),
        (saved(corners(), "TIFF"), "holds no picture"),
        (b"\0\0\0\x18ftypheic" + bytes(50), "HEIC"),
        (saved(noise(1))[:2000], "damaged"),
        (saved(noise(1), "JPEG")[:900], "damaged"),
        (b"\x89PNG" + bytes(100), "damaged"),
        (png_that_claims(9000, 9000), "70,000,000 pixels"),
        (png_that_claims(60_000, 60_000), "70,000,000 pixels"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_names_the_cause(data, cause):
    with pytest.raises(PictureError, match=cause):
        read_picture(data)


def test_a_file_over_the_limit_is_refused():
    with pytest.raises(PictureError, match="over 32 MiB"):
        read_picture(saved(corners()) + bytes(pictures.MAX_PICTURE_BYTES))


def test_a_data_url_keeps_every_pixel_and_nothing_else_is_read():
    data = saved(noise(1), "JPEG")
    picture = read_data_url(f"data:image/png;base64,{base64.encodebytes(data).decode()}")
    assert distance(picture.open(), Image.open(io.BytesIO(data))) == 0
    assert read_data_url(picture.as_data_url) == picture
    for url, cause in [("cat.png", "not fetched"), ("data:image/png;base64,é!", "base64")]:
        with pytest.raises(PictureError, match=cause):
            read_data_url(url)
