"""Reads the page's pipeline text, with the same parser and advice as everywhere else."""

import asyncio

from aiohttp import web

from ....strategies.pipeline import editing
from ...sandbox.functions import ParsedPipeline
from ..bodies import Body, read_body
from ..services import WEB, Services


class PipelineBody(Body):
    """Pipeline text or a preset's name, and perhaps a step to add at its usual position."""

    text: str
    add: str = ""


class PipelineRoutes:
    """Parses a pipeline into steps and values."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._plugins = services.chat.plugins

    async def parse(self, request: web.Request) -> web.Response:
        body = await read_body(request, PipelineBody)
        # Shielded: a parse that is given up costs the sandbox a restart.
        pipeline = await asyncio.shield(self._parse(body))
        described = {
            "text": pipeline.text,
            "steps": [{"name": step.name, "values": step.values} for step in pipeline.steps],
            "advice": pipeline.advice,
            # The page compares a reply's with this, so as to notice an edit to a plugin.
            "code_version": " ".join(self._plugins.fingerprints(pipeline.text).values()),
        }
        return web.json_response(described)

    async def _parse(self, body: PipelineBody) -> ParsedPipeline:
        pipeline = await self._services.pipeline(body.text)
        if not body.add:
            return pipeline
        new, *_ = await self._plugins.parse_steps(WEB, body.add)
        return await self._plugins.edit(WEB, pipeline.text, editing.add, new)
