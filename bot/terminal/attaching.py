"""Reads a file for the terminal's /attach."""

from collections.abc import Sequence

from ...config.language import sentences, tr
from ...config.pictures import MAX_PICTURE_BYTES, PictureError, is_picture_file, require_size
from ...config.storage.turn import Attachment
from ...config.text import NotTextError, storable
from ...strategies.errors import clip
from ..chat.attachments import Allowance, is_picture_name, read_attachment
from ..chat.errors import ChatError
from ..commands.command import Upload

# As in Discord.
_MOST_FILES = 10


async def read_upload(
    file: Upload, allowance: Allowance, earlier: Sequence[Attachment]
) -> Attachment:
    """The file as one more attachment of a message, or a ChatError that says why not."""
    name, is_picture = clip(storable(file.name), 80), is_picture_name(file.name)
    if len(earlier) >= _MOST_FILES:
        raise ChatError(tr("A message may have {count} files.", count=_MOST_FILES))
    room = allowance.text_bytes - sum(len(other.text.encode()) for other in earlier)
    # Only its first bytes tell whether a file without a picture's name is one.
    data = await file.read() if file.size <= max(room, MAX_PICTURE_BYTES) else b""
    is_picture = is_picture or is_picture_file(data)
    if is_picture and not allowance.pictures:
        raise ChatError(tr("Skipped {name}: I read only text files.", name=name))
    if not is_picture and file.size > room:
        raise ChatError(
            tr(
                "Skipped {name}: I read up to {byte_limit:,} bytes of files a message.",
                name=name,
                byte_limit=allowance.text_bytes,
            )
        )
    try:
        if is_picture:
            require_size(file.size)
        return await read_attachment(len(earlier), name, data, allowance, is_picture)
    except NotTextError as error:
        raise ChatError(tr("Skipped {name}: it {error}.", name=name, error=error)) from None
    except PictureError as error:
        raise ChatError(sentences(tr("Skipped {name}.", name=name), str(error))) from None
