"""Turns the files that come with a message into attachments, for any front end."""

from dataclasses import dataclass
from typing import Self

from ...config.language import tr
from ...config.pictures import is_picture_file, read_picture
from ...config.schema import Config
from ...config.storage.settings import Settings
from ...config.storage.turn import Attachment
from ...config.text import decode_text
from ...model.pool import ModelPool
from .side_thread import SideThread

_PICTURE_ENDINGS = (".jpg", ".jpeg", ".jfif", ".png", ".webp", ".gif", ".bmp", ".avif", ".heic")
# One at a time, since the largest picture takes half a gigabyte while it is decoded.
picture_decoder = SideThread("pictures")


@dataclass(frozen=True)
class Allowance:
    """What is read of one message's files."""

    text_bytes: int
    pictures: bool

    @classmethod
    def under(cls, settings: Settings, config: Config, models: ModelPool) -> Self:
        """A model that has not started may turn out to see. If not, its reply says so."""
        backend = models.loaded(settings.model or models.default)
        return cls(config.attachment_bytes, not backend or backend.info.max_pictures > 0)


def is_picture_name(name: str) -> bool:
    return name.lower().endswith(_PICTURE_ENDINGS)


async def read_attachment(
    id_: int, name: str, data: bytes, allowance: Allowance, is_picture: bool
) -> Attachment:
    """Raises NotTextError or PictureError. A picture is one even if it was not announced as one."""
    if not (allowance.pictures and (is_picture or is_picture_file(data))):
        return Attachment(id_, name, decode_text(data))
    picture = await picture_decoder.run(lambda: read_picture(data))
    return Attachment(id_, name, "", picture.digest, picture)


def unseen_notes(names: tuple[str, ...], seen: int) -> list[str]:
    """A note on each of a message's pictures that was not among the last `seen` of the prompt."""
    if not seen:
        return [tr("Skipped {name}: I read only text files.", name=name) for name in names]
    return [
        tr("Skipped {name}: the model's limit on pictures is {limit}.", name=name, limit=seen)
        for name in names[:-seen]
    ]
