"""Tells the page what there is to work with, and when that has changed."""

import asyncio
import hashlib
from typing import Any

from aiohttp import web

from ...chat.planning import fill_placeholders
from ..services import Services
from .controls import describe_step
from .plugin_watch import PluginWatch


class SetupRoutes:
    """The models, steps, presets and defaults, and the state of the plugins."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._chat = services.chat
        self._watch = PluginWatch(services.chat.plugins, services.chat.config)

    async def describe(self, request: web.Request) -> web.Response:
        caller, config = await self._services.caller(), self._chat.config.current
        settings = caller.settings
        setup = {
            "models": [
                {"name": name, "has_logits": entry.kind != "remote"}
                for name, entry in self._chat.models.entries.items()
            ],
            "presets": await self._chat.presets.all(caller),
            "saved_presets": await self._chat.saved.names(caller.location, "preset"),
            "defaults": {
                "pipeline": settings.pipeline,
                "system": fill_placeholders(settings.system, caller.front_end.bot_name),
                "max_tokens": min(settings.max_tokens, config.max_tokens_limit),
                "stop": list(settings.stop),
                "thinking": settings.thinking,
            },
            "max_tokens_limit": config.max_tokens_limit,
            "steps": [describe_step(step) for step in self._chat.plugins.catalog.steps.values()],
            "plugins_version": self._plugins_version(),
        }
        return web.json_response(setup)

    async def status(self, request: web.Request) -> web.Response:
        """The open page asks each second. A plugin that was saved is reloaded first."""
        # Shielded: a page that closes must not leave a reload half done.
        await asyncio.shield(self._watch.check())
        return web.json_response(await self._status())

    async def reload_plugins(self, request: web.Request) -> web.Response:
        await asyncio.shield(self._chat.plugins.reload(self._chat.config.current))
        return web.json_response(await self._status())

    async def _status(self) -> dict[str, Any]:
        failures = dict(await self._services.generator.plugin_failures())
        failures |= dict(self._chat.plugins.catalog.failures)
        return {
            "plugins_version": self._plugins_version(),
            "failures": [{"plugin": name, "problem": why} for name, why in failures.items()],
            "switched_off": sorted(self._chat.models.switched_off),
        }

    def _plugins_version(self) -> str:
        catalog = self._chat.plugins.catalog
        return hashlib.sha256(ascii(catalog.fingerprints(catalog.steps)).encode()).hexdigest()[:16]
