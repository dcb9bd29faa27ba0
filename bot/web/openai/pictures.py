"""Turns a body's messages into the generator's, which takes decoding their pictures."""

import functools

from ....config.options import MOST_PICTURES
from ....config.pictures import Picture, PictureError, read_data_url
from ....model.parts import from_given_parts
from ....model.request import Message
from ...chat.attachments import picture_decoder
from ..errors import WebError
from ..services import Services
from .fields import ChatBody, PictureUrl


async def read_messages(services: Services, body: ChatBody, model: str) -> list[Message]:
    models = services.generator.models
    count = sum(isinstance(part, PictureUrl) for each in body.messages for part in each.content)
    # Before any is decoded. A model that has not started refuses them itself.
    backend = models.loaded(model)
    _require_sight(count, backend.info.max_pictures if backend else MOST_PICTURES)
    # A server gets the smaller file, since it may limit a request's size.
    lossless = models.entries[model].kind != "remote"
    messages = []
    for index, message in enumerate(body.messages):
        field = f"messages.{index}.content"
        parts = [
            part if isinstance(part, str) else await _decode(part, lossless, field)
            for part in message.content
        ]
        messages.append(Message(message.role, from_given_parts(parts)))
    return messages


def _require_sight(count: int, most: int) -> None:
    if count > most:
        limit = f"takes {most} in one request" if most else "reads only text, and not image_url"
        message = f"messages: they have pictures, {count:,} in all, and this model {limit}."
        raise WebError(message, code="unsupported", param="messages")


async def _decode(part: PictureUrl, lossless: bool, field: str) -> Picture:
    try:
        return await picture_decoder.run(functools.partial(read_data_url, part.url, lossless))
    except PictureError as error:
        raise WebError(f"{field}: {error}", code="invalid_image", param=field) from None
