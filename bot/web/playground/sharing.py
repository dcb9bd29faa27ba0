"""Takes a pipeline out of the playground, by running the chat's own commands."""

import asyncio
import dataclasses

from aiohttp import web

from ....config.language import marked, tr
from ...chat.caller import Admitted, Channel
from ...commands.table import COMMANDS
from ..bodies import Body, read_body
from ..errors import WebError
from ..services import WEB, Services

_NOT_IN_BOT = marked(
    "This server does not run inside the Discord bot. Set web_port in the config, and open "
    "the link that the bot prints when it starts. Or paste this command into the channel."
)


class NameBody(Body):
    """A preset's name."""

    name: str


class PresetBody(NameBody):
    """A pipeline to save."""

    pipeline: str


class ChannelBody(Body):
    """A pipeline, and the key of the channel that is to have it."""

    channel: str
    pipeline: str


class SharingRoutes:
    """Saves presets, and sets a Discord channel's pipeline."""

    def __init__(self, services: Services) -> None:
        self._services = services

    async def save_preset(self, request: web.Request) -> web.Response:
        body = await read_body(request, PresetBody)
        pipeline = await self._services.chat.plugins.parse(WEB, body.pipeline)
        caller = await self._services.caller()
        # The command saves the pipeline of its caller's settings.
        settings = dataclasses.replace(caller.settings, pipeline=pipeline.text)
        caller = dataclasses.replace(caller, settings=settings)
        return await self._run(caller, "preset save", name=body.name)

    async def delete_preset(self, request: web.Request) -> web.Response:
        body = await read_body(request, NameBody)
        return await self._run(await self._services.caller(), "preset delete", name=body.name)

    async def channels(self, request: web.Request) -> web.Response:
        channels = [
            {"id": channel.location.channel, "server": channel.server_name, "name": channel.name}
            for channel in self._channels()
        ]
        return web.json_response({"channels": channels})

    async def send_to_channel(self, request: web.Request) -> web.Response:
        body = await read_body(request, ChannelBody)
        known = {channel.location.channel: channel.location for channel in self._channels()}
        if body.channel not in known:
            raise WebError(tr("The bot is not in that channel."), param="channel")
        there = dataclasses.replace(await self._services.caller(), location=known[body.channel])
        settings = await self._services.chat.settings.resolve(there.location)
        caller = dataclasses.replace(there, settings=settings)
        return await self._run(caller, "pipeline set", text=body.pipeline)

    def _channels(self) -> list[Channel]:
        if self._services.channels is None:
            raise WebError(tr(_NOT_IN_BOT), code="not_in_bot")
        return self._services.channels()

    async def _run(self, caller: Admitted, command: str, **arguments: str) -> web.Response:
        running = self._services.commands.run(caller, COMMANDS[command], arguments)
        return web.json_response({"message": str(await asyncio.shield(running))})
