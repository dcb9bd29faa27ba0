"""Reads the page's pipeline text, with the same parser and advice as everywhere else."""

import asyncio
import re

from aiohttp import web

from ....strategies import PipelineError
from ....strategies.pipeline import editing
from ....strategies.pipeline.parser import at_character
from ...sandbox.functions import ParsedPipeline
from ..bodies import Body, read_body
from ..services import WEB, Services


class PipelineBody(Body):
    """Pipeline text or a preset's name, and perhaps a step to add at its usual position."""

    text: str
    add: str = ""
    # False if the page made the text from its controls, so that nobody has seen it.
    is_typed: bool = True


class PipelineRoutes:
    """Parses a pipeline into steps and values."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._plugins = services.chat.plugins

    async def parse(self, request: web.Request) -> web.Response:
        body = await read_body(request, PipelineBody)
        try:
            # Shielded: a parse that is given up costs the sandbox a restart.
            pipeline = await asyncio.shield(self._parse(body))
        except PipelineError as error:
            if body.is_typed:
                raise
            raise PipelineError(_without_position(str(error))) from error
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


def _without_position(message: str) -> str:
    """The message without its "At character 12: ", in whichever language."""
    lead = re.escape(at_character(0, "")).replace("0", r"\d+")
    return re.sub(f"^{lead}", "", message)
