"""Reads the text files that people give to commands."""

import asyncio

from ...config.language import tr
from ...config.text import MAX_TEXT_BYTES, NotTextError, decode_text
from ...strategies.errors import clip
from ..chat.errors import ChatError
from .command import Upload


async def read_text(file: Upload) -> str:
    """The file's text, in whatever encoding it was saved. Refuses one that is empty or large."""
    name = clip(file.name, 60)
    if file.size > MAX_TEXT_BYTES:
        raise ChatError(
            tr(
                "{name} is too large: a file may be {size} MiB.",
                name=name,
                size=MAX_TEXT_BYTES // 2**20,
            )
        )
    try:
        text = await asyncio.to_thread(decode_text, await file.read())
    except NotTextError as error:
        raise ChatError(tr("{name} {problem}.", name=name, problem=error)) from None
    if not text.strip():
        raise ChatError(tr("{name} is empty.", name=name))
    return text
